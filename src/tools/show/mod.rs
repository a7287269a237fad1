//! How the commands present results to people.

mod page;
mod summary;
mod terminal;

pub use page::{BLANK, Page, Table, Tone, lines_of, stats_row, stats_table};
pub use summary::summary_line;
pub use terminal::{PrintError, Progress, json, print, remark};
