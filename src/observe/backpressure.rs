//! A client that reads slowly, and what that does to our measuring.
//!
//! While the client takes no more, the proxy stops reading the reply. Output then queues up in the socket, and is read
//! in a burst afterwards. The times of those reads are the client's doing, so they must count neither as the server's
//! gaps nor as the proxy's delay.
//!
//! Every time here is counted from the arrival of the request's head.

use std::time::Duration;

/// A write can block briefly for the scheduler's reasons. Only a wait this long is put down to a slow client.
const SLOW_CLIENT_WAIT: Duration = Duration::from_millis(5);
/// A backlog is read without a pause. So once the upstream has kept us waiting this long, none is left.
const BACKLOG_OVER_AFTER: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub struct Backpressure {
    pub total_wait: Duration,
    blocked_since: Option<Duration>,
    resumed_at: Option<Duration>,
    /// The latest read, or the latest resumption if that came later.
    reading_since: Duration,
    /// When the latest backlog was gone, or `MAX` while there still is one.
    backlog_until: Duration,
}

impl Backpressure {
    pub fn block(&mut self, now: Duration) {
        self.blocked_since.get_or_insert(now);
    }

    /// Returns whether the wait was a slow client's, or `None` if there was no wait.
    pub fn resume(&mut self, now: Duration) -> Option<bool> {
        let wait = now.saturating_sub(self.blocked_since.take()?);
        self.resumed_at = Some(now);
        self.reading_since = now;
        let was_slow = wait >= SLOW_CLIENT_WAIT;
        if was_slow {
            self.total_wait += wait;
            self.backlog_until = Duration::MAX;
        }
        Some(was_slow)
    }

    /// Some of the reply was read at `now`.
    pub fn read(&mut self, now: Duration) {
        if self.has_backlog() && now.saturating_sub(self.reading_since) >= BACKLOG_OVER_AFTER {
            self.backlog_until = now;
        }
        self.reading_since = now;
    }

    pub fn is_blocked(&self) -> bool {
        self.blocked_since.is_some()
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog_until == Duration::MAX
    }

    /// Whether output that was read at `moment` may have come out of a backlog.
    pub fn was_read_late(&self, moment: Duration) -> bool {
        moment < self.backlog_until
    }

    /// The bytes of the latest read had waited for `delay`. Returns the part of that which was not for the client.
    pub fn delay_not_due_to_client(&self, delay: Duration) -> Option<Duration> {
        if self.has_backlog() {
            return None;
        }
        Some(self.resumed_at.map_or(delay, |at| delay.min(self.reading_since.saturating_sub(at))))
    }
}
