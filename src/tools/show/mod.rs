//! How the commands present results to people.

mod output;
mod page;
mod progress;
mod stats;

pub use output::{PrintError, json, print, remark};
pub use page::{Page, Table};
pub use progress::Progress;
pub use stats::{stats_row, stats_table};
