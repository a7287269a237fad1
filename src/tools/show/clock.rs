//! Moments as clock times in UTC. A moment is microseconds since the epoch.

use crate::record::{Period, rfc3339};

const DAY: u64 = 86_400_000_000;

/// Gives the date too, if the period that it is for has more than one.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    has_date: bool,
}

impl Clock {
    pub fn for_period(period: Period) -> Self {
        Self { has_date: period.start / DAY != period.end / DAY }
    }

    /// `14:10:05 UTC`, or `2026-01-31 14:10:05 UTC`.
    pub fn time(self, moment: u64) -> String {
        let text = rfc3339::format_micros(moment).replace('T', " ");
        format!("{} UTC", &text[if self.has_date { 0..19 } else { 11..19 }])
    }

    /// For an axis: `14:10`, `14:10:05` or `01-31 14:10`.
    pub fn tick(self, moment: u64, with_seconds: bool) -> String {
        let text = rfc3339::format_micros(moment).replace('T', " ");
        text[if self.has_date { 5 } else { 11 }..if with_seconds { 19 } else { 16 }].into()
    }
}
