//! The log for people.

use std::io::{self, Write};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::line_queue::Lines;
use crate::support::threads::lock;

static LOG: OnceLock<Lines> = OnceLock::new();

struct Queued(&'static Lines);

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends our own `tracing` events, and panics, to stderr.
pub fn start_logging(level: Level) -> io::Result<()> {
    let lines = Lines::start("log", |lines: &[u8]| drop(io::stderr().write_all(lines)))?;
    let lines = LOG.get_or_init(|| lines);
    // Libraries stay silent: their events can hold headers and bodies.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let format = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| Queued(lines));
    let _ = tracing_subscriber::registry().with(ours).with(format).try_init();
    // A panic's message can quote the text being handled, so only its place is logged.
    std::panic::set_hook(Box::new(|panic| {
        static PANICS: Throttle = Throttle::new();
        PANICS.warn(format_args!(
            "internal error at {}; please report it",
            panic.location().map_or_else(String::new, ToString::to_string)
        ));
    }));
    Ok(())
}

/// Call this before exiting.
pub fn flush_log() {
    if let Some(lines) = LOG.get() {
        lines.flush(Duration::from_secs(1));
    }
}

/// Keeps a warning that repeats from flooding the log.
pub struct Throttle(Mutex<(Option<Instant>, u64)>);

impl Throttle {
    const INTERVAL: Duration = Duration::from_secs(10);

    #[expect(clippy::new_without_default, reason = "only built in statics")]
    pub const fn new() -> Self {
        Self(Mutex::new((None, 0)))
    }

    pub fn warn(&self, message: std::fmt::Arguments<'_>) {
        let (last, skipped) = &mut *lock(&self.0);
        if last.is_some_and(|last| last.elapsed() < Self::INTERVAL) {
            *skipped += 1;
            return;
        }
        *last = Some(Instant::now());
        match std::mem::take(skipped) {
            0 => tracing::warn!("{message}"),
            skipped => tracing::warn!("{message} ({skipped} more since the last such line)"),
        }
    }
}
