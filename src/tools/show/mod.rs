//! How the commands present results to people.

mod clock;
mod output;
mod page;
mod progress;
mod stats;
mod text;

pub use clock::Clock;
pub use output::{PrintError, json, print, remark};
pub use page::{Page, Table};
pub use progress::Progress;
pub use stats::{stats_row, stats_table};
pub use text::{UNKNOWN, counted, latency, markup, number, percent, plain, seconds, with_unit};
