//! The five minutes that the figures cover, in steps that are numbered from the epoch.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use crate::record::{Period, Record};

/// The window moves on in steps of this length.
pub const STEP: Duration = Duration::from_secs(5);
pub(super) const STEP_MICROS: u64 = STEP.as_micros() as u64;
pub(super) const STEPS: u64 = 60;

/// The step in which the request finished.
pub(super) fn step_of(record: &Record) -> u64 {
    Period::of(record).end / STEP_MICROS
}

pub(super) fn steps_until(now: SystemTime) -> RangeInclusive<u64> {
    let last = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / STEP.as_secs();
    last.saturating_sub(STEPS - 1)..=last
}

/// Either may be the later one, as a record may wait for its token count, and the clock may be set back.
pub(super) fn share_a_window(step: u64, other: u64) -> bool {
    step.abs_diff(other) < STEPS
}
