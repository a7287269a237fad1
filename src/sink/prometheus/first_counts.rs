//! Shows scrapers each new series at 0 once, before its counts.
//!
//! `rate` measures growth from one sample to the next, so it misses the counts that a series first appears with: a new
//! model's first requests, or all the failures of one crash. With a 0 before them, they count one scrape late.
//!
//! A series is shown at 0 until a scraper that has had the 0 comes back. By then every other scraper with the same
//! interval has had its turn, such as the second Prometheus of a pair. A slower one may miss the 0.
//!
//! All scrapers are shown the same, and a series that has shown its counts never hides them again. So if we mistake one
//! scraper for another, a 0 is missed or repeated, but no counter ever falls, which Prometheus would take for a restart.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::metrics::{Families, Family, Series};

/// Prometheus and vmagent send this with each scrape, and so do Alloy and the OpenTelemetry Collector, which are built
/// on Prometheus's scraper. A client without it, such as `curl`, may never come back, and must get the current values.
pub const SCRAPER_HEADER: &str = "x-prometheus-scrape-timeout-seconds";

/// An older series is never shown at 0. Otherwise the first scrape of an old proxy would turn its past into a burst.
const NEW_FOR: Duration = Duration::from_secs(120);
const REMEMBERED_SCRAPES: usize = 64;

#[derive(Debug)]
pub struct FirstCounts {
    /// Where each of the latest scrapes came from, and when. Newest first.
    scrapes: VecDeque<(SocketAddr, SystemTime)>,
    /// This time never goes back.
    zero_if_created_after: SystemTime,
}

impl Default for FirstCounts {
    fn default() -> Self {
        Self { scrapes: VecDeque::new(), zero_if_created_after: UNIX_EPOCH }
    }
}

impl FirstCounts {
    /// Notes a scrape by `scraper`, and returns what it is to be shown of `families`.
    pub fn hold_back(&mut self, families: Families, scraper: SocketAddr, now: SystemTime) -> Families {
        let previous_scrape = self.previous_scrape(scraper).unwrap_or(UNIX_EPOCH);
        self.zero_if_created_after = self.zero_if_created_after.max(previous_scrape).max(now - NEW_FOR);
        self.scrapes.truncate(REMEMBERED_SCRAPES - 1);
        self.scrapes.push_front((scraper, now));

        let zero_if_created_after = Some(self.zero_if_created_after);
        let zero_if_new = move |(labels, value): Series| {
            if value.created() > zero_if_created_after { (labels, value.at_zero()) } else { (labels, value) }
        };
        Box::new(families.map(move |family| Family { series: Box::new(family.series.map(zero_if_new)), ..family }))
    }

    /// A scraper usually keeps its connection, which tells two on one host apart. If not, it comes from a new port.
    fn previous_scrape(&self, scraper: SocketAddr) -> Option<SystemTime> {
        let on_this_connection = self.scrapes.iter().find(|(address, _)| *address == scraper);
        let from_this_host = self.scrapes.iter().find(|(address, _)| address.ip() == scraper.ip());
        on_this_connection.or(from_this_host).map(|&(_, at)| at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::{MetricKind, SeriesValue};

    const A: &str = "192.0.2.1:1000";
    const B: &str = "192.0.2.2:1000";

    /// What each scrape shows of a counter that is created at second 1000, with a count of 7. `-` is no series.
    fn shown(scrapes: &[(&str, u64)]) -> String {
        let at = |second| UNIX_EPOCH + Duration::from_secs(second);
        let mut first_counts = FirstCounts::default();
        let show = |&(scraper, second): &(&str, u64)| {
            let series = (second > 1000).then(|| (Vec::new(), SeriesValue::Counter { value: 7.0, created: at(1000) }));
            let families = Box::new([Family::new("requests".into(), "", MetricKind::Counter, series)].into_iter());
            let families = first_counts.hold_back(families, scraper.parse().unwrap(), at(second));
            assert!(first_counts.scrapes.len() <= REMEMBERED_SCRAPES);
            match families.flat_map(|family| family.series).next() {
                Some((_, SeriesValue::Counter { value, .. })) => value.to_string(),
                _ => "-".into(),
            }
        };
        scrapes.iter().map(show).collect()
    }

    #[test]
    fn a_scraper_gets_one_zero_even_if_it_reconnects() {
        assert_eq!(shown(&[(A, 990), (A, 1005), (A, 1020), (A, 1035)]), "-077");
        assert_eq!(shown(&[(A, 990), ("192.0.2.1:1001", 1005), ("192.0.2.1:1002", 1020)]), "-07");
    }

    #[test]
    fn each_of_a_pair_gets_one_zero_even_on_one_host() {
        for b in [B, "192.0.2.1:2000"] {
            assert_eq!(shown(&[(A, 990), (b, 995), (A, 1005), (b, 1010), (A, 1020), (b, 1025)]), "--0077");
            assert_eq!(shown(&[(b, 980), (A, 995), (b, 1001), (A, 1010), (b, 1016), (A, 1025)]), "--0077");
        }
    }

    #[test]
    fn the_first_scrapes_of_a_new_proxy_get_a_zero_but_not_those_of_an_old_one() {
        assert_eq!(shown(&[(A, 1030), (B, 1050), (A, 1090), (B, 1110)]), "0077");
        assert_eq!(shown(&[(A, 1200), (A, 1215)]), "77");
    }

    #[test]
    fn a_counter_never_falls_for_a_scraper_that_changes_its_address_or_when_the_clock_is_set_back() {
        assert_eq!(shown(&[(B, 990), (A, 1005), (A, 1020), (B, 1035), ("192.0.2.3:1", 1050)]), "-0777");
        assert_eq!(shown(&[(A, 1200), (B, 1010)]), "77");
    }

    #[test]
    fn strangers_take_bounded_memory_and_hold_nothing_back_for_long() {
        let addresses: Vec<_> = (1..=200).map(|host| format!("192.0.2.{host}:1000")).collect();
        let scrapes: Vec<_> = addresses.iter().map(String::as_str).zip(1001..).collect();
        assert_eq!(shown(&scrapes), "0".repeat(119) + &"7".repeat(81));
    }
}
