//! How long a step of the engine usually takes, as the streams' gaps show it.
//!
//! There is no estimate until the first window of gaps is full, so a prefill just after the start is missed.

use std::time::{Duration, Instant};

/// The median of this many gaps is not moved by two interrupted ones.
const WINDOW: usize = 5;
/// A full batch makes a step two or three times as long, so only more than that is slow.
const SLOW_FACTOR: u32 = 3;
/// A busy host delays any process by about this much.
const JITTER: Duration = Duration::from_millis(25);
/// Slow steps that may be a prefill raise the estimate by only this fraction of itself in each window.
const SLOW_RISE_DIVISOR: u32 = 32;

pub(super) fn is_slow(step: Duration, usual: Duration) -> bool {
    step > usual * SLOW_FACTOR && step > usual + JITTER
}

#[derive(Debug, Default)]
pub(super) struct UsualStep {
    estimate: Option<Duration>,
    window: Vec<Duration>,
    sampled_at: Option<Instant>,
}

impl UsualStep {
    pub fn get(&self) -> Option<Duration> {
        self.estimate
    }

    /// A stream's gap ended at `now`.
    pub fn add(&mut self, gap: Duration, now: Instant, is_any_waiting: bool) {
        // Every stream reports each step. A gap that overlaps the last sample is of the same one.
        if self.sampled_at.is_some_and(|at| gap > now.saturating_duration_since(at)) {
            return;
        }
        self.sampled_at = Some(now);
        self.window.push(gap);
        if self.window.len() < WINDOW {
            return;
        }
        self.window.sort_unstable();
        let median = self.window[WINDOW / 2];
        self.window.clear();
        self.estimate = Some(match self.estimate {
            // A chunked prefill is many slow steps in a row, and must not become the usual pace.
            Some(usual) if is_any_waiting && is_slow(median, usual) => usual + usual / SLOW_RISE_DIVISOR,
            _ => median,
        });
    }
}
