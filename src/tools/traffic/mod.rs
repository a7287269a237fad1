//! The shape of a log's traffic: when each request came, and how long its prompt and reply were.
//!
//! `builder` picks the requests out of the records, `estimate` fills in the lengths that they lack, and `prefix`
//! decides which prompts start alike. `probe --replay` sends the resulting `shape`, and `trace` writes it for other
//! load tools. Only `files` does IO.

mod builder;
mod estimate;
mod files;
mod prefix;
mod shape;
mod trace;

pub use files::{TraceOptions, TrafficError, read, write_trace};
pub use shape::{PromptPart, Traffic};
pub use trace::TraceFormat;
