//! The record's `v` key.

use serde::{Deserialize, Deserializer, de};

/// The version of the record's format. Keys may be added without changing it.
pub const RECORD_VERSION: u32 = 1;

pub(super) fn current() -> u32 {
    RECORD_VERSION
}

/// A later version may give a key another meaning, so its records are refused.
pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match Option::<f64>::deserialize(deserializer)? {
        Some(version) if version > f64::from(RECORD_VERSION) => {
            Err(de::Error::custom(format_args!("its format is version {version}, which needs a later streamgauge")))
        }
        _ => Ok(RECORD_VERSION),
    }
}
