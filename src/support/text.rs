//! Numbers, durations and times as text for people.

use std::time::Duration;

use crate::record::{Period, is_control, rfc3339};

pub const UNKNOWN: &str = "unknown";
const DAY: u64 = 86_400_000_000;

/// Someone else's text, made safe for one line of a terminal.
pub fn terminal_safe(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_control(character) { safe.extend(character.escape_default()) } else { safe.push(character) }
    }
    safe
}

/// Someone else's text, made safe for HTML and SVG.
pub fn html_safe(text: &str) -> String {
    terminal_safe(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// A measured value, with a second decimal where one would say too little.
pub fn number(value: impl Into<Option<f64>>) -> String {
    match value.into() {
        None => UNKNOWN.into(),
        Some(value) if value.abs() < 10.0 => format!("{value:.2}"),
        Some(value) => format!("{value:.1}"),
    }
}

pub fn with_unit(value: impl Into<Option<f64>>, unit: &str) -> String {
    value.into().map_or(UNKNOWN.into(), |value| format!("{} {unit}", number(value)))
}

/// Milliseconds for a sentence: `85 ms`, `17.8 s`.
pub fn latency(ms: impl Into<Option<f64>>) -> String {
    match ms.into() {
        None => UNKNOWN.into(),
        Some(ms) if ms < 999.5 => format!("{ms:.0} ms"),
        Some(ms) => seconds(ms / 1e3),
    }
}

pub fn percent(share: impl Into<Option<f64>>) -> String {
    share.into().map_or(UNKNOWN.into(), |share| format!("{:.1}%", share * 100.0))
}

/// `1 line`, `2 lines`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn seconds(seconds: f64) -> String {
    if seconds < 120.0 {
        return with_unit(seconds, "s");
    }
    humantime::format_duration(Duration::from_secs(seconds.round() as u64)).to_string()
}

/// Writes moments, which are microseconds since the epoch, as times in UTC. It adds the date if the period
/// spans midnight.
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

    /// `from 14:10:05 to 14:11:00 UTC`.
    pub fn during(self, period: Period) -> String {
        let (from, to) = (self.time(period.start), self.time(period.end));
        if from == to { format!("at {to}") } else { format!("from {} to {to}", from.trim_end_matches(" UTC")) }
    }

    /// For an axis: `14:10`, `14:10:05` or `01-31 14:10`.
    pub fn tick(self, moment: u64, with_seconds: bool) -> String {
        let text = rfc3339::format_micros(moment).replace('T', " ");
        text[if self.has_date { 5 } else { 11 }..if with_seconds { 19 } else { 16 }].into()
    }
}
