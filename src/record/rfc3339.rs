//! Times as a record writes them, such as `2026-01-31T12:00:00.000000Z`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serializer, de};
use serde_json::Value;

/// A time before 1970 or beyond the year 9999 is written as the nearest one between them.
pub fn format(time: SystemTime) -> String {
    format!("{:.6}", Timestamp::try_from(time.max(UNIX_EPOCH)).unwrap_or(Timestamp::MAX))
}

/// The moment this many microseconds after the epoch.
pub fn format_micros(micros: u64) -> String {
    format(UNIX_EPOCH + Duration::from_micros(micros))
}

/// A time with no offset is in UTC. One before 1970 is refused.
pub fn parse(text: &str) -> Option<SystemTime> {
    let time: Timestamp = text.parse().or_else(|_| format!("{text}Z").parse()).ok()?;
    SystemTime::try_from(time).ok().filter(|&time| time >= UNIX_EPOCH)
}

pub(super) fn serialize<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format(*time))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
    let time = Value::deserialize(deserializer)?.as_str().and_then(parse);
    time.ok_or_else(|| de::Error::custom("started_at is not an RFC 3339 time, such as 2026-01-31T12:00:00.000000Z"))
}
