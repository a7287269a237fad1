//! Reads chosen fields out of JSON as it passes, without keeping the document.
//!
//! serde_json needs a whole document, and the push parsers on crates.io need each whole string, so
//! one base64 image would be held in memory. This scanner keeps about 100 bytes whatever it reads.

mod document;
mod number;
mod paths;
mod scanner;

pub use document::Document;
pub use paths::Paths;
pub use scanner::{LONGEST_KEY, Scanner, Value, Verdict, plain_length};
