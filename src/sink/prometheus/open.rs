//! The requests that are open right now. The gauges are worked out from these at each scrape.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::labels::SeriesKey;
use crate::observe::{Api, Asked};
use crate::support::sync::lock;

const NOT_EXPECTED: u64 = u64::MAX;

/// Written by the request's own task, and read by scrapes.
#[derive(Debug)]
pub struct OpenRequest {
    arrived: Instant,
    asked: Mutex<Asked>,
    /// Set with the first sample; until then the labels follow `asked`.
    pub(super) key: OnceLock<SeriesKey>,
    generating: AtomicBool,
    /// Nanoseconds from arrival until the present silence began.
    quiet_since: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Waiting,
    Generating,
}

impl Phase {
    pub const ALL: [Self; 2] = [Self::Waiting, Self::Generating];

    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Generating => "generating",
        }
    }
}

/// An open request at one moment.
#[derive(Clone, Debug)]
pub struct OpenSample {
    /// The `model` label.
    pub model: Arc<str>,
    pub api: Api,
    pub phase: Phase,
    pub age: Duration,
    pub silence: Duration,
    pub stalled: bool,
}

impl OpenRequest {
    pub(super) fn new(asked: Asked, arrived: Instant) -> Self {
        Self {
            arrived,
            asked: Mutex::new(asked),
            key: OnceLock::new(),
            generating: false.into(),
            quiet_since: 0.into(),
        }
    }

    pub fn asked(&self) -> Asked {
        lock(&self.asked).clone()
    }

    pub fn set_asked(&self, asked: &Asked) {
        let mut known = lock(&self.asked);
        if *known != *asked {
            known.clone_from(asked);
        }
    }

    pub(super) fn start_generating(&self) {
        self.generating.store(true, Relaxed);
    }

    /// Says how long after arrival the server last showed progress. `None` means that it owes us
    /// none: it is done, or a slow client is holding it back.
    pub fn set_quiet_since(&self, since: Option<Duration>) {
        self.quiet_since.store(since.map_or(NOT_EXPECTED, |since| since.as_nanos() as u64), Relaxed);
    }

    pub(super) fn sample(&self, (model, api): SeriesKey, now: Instant, stall_after: Duration) -> OpenSample {
        let age = now.saturating_duration_since(self.arrived);
        let silence = age.saturating_sub(Duration::from_nanos(self.quiet_since.load(Relaxed)));
        let phase = if self.generating.load(Relaxed) { Phase::Generating } else { Phase::Waiting };
        OpenSample { model, api, phase, age, silence, stalled: silence >= stall_after }
    }
}
