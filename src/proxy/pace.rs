//! How long the oldest bytes of a read have waited.
//!
//! The kernel stamps a read with the time of its newest bytes. A stream that kept coming through a long stall of
//! ours would thus seem to have waited for one gap at most. So after a stall, and for no longer than it lasted, the
//! older pieces are taken to have come at the stream's usual pace.

use std::time::{Duration, SystemTime};

/// The arrivals of one response. Pieces with the same stamp came in the same read, and are one arrival.
#[derive(Default)]
pub(super) struct Pace {
    latest: Option<LatestArrival>,
    earlier: Option<EarlierArrivals>,
}

struct LatestArrival {
    at: SystemTime,
    bytes: u64,
}

struct EarlierArrivals {
    first: SystemTime,
    last: SystemTime,
    count: u32,
    bytes: u64,
}

impl Pace {
    pub fn arrived(&mut self, at: SystemTime, bytes: usize) {
        let latest = self.latest.get_or_insert(LatestArrival { at, bytes: 0 });
        if latest.at != at {
            let none_yet = EarlierArrivals { first: latest.at, last: latest.at, count: 0, bytes: 0 };
            let earlier = self.earlier.get_or_insert(none_yet);
            earlier.last = latest.at;
            earlier.count = earlier.count.saturating_add(1);
            earlier.bytes += latest.bytes;
            *latest = LatestArrival { at, bytes: 0 };
        }
        latest.bytes += bytes as u64;
    }

    /// `newest_waited` is what the kernel's stamp shows, and `stalled` how long ago our own stall began.
    pub fn oldest_waited(&self, newest_waited: Duration, stalled: Duration) -> Duration {
        if stalled <= newest_waited {
            return newest_waited;
        }
        stalled.min(newest_waited + self.spread().unwrap_or_default())
    }

    /// How long before its newest piece the latest arrival's oldest will have come.
    fn spread(&self) -> Option<Duration> {
        let (latest, earlier) = (self.latest.as_ref()?, self.earlier.as_ref()?);
        let usual_gap = earlier.last.duration_since(earlier.first).ok()?.checked_div(earlier.count - 1)?;
        let usual_bytes = earlier.bytes / u64::from(earlier.count);
        let pieces = (latest.bytes + usual_bytes / 2).checked_div(usual_bytes)?;
        let by_size = usual_gap.saturating_mul(u32::try_from(pieces.saturating_sub(1)).ok()?);
        // One large piece, such as the last, did not come before it was due.
        let since_due = latest.at.duration_since(earlier.last).ok()?.saturating_sub(usual_gap);
        Some(by_size.min(since_due))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After 100 bytes every 20 ms until 80 ms, the last of `more` is read 5 ms after its stamp.
    fn waited_ms(more: &[(u64, usize)], stalled_ms: u64) -> u128 {
        let mut pace = Pace::default();
        let steady = [0, 20, 40, 60, 80].map(|ms| (ms, 100));
        for &(ms, bytes) in steady.iter().chain(more) {
            pace.arrived(SystemTime::UNIX_EPOCH + Duration::from_millis(ms), bytes);
        }
        pace.oldest_waited(Duration::from_millis(5), Duration::from_millis(stalled_ms)).as_millis()
    }

    #[test]
    fn pieces_that_piled_up_in_our_stall_came_at_the_usual_pace() {
        assert_eq!(waited_ms(&[(280, 1000)], 200), 185);
        assert_eq!(waited_ms(&[(280, 100); 10], 200), 185);
        assert_eq!(waited_ms(&[(280, 1000)], 90), 90);
    }

    #[test]
    fn the_stamp_stands_for_one_piece_and_for_the_server_s_own_burst() {
        assert_eq!(waited_ms(&[(280, 110)], 200), 5);
        assert_eq!(waited_ms(&[(100, 1000)], 200), 5);
        assert_eq!(waited_ms(&[(280, 1000)], 0), 5);
    }

    #[test]
    fn the_stamp_stands_before_there_is_a_pace() {
        let (mut pace, waited) = (Pace::default(), Duration::from_millis(5));
        for (seconds, bytes) in [(0, 10), (1, 1000)] {
            pace.arrived(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds), bytes);
            assert_eq!(pace.oldest_waited(waited, Duration::from_secs(1)), waited);
        }
    }
}
