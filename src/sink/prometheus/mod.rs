//! Writes the metric store as the body of a scrape, in the `format` that the scraper asks for.

mod format;
mod protobuf;
mod scrape;
mod text;

pub use format::ScrapeFormat;
pub use scrape::Scrape;
