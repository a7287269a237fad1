//! Tells when a forwarding thread was away, as under CPU throttling, by a timer that then fires late.
//!
//! The timer's task queues behind those of the sockets that were ready before it. So a beat that comes on time also shows
//! that the thread has caught up with its input.

use std::cell::{Cell, OnceCell};
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::task::spawn_local;

use super::alarm::Alarm;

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
pub struct Presence {
    /// All that could be read by then has been.
    pub caught_up_at: Instant,
    /// When the pause began that the thread is just coming out of, if it is.
    pub away_since: Option<Instant>,
}

struct PauseWatch {
    /// As of the latest beat.
    presence: Cell<Presence>,
    /// `None` where there is no timer. The kernel's stamps are then taken as they are.
    next_beat: Cell<Option<Instant>>,
    connections: Cell<usize>,
    alarm: OnceCell<Alarm>,
}

thread_local! {
    static WATCH: Rc<PauseWatch> = Rc::new(PauseWatch::new(Instant::now()));
}

/// That of the calling thread.
pub fn presence(now: Instant) -> Presence {
    WATCH.with(|watch| watch.presence(now))
}

/// Keeps the calling thread's timer from resting, for as long as one connection is open.
pub struct KeepWatching(Rc<PauseWatch>);

impl KeepWatching {
    pub fn new() -> Self {
        let watch = WATCH.with(Rc::clone);
        watch.connections.update(|open| open + 1);
        let is_resting = watch.next_beat.get() > Some(Instant::now() + BEAT);
        if let (true, Some(alarm)) = (is_resting, watch.alarm.get()) {
            // If this fails, the next beat only comes as late as it was going to.
            let _ = watch.schedule(alarm);
        }
        Self(watch)
    }
}

impl Drop for KeepWatching {
    fn drop(&mut self) {
        self.0.connections.update(|open| open - 1);
    }
}

/// Each forwarding thread must call this, inside its runtime.
pub fn start() {
    let (watch, alarm) = (WATCH.with(Rc::clone), Alarm::new());
    spawn_local(async move {
        let Err(error) = watch.keep_beating(alarm).await;
        watch.next_beat.set(None);
        watch.presence.update(|presence| Presence { away_since: None, ..presence });
        tracing::debug!("pauses of the proxy can't be watched for: {error}");
    });
}

impl PauseWatch {
    fn new(now: Instant) -> Self {
        let presence = Cell::new(Presence { caught_up_at: now, away_since: None });
        Self { presence, next_beat: Cell::new(None), connections: Cell::new(0), alarm: OnceCell::new() }
    }

    async fn keep_beating(&self, alarm: io::Result<Alarm>) -> io::Result<Infallible> {
        let alarm = alarm?;
        let alarm = self.alarm.get_or_init(|| alarm);
        loop {
            self.schedule(alarm)?;
            alarm.rung().await?;
            self.beat(Instant::now());
        }
    }

    fn schedule(&self, alarm: &Alarm) -> io::Result<()> {
        let due = Instant::now() + self.interval();
        alarm.set(self.interval())?;
        self.next_beat.set(Some(due));
        Ok(())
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
            None => Presence { caught_up_at: self.next_beat.get().unwrap_or(now), away_since: None },
        });
    }

    /// After a pause, the streams may run before the timer's task does, or after it.
    fn presence(&self, now: Instant) -> Presence {
        let latest = self.presence.get();
        Presence { away_since: latest.away_since.or(self.overdue(now)), ..latest }
    }

    fn overdue(&self, now: Instant) -> Option<Instant> {
        self.next_beat.get().filter(|&due| now > due + TOLERANCE)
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
            watch.next_beat.set(Some(at(next)));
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
