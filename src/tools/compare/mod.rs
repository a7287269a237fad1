//! Sets what the proxy observed beside what the server reports.
//!
//! `source` gets `/metrics`, `scrape` parses it, and `window` subtracts one scrape from another. `pairing`
//! knows which of a server's figures match which of ours, `census` counts the proxy's `traffic` as the
//! server would, and `checks` says when the two saw different traffic. `requests` does the same job from a
//! request log.

mod census;
mod checks;
mod comparison;
mod engine;
mod names;
mod pairing;
mod requests;
mod row;
mod run;
mod scrape;
mod source;
mod traffic;
pub mod view;
mod window;

pub use comparison::{ByMetrics, COMPARISON_VERSION, Comparison};
pub use run::{CompareError, CompareOptions, run};
pub use scrape::ParsedScrape;
pub use window::Window;
