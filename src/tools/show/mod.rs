//! How the commands present results to people.

mod page;
mod terminal;

pub use page::{BLANK, Page, Table, Tone, lines_of, stats_row, stats_table};
pub use terminal::{PrintError, Progress, json, print, remark};
