//! One line on stderr that is rewritten in place, and only on a terminal.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use crate::support::text::plain;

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
            let _ = write!(io::stderr(), "{ERASE_LINE}{:.79}", plain(&line()));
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
