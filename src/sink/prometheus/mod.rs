//! Writes the metric store as the body of a scrape, in the `format` that the scraper asks for.

mod first_counts;
mod format;
mod protobuf;
mod text;

pub use first_counts::{FirstCounts, SCRAPER_HEADER};
pub use format::ScrapeFormat;

use crate::metrics::Families;

/// A large scrape is tens of milliseconds of work, so it comes in small pieces, between which the caller can give way.
/// A piece may be empty. No lock is held between two of them.
pub fn write_scrape(format: ScrapeFormat, families: Families) -> Box<dyn Iterator<Item = Vec<u8>> + Send> {
    let as_text = move |family| text::pieces(family, format);
    match format {
        ScrapeFormat::Text => Box::new(families.flat_map(as_text)),
        ScrapeFormat::OpenMetrics => Box::new(families.flat_map(as_text).chain([b"# EOF\n".to_vec()])),
        ScrapeFormat::Protobuf => Box::new(families.flat_map(protobuf::pieces)),
    }
}
