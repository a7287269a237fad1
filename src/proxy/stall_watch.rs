//! Notices when a forwarding thread can't run, as under CPU throttling, by a timer that then fires late.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::sleep_until;

/// A stall is known to have begun by the first beat that it made late, so up to this much of it is missed.
const BEAT: Duration = Duration::from_millis(20);
/// The timer is not exact, and a beat that is late by less than this says nothing.
const TOLERANCE: Duration = Duration::from_millis(5);
/// The timer rests once nobody has asked for this many beats, so that an idle proxy sleeps.
const BEATS_BEFORE_REST: u8 = 50;

#[derive(Default)]
pub(super) struct StallWatch {
    /// `None` while the timer rests.
    next_beat: Cell<Option<Instant>>,
    /// When the latest beat was due, if it came late. What had queued up by then is read before the next.
    missed_beat: Cell<Option<Instant>>,
    beats_left: Cell<u8>,
    wanted: Notify,
}

impl StallWatch {
    /// How long ago the stall began that the thread is just coming out of, or zero if it is not.
    pub fn stalled_for(&self, now: Instant) -> Duration {
        if self.beats_left.replace(BEATS_BEFORE_REST) == 0 {
            self.wanted.notify_one();
        }
        // After a stall, the streams may run before the timer's task does, or after it.
        let overdue = self.next_beat.get().filter(|&due| now > due + TOLERANCE);
        self.missed_beat.get().or(overdue).map_or(Duration::ZERO, |due| now.saturating_duration_since(due))
    }

    pub async fn run(&self) {
        loop {
            self.wanted.notified().await;
            while self.beats_left.get() > 0 {
                let due = Instant::now() + BEAT;
                self.next_beat.set(Some(due));
                sleep_until(due.into()).await;
                self.missed_beat.set(Some(due).filter(|due| due.elapsed() > TOLERANCE));
                self.beats_left.set(self.beats_left.get() - 1);
            }
            self.next_beat.set(None);
            self.missed_beat.set(None);
        }
    }
}
