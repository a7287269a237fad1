//! Times as a record writes them, such as `2026-01-31T12:00:00.000000Z`.
//!
//! jiff's `Timestamp` ends a day before the year 9999 does, and RFC 3339 does not, so this goes by civil time in UTC.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::civil::{DateTime, datetime};
use jiff::fmt::temporal::Pieces;
use serde::{Deserializer, Serializer, de};

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// A time before 1970 or after 9999 is written as the nearest one between them.
pub fn format(time: SystemTime) -> String {
    let utc = EPOCH.saturating_add(time.duration_since(UNIX_EPOCH).unwrap_or_default());
    format!("{utc:.6}Z")
}

/// The moment this many microseconds after the epoch.
pub fn format_micros(micros: u64) -> String {
    format(UNIX_EPOCH + Duration::from_micros(micros))
}

/// A time with no offset is in UTC.
pub fn parse(text: &str) -> Option<SystemTime> {
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time()?);
    let offset_seconds = pieces.to_numeric_offset().map_or(0, |offset| offset.seconds());
    let utc = local.checked_sub(jiff::SignedDuration::from_secs(offset_seconds.into())).ok()?;
    UNIX_EPOCH.checked_add(Duration::try_from(utc.duration_since(EPOCH)).ok()?)
}

pub(super) fn serialize<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format(*time))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
    deserializer.deserialize_str(TimeVisitor)
}

struct TimeVisitor;

impl de::Visitor<'_> for TimeVisitor {
    type Value = SystemTime;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an RFC 3339 time")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<SystemTime, E> {
        parse(text).ok_or_else(|| E::custom("started_at is not an RFC 3339 time, such as 2026-01-31T12:00:00.000000Z"))
    }
}
