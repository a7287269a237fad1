//! Sets what the proxy observed beside what the server reports.
//!
//! `run` gets each side's `/metrics`, `scrape` parses it, `engine` tells whose it is, and `window` subtracts one scrape
//! from another. `pairing` makes a `row` of each of the server's figures that matches one of ours, with `cache` reading the
//! prefix cache's hits. `counts` counts the proxy's requests as the server would, so that `comparison` can say when the two
//! saw different traffic. `requests` compares each request of a log with the timings in its reply.

mod cache;
mod comparison;
mod counts;
mod engine;
mod pairing;
mod requests;
mod row;
mod run;
mod scrape;
pub mod view;
mod window;

pub use comparison::{ByMetrics, COMPARISON_VERSION, Comparison};
pub use run::{CompareError, CompareOptions, run};
pub use scrape::ParsedScrape;
pub use window::Window;
