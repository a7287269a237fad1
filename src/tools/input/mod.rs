//! Reads the files that the commands are given. `decode` turns their bytes into text, `log` goes through its lines, and
//! `entry` finds the records in each. `seen` keeps a request from counting twice, by its place among the `fingerprints`.

pub mod decode;
mod entry;
mod fingerprints;
mod log;
mod seen;

pub use entry::LogEntry;
pub use log::{InputError, InputStats, open, read_logs, read_logs_from, read_logs_noting};
pub use seen::SeenRequests;
