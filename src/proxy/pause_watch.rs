//! Tells when a forwarding thread was away, as under CPU throttling, by a timer that then fires late.
//!
//! The timer's task queues behind those of all the sockets that are ready. So a beat that comes on time also shows
//! that the thread has caught up with its input.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::sleep_until;

/// A pause is known to have begun by the first beat that it made late, so up to this much of it is missed.
const BEAT: Duration = Duration::from_millis(10);
/// With no connection to watch, the timer slows to this, so that the thread mostly sleeps.
const RESTING_BEAT: Duration = Duration::from_millis(100);
/// After a late beat, the next only has to show when the thread has caught up.
const FOLLOW_UP: Duration = Duration::from_millis(1);
/// The timer is not exact, and a beat that is late by less than this says nothing.
const TOLERANCE: Duration = Duration::from_millis(5);

/// What the beats show at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Presence {
    /// All that could be read by then has been.
    pub caught_up_at: Instant,
    /// When the pause began that the thread is just coming out of, if it is.
    pub away_since: Option<Instant>,
}

struct PauseWatch {
    /// As of the latest beat.
    presence: Cell<Presence>,
    next_beat: Cell<Instant>,
    connections: Cell<usize>,
    rest_ended: Notify,
}

thread_local! {
    static WATCH: Rc<PauseWatch> = Rc::new(PauseWatch::new(Instant::now()));
}

/// That of the calling thread.
pub(super) fn presence(now: Instant) -> Presence {
    WATCH.with(|watch| watch.presence(now))
}

/// Keeps the calling thread's timer from resting, for as long as one connection is open.
pub(super) struct KeepWatching(Rc<PauseWatch>);

impl KeepWatching {
    pub fn new() -> Self {
        let watch = WATCH.with(Rc::clone);
        if watch.next_beat.get() > Instant::now() + BEAT {
            watch.rest_ended.notify_one();
        }
        watch.connections.update(|open| open + 1);
        Self(watch)
    }
}

impl Drop for KeepWatching {
    fn drop(&mut self) {
        self.0.connections.update(|open| open - 1);
    }
}

/// Each forwarding thread must run this.
pub(super) async fn run() {
    let watch = WATCH.with(Rc::clone);
    loop {
        watch.next_beat.set(Instant::now() + watch.interval());
        tokio::select! {
            biased;
            () = sleep_until(watch.next_beat.get().into()) => watch.beat(Instant::now()),
            () = watch.rest_ended.notified() => {}
        }
    }
}

impl PauseWatch {
    fn new(now: Instant) -> Self {
        let presence = Cell::new(Presence { caught_up_at: now, away_since: None });
        Self { presence, next_beat: Cell::new(now), connections: Cell::new(0), rest_ended: Notify::new() }
    }

    fn interval(&self) -> Duration {
        match (self.presence.get().away_since, self.connections.get()) {
            (Some(_), _) => FOLLOW_UP,
            (None, 0) => RESTING_BEAT,
            (None, _) => BEAT,
        }
    }

    fn beat(&self, now: Instant) {
        self.presence.set(match self.overdue(now) {
            Some(due) => Presence { away_since: Some(due), ..self.presence.get() },
            None => Presence { caught_up_at: self.next_beat.get(), away_since: None },
        });
    }

    /// After a pause, the streams may run before the timer's task does, or after it.
    fn presence(&self, now: Instant) -> Presence {
        let latest = self.presence.get();
        Presence { away_since: latest.away_since.or(self.overdue(now)), ..latest }
    }

    fn overdue(&self, now: Instant) -> Option<Instant> {
        Some(self.next_beat.get()).filter(|&due| now > due + TOLERANCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_shows_from_its_first_missed_beat_until_a_beat_is_on_time_again() {
        let start = Instant::now();
        let (at, watch) = (|ms| start + Duration::from_millis(ms), PauseWatch::new(start));
        let seen_at = |ms| {
            let Presence { caught_up_at, away_since } = watch.presence(at(ms));
            ((caught_up_at - start).as_millis(), away_since.map(|since| (since - start).as_millis()))
        };
        let beat = |ms, next| {
            watch.beat(at(ms));
            watch.next_beat.set(at(next));
        };
        beat(0, 10);
        beat(12, 22);
        assert_eq!([seen_at(27), seen_at(300)], [(10, None), (10, Some(22))]);
        beat(300, 301);
        assert_eq!((seen_at(300), watch.interval()), ((10, Some(22)), FOLLOW_UP));
        beat(302, 312);
        assert_eq!(seen_at(303), (301, None));
    }
}
