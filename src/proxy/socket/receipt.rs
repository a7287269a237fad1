//! When bytes were read from a socket, and since when they had waited for us.
//!
//! Bytes wait for us only while we are not reading. The kernel stamps them as they arrive, and `pause_watch` knows
//! when the thread last had read all that there was. A stamp from before then is of bytes that could not be read yet,
//! as behind a lost packet, or is from a clock that has since been set. So the watch bounds every wait, and the stamp
//! only makes it more exact.
//!
//! A read has one stamp, of its newest bytes. So after a pause, requests that share an HTTP/2 connection count from the
//! pause's start, and their latencies can be too high by up to its length.

use std::time::{Duration, Instant};

use super::pause_watch::Presence;
use crate::exchange::{ProxyDelay, ReadTime};

/// The time that we take between the parts of one burst is no gap of the server's, so they are given the same time.
/// If we take longer than this, as in a pause, the caller has waited too, and its latencies must show that.
const LONGEST_BURST: Duration = Duration::from_millis(5);

/// What is known of a socket's latest read.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub read_at: Instant,
    /// `None` where the platform has no stamps.
    pub arrival: Option<ArrivalTimes>,
}

#[derive(Clone, Copy, Debug)]
pub struct ArrivalTimes {
    /// The kernel stamps only a read's newest bytes.
    pub newest: Instant,
    /// If the read holds more than one thing, the others may have come as early as this, which is when our pause began.
    pub oldest: Instant,
}

impl ArrivalTimes {
    /// `stamp_age` is `None` for a stamp from the future.
    pub fn new(stamp_age: Option<Duration>, presence: Presence, now: Instant) -> Self {
        let stamp = stamp_age.and_then(|age| now.checked_sub(age)).filter(|&at| at >= presence.caught_up_at);
        let away_since = presence.away_since.unwrap_or(now);
        let newest = stamp.unwrap_or(away_since);
        Self { newest, oldest: newest.min(away_since) }
    }
}

impl Receipt {
    /// The time to give a part of this read, or of the burst that it began, which is dealt with at `now`.
    pub fn time_of_part(&self, now: Instant) -> Instant {
        if now.saturating_duration_since(self.read_at) < LONGEST_BURST { self.read_at } else { now }
    }

    pub fn read_time(&self, now: Instant) -> ReadTime {
        let waited = |since| now.saturating_duration_since(since);
        let delay = self.arrival.map(|since| ProxyDelay { newest: waited(since.newest), oldest: waited(since.oldest) });
        ReadTime { at: self.time_of_part(now), delay }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The waits of the newest and the oldest bytes of a read at 1,000 ms.
    fn waited(stamp_age: Option<u64>, caught_up_at: u64, away_since: Option<u64>) -> [u128; 2] {
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let presence = Presence { caught_up_at: at(caught_up_at), away_since: away_since.map(at) };
        let arrival = ArrivalTimes::new(stamp_age.map(Duration::from_millis), presence, at(1000));
        [arrival.newest, arrival.oldest].map(|since| (at(1000) - since).as_millis())
    }

    #[test]
    fn without_a_pause_the_stamp_gives_the_wait() {
        assert_eq!(waited(Some(3), 992, None), [3, 3]);
    }

    #[test]
    fn pieces_that_piled_up_in_a_pause_count_from_its_start() {
        assert_eq!(waited(Some(2), 690, Some(700)), [2, 300]);
        assert_eq!(waited(Some(305), 690, Some(700)), [305, 305]);
    }

    #[test]
    fn a_wait_behind_a_lost_packet_is_not_ours() {
        assert_eq!(waited(Some(45), 992, None), [0, 0]);
    }

    #[test]
    fn a_step_of_the_clock_leaves_the_time_that_we_were_away() {
        for stamp_age in [Some(3_600_000), None] {
            assert_eq!(waited(stamp_age, 992, None), [0, 0]);
            assert_eq!(waited(stamp_age, 890, Some(900)), [100, 100]);
        }
    }

    #[test]
    fn parts_share_their_reads_time_unless_we_pause_between_them() {
        let receipt = Receipt { read_at: Instant::now(), arrival: None };
        let times = [4, 5].map(|ms| receipt.time_of_part(receipt.read_at + Duration::from_millis(ms)));
        assert_eq!(times.map(|time| (time - receipt.read_at).as_millis()), [0, 5]);
    }
}
