//! Writes to stdout and stderr.

use std::io::{self, Write};

use serde::Serialize;

use crate::record::escape_controls;
use crate::support::text::plain;

#[derive(Debug, thiserror::Error)]
#[error("can't write to stdout: {0}")]
pub struct PrintError(io::Error);

pub fn json(value: &impl Serialize) -> String {
    // Plain data with string keys has no way to fail.
    escape_controls(&serde_json::to_string_pretty(value).unwrap_or_default()) + "\n"
}

/// Writes to stdout at once. A reader that has left, such as `head`, is not an error.
pub fn print(text: &str) -> Result<(), PrintError> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(PrintError(error)),
        _ => Ok(()),
    }
}

/// Writes one line to stderr.
pub fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", plain(text));
}
