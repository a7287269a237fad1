//! The time that a part of a response is given.
//!
//! One burst can become several parts: HTTP/2 makes one of each frame, and a read has a limited size. The time that
//! we take between those is no gap of the server's. So what had already arrived at one read shares that read's time.

use std::time::{Duration, Instant, SystemTime};

/// If we take longer than this, as in a stall, the caller has waited too, and its latencies must show that.
const LONGEST_SHARED: Duration = Duration::from_millis(5);

/// One moment on both clocks. The kernel's stamps are on the wall clock.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub instant: Instant,
    pub wall: SystemTime,
}

#[derive(Default)]
pub(super) struct ReadTime {
    shared: Option<Moment>,
}

impl ReadTime {
    pub fn of_part(&mut self, received_at: Option<SystemTime>, now: Moment) -> Instant {
        if let (Some(earlier), Some(received_at)) = (self.shared, received_at)
            && received_at <= earlier.wall
            && now.instant.saturating_duration_since(earlier.instant) < LONGEST_SHARED
        {
            return earlier.instant;
        }
        self.shared = Some(now);
        now.instant
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_had_arrived_by_a_recent_read_shares_its_time() {
        let (start, mut time) = (Instant::now(), ReadTime::default());
        let wall = |ms| SystemTime::UNIX_EPOCH + Duration::from_millis(ms);
        let times = [(Some(0), 1), (Some(1), 3), (Some(2), 4), (Some(2), 9), (None, 10)].map(|(received, read)| {
            let now = Moment { instant: start + Duration::from_millis(read), wall: wall(read) };
            (time.of_part(received.map(wall), now) - start).as_millis()
        });
        assert_eq!(times, [1, 1, 4, 9, 10]);
    }
}
