//! Writes results to stdout, and remarks and progress to stderr.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::record::escape_controls;
use crate::support::text::terminal_safe;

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
    let _ = writeln!(io::stderr(), "{}", terminal_safe(text));
}

/// Also the wait before the first line, so that quick work shows none.
const INTERVAL: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    on_terminal: bool,
    updated: Instant,
    visible: bool,
}

impl Default for Progress {
    fn default() -> Self {
        Self { on_terminal: io::stderr().is_terminal(), updated: Instant::now(), visible: false }
    }
}

impl Progress {
    pub fn update(&mut self, line: impl FnOnce() -> String) {
        if self.on_terminal && self.updated.elapsed() >= INTERVAL {
            self.updated = Instant::now();
            self.visible = true;
            // Only one row of the terminal can be erased, so the line is cut before it could wrap.
            let _ = write!(io::stderr(), "{ERASE_LINE}{:.79}", terminal_safe(&line()));
        }
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.visible) {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
