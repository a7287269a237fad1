//! One record, as it was found in a log.

use std::borrow::Cow;

use serde::Deserialize;

use crate::record::{Outcome, Record};
use crate::support::text::plain;

/// Why text that looks like a record is not one.
#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("the record is cut short")]
    CutShort,
    #[error("it is longer than 1 MiB")]
    LineTooLong,
    #[error("{:.200}", explain(.0))]
    Invalid(serde_json::Error),
}

impl From<serde_json::Error> for Damage {
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() { Self::CutShort } else { Self::Invalid(error) }
    }
}

fn explain(error: &serde_json::Error) -> String {
    // serde's position counts from the record's brace, so its "line 1" would mislead.
    let message = error.to_string();
    let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
    plain(&what.replace("expected f64", "expected a number"))
}

#[derive(Debug)]
pub struct LogEntry {
    pub record: Record,
    /// An outcome from a later release is `Unmeasured` in the record, and has its own name here.
    pub outcome_name: Cow<'static, str>,
}

/// What a `Record` can't hold: the name of an unknown outcome, and that `stream` was missing.
#[derive(Deserialize)]
struct AsWritten {
    outcome: String,
    stream: Option<bool>,
}

impl LogEntry {
    /// The record at the start of `text`, and its length in bytes.
    pub(super) fn parse(text: &str) -> Result<(Self, usize), Damage> {
        let mut records = serde_json::Deserializer::from_str(text).into_iter::<Record>();
        let mut entry = Self::from(records.next().ok_or(Damage::CutShort)??);
        let length = records.byte_offset();

        let record = &mut entry.record;
        let has_ttft = record.ttft_ms.is_some();
        if record.outcome == Outcome::Unmeasured || (has_ttft && !record.stream) {
            let written: AsWritten = serde_json::from_str(&text[..length])?;
            // Only a stream has a TTFT.
            record.stream = written.stream.unwrap_or(has_ttft);
            entry.outcome_name = written.outcome.into();
        }
        Ok((entry, length))
    }
}

impl From<Record> for LogEntry {
    fn from(record: Record) -> Self {
        Self { outcome_name: record.outcome.name().into(), record }
    }
}
