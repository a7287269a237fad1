//! The timeline as the forwarding threads share it, and one request's handle on it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use super::roster::PromptSent;
use super::timeline::EngineTimeline;
use crate::observe::{Ending, Interruption};
use crate::support::sync::lock;

/// The timeline needs to see only the silences, so output this soon after other output does not take the lock.
const RESOLUTION: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub struct EngineWatch {
    timeline: Mutex<EngineTimeline>,
    origin: OnceLock<Instant>,
    /// Nanoseconds from `origin` until output is worth showing to the timeline again.
    next_look: AtomicU64,
}

impl EngineWatch {
    pub fn new(hang_after: Duration) -> Self {
        Self { timeline: Mutex::new(EngineTimeline::new(hang_after)), origin: OnceLock::new(), next_look: 0.into() }
    }

    pub fn is_hung(&self, now: Instant) -> bool {
        let timeline = lock(&self.timeline);
        timeline.hang.is_hung(&timeline.roster, now)
    }
}

/// A request that the engine has been sent. `leave` must be called however it ends.
pub struct Attendance {
    engine: Arc<EngineWatch>,
    id: u64,
}

impl Attendance {
    pub fn begin(engine: &Arc<EngineWatch>, prompt: PromptSent) -> Self {
        lock(&engine.timeline).sent(prompt);
        Self { engine: engine.clone(), id: prompt.id }
    }

    fn timeline(&self) -> MutexGuard<'_, EngineTimeline> {
        lock(&self.engine.timeline)
    }

    pub fn first_output(&self, now: Instant) {
        self.timeline().first_output(self.id, now);
    }

    pub fn output(&self, gap: Option<Duration>, now: Instant) {
        let elapsed = now.saturating_duration_since(*self.engine.origin.get_or_init(|| now));
        if elapsed.as_nanos() as u64 >= self.engine.next_look.load(Relaxed) {
            self.engine.next_look.store((elapsed + RESOLUTION).as_nanos() as u64, Relaxed);
            self.timeline().output(gap, now);
        }
    }

    /// Output came that shows the engine to be alive, but not its steps.
    pub fn untimed_output(&self, now: Instant) {
        self.timeline().hang.output(now);
    }

    pub fn done(&self, now: Instant) {
        self.timeline().done(self.id, now);
    }

    pub fn client_blocked(&self, now: Instant) {
        self.timeline().roster.hold(self.id, now);
    }

    pub fn client_resumed(&self, was_noticeable: bool, now: Instant) {
        self.timeline().roster.release(self.id, was_noticeable, now);
    }

    pub fn proxy_paused(&self, since: Instant, now: Instant) {
        self.timeline().proxy_paused(since..now);
    }

    pub fn leave(self, ending: Ending, now: Instant) -> Interruption {
        self.timeline().leave(self.id, ending, now)
    }
}
