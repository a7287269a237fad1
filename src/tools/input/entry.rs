//! Finds the records in one line of a log.
//!
//! A record may stand alone, follow a prefix as from `kubectl logs`, or be a JSON string inside another object, as
//! Docker, journald and Loki keep it.

use std::borrow::Cow;

use serde::Deserialize;

use crate::record::{Outcome, Record, Scope};
use crate::support::text::terminal_safe;

/// Why text that looks like a record is not one.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("the record is cut short")]
    CutShort,
    #[error("the record is spread over several lines")]
    SeveralLines,
    #[error("it is longer than 1 MiB")]
    LineTooLong,
    #[error("{:.200}", explain(.0))]
    Invalid(serde_json::Error),
}

impl From<serde_json::Error> for RecordError {
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() { Self::CutShort } else { Self::Invalid(error) }
    }
}

fn explain(error: &serde_json::Error) -> String {
    // serde's position counts from the record's brace, so its "line 1" would mislead.
    let message = error.to_string();
    let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
    terminal_safe(&what.replace("expected f64", "expected a number"))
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
    fn parse(text: &str) -> Result<(Self, usize), RecordError> {
        let mut records = serde_json::Deserializer::from_str(text).into_iter::<Record>();
        let mut entry = Self::from(records.next().ok_or(RecordError::CutShort)??);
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
    fn from(mut record: Record) -> Self {
        // Before a pool, nobody can tell who shared an engine, whatever the record's writer thought.
        if record.scope == Some(Scope::Pool) {
            record.interrupted_ms = None;
            record.interrupted_by = None;
            record.interrupted_others_ms = None;
        }
        Self { outcome_name: record.outcome.name().into(), record }
    }
}

/// Bounds the work on a line that is full of braces.
const MAX_FALSE_STARTS: usize = 8;
/// A shipper may wrap what Docker has wrapped, and a log store that again.
const MAX_WRAPPERS: usize = 3;
/// How the proxy begins a record.
const RECORD_START: &str = "{\"v\"";
/// The end of a key that every record has, as it looks inside a JSON string.
const QUOTED_KEY: &str = "started_at\\";

#[derive(Debug, Default)]
pub struct LineContent {
    pub records: u64,
    pub first_damage: Option<RecordError>,
}

pub fn find_records(line: &str, each: &mut dyn FnMut(&LogEntry)) -> LineContent {
    bare_or_wrapped(line, MAX_WRAPPERS, each)
}

fn bare_or_wrapped(text: &str, wrappers: usize, each: &mut dyn FnMut(&LogEntry)) -> LineContent {
    let content = bare(text, each);
    // Clients choose some of a record's strings, so even a damaged record is never searched for others.
    let is_wrapper = content.records == 0 && !text.contains(RECORD_START) && text.contains(QUOTED_KEY);
    if is_wrapper && wrappers > 0 { wrapped(text, wrappers - 1, each) } else { content }
}

/// Tries each brace as the start of a record. A record may follow a prefix, such as the one that `kubectl logs`
/// or `logcli` adds, or the half line that a killed writer left.
fn bare(mut rest: &str, each: &mut dyn FnMut(&LogEntry)) -> LineContent {
    let mut content = LineContent::default();
    let mut false_starts = 0;
    // A brace that fails to parse may be a damaged record, or a part of a prefix. If a record follows, it was a prefix.
    let mut possible_damage = None;
    while false_starts < MAX_FALSE_STARTS
        && let Some(brace) = rest.find('{')
    {
        rest = &rest[brace..];
        match LogEntry::parse(rest) {
            Ok((entry, length)) => {
                content.records += 1;
                each(&entry);
                possible_damage = None;
                rest = &rest[length..];
            }
            Err(damage) => {
                if rest.starts_with(RECORD_START) {
                    content.first_damage.get_or_insert(damage);
                } else if rest.contains("started_at") {
                    possible_damage.get_or_insert(damage);
                }
                false_starts += 1;
                rest = &rest[1..];
            }
        }
    }
    content.first_damage = content.first_damage.or(possible_damage);
    content
}

/// Looks in each JSON string. Docker, journald and Loki all keep a line in one, each under a key of its own.
fn wrapped(mut rest: &str, wrappers: usize, each: &mut dyn FnMut(&LogEntry)) -> LineContent {
    let mut content = LineContent::default();
    while let Some(quote) = rest.find('"') {
        rest = &rest[quote..];
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        match strings.next() {
            Some(Ok(text)) => {
                let inner = bare_or_wrapped(&text, wrappers, each);
                content.records += inner.records;
                content.first_damage = content.first_damage.or(inner.first_damage);
                rest = &rest[strings.byte_offset()..];
            }
            Some(Err(error)) => {
                content.first_damage.get_or_insert(error.into());
                break;
            }
            None => break,
        }
    }
    content
}
