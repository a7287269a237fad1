//! The shape of a log's traffic: when each request came, and how long its prompt and reply were.
//!
//! `builder` turns records into that `shape`. `probe --replay` sends it, and `files` writes it as a trace for other load
//! tools. Only `files` does IO.

mod builder;
mod files;
mod shape;

pub use files::{TraceFormat, TraceOptions, TrafficError, read, write_trace};
pub use shape::{PromptPart, Traffic};
