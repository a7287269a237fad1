//! Reads the files that the commands are given. `decode` turns their bytes into text, `log` goes through its lines, and
//! `entry` finds the records in each.

pub mod decode;
mod entry;
mod log;

pub use entry::LogEntry;
pub use log::{InputError, InputStats, open, read_logs};
