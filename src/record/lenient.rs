//! How a record's values are read. A log may come from another release, or have passed through another tool.
//!
//! A bad value that a figure depends on is an error. Any other bad value is read as unknown, so
//! that it does not cost the whole record.

use std::borrow::Cow;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// The version of the record's format. Keys may be added without changing it.
pub const RECORD_VERSION: u32 = 1;

pub fn current_version() -> u32 {
    RECORD_VERSION
}

/// A later version may give a key another meaning, so its records are refused.
pub fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match Option::<f64>::deserialize(deserializer)? {
        Some(version) if version > f64::from(RECORD_VERSION) => {
            Err(Error::custom(format_args!("its format is version {version}, which needs a later streamgauge")))
        }
        _ => Ok(RECORD_VERSION),
    }
}

/// No real time or count is this large, and sums of smaller ones can't overflow.
const MAX_VALUE: f64 = 1e12;

fn in_range<E: Error>(value: f64) -> Result<f64, E> {
    if (0.0..MAX_VALUE).contains(&value) {
        Ok(value)
    } else {
        Err(E::custom(format_args!("{value:?} can't be a time or a count")))
    }
}

pub fn required_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    in_range(f64::deserialize(deserializer)?)
}

pub fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    Option::deserialize(deserializer)?.map(in_range).transpose()
}

pub fn number_or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(number(deserializer)?.unwrap_or(0.0))
}

/// Data frames write a column that has nulls as floats, so 12 may come as `12.0`.
pub fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(number(deserializer)?.map(|count| count as u64))
}

pub fn count_or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Ok(count(deserializer)?.unwrap_or(0))
}

pub fn bool_or_false<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(false))
}

pub fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(deserializer)?).unwrap_or_default())
}

pub fn number_or_unknown<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    Ok(number(Value::deserialize(deserializer)?).unwrap_or(None))
}

pub fn count_or_unknown<'de, D: Deserializer<'de>, T: TryFrom<u64>>(deserializer: D) -> Result<Option<T>, D::Error> {
    let count = count(Value::deserialize(deserializer)?).unwrap_or(None);
    Ok(count.and_then(|count| count.try_into().ok()))
}

pub fn unknown_api() -> Cow<'static, str> {
    "unknown".into()
}

pub fn api<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Cow<'static, str>, D::Error> {
    Ok(or_default::<D, Option<_>>(deserializer)?.unwrap_or_else(unknown_api))
}

pub fn share_or_unknown<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    Ok(number_or_unknown(deserializer)?.filter(|&share| share <= 1.0))
}
