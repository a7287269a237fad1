//! Reads the files that the commands are given: `decode` turns bytes into text, `log` has `line` find the
//! records in it, and `files` does so for each path on the command line.

pub mod decode;
mod entry;
mod files;
mod line;
mod log;

pub use entry::LogEntry;
pub use files::{open, read_logs};
pub use log::{InputError, InputStats};
