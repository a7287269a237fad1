//! How the commands present results to people.

mod page;
mod terminal;

pub use page::{Page, Table, stats_row, stats_table};
pub use terminal::{PrintError, Progress, json, print, remark};
