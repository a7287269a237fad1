//! One record as a reader must take it: from any release, and perhaps rewritten by another tool.

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};

use crate::record::{Outcome, RECORD_VERSION, Record, ServerTimings};

/// No time or count is this large, and sums of smaller ones can't overflow.
const MAX_VALUE: f64 = 1e12;
/// The end of the year 9999, after which RFC 3339 has no way to write a time.
pub(super) const LAST_MOMENT: u64 = 253_402_300_799_999_999;

/// A record whose text stays in the line that it came from.
#[derive(Debug)]
pub struct Entry<'a> {
    /// Holds only the figures that the commands use. An outcome from a later release is `Unmeasured`.
    pub record: Record,
    pub outcome: Cow<'a, str>,
    model: Option<Cow<'a, str>>,
    /// The trace id, or else the response's.
    pub id: Option<Cow<'a, str>>,
    arrival: u64,
}

impl Entry<'_> {
    pub fn model(&self) -> &str {
        self.model.as_deref().unwrap_or("unknown")
    }

    /// Microseconds since the epoch, `ms` after the request's arrival.
    pub fn moment(&self, ms: f64) -> u64 {
        self.arrival + (ms * 1e3 + 0.5) as u64
    }
}

fn micros(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

impl From<Record> for Entry<'_> {
    fn from(mut record: Record) -> Self {
        let id = record.trace_id.take().or(record.response_id.take());
        let (model, id) = (record.model.take().map(Cow::Owned), id.map(Cow::Owned));
        Self { outcome: record.outcome.name().into(), model, id, arrival: micros(record.started_at), record }
    }
}

/// serde borrows a `Cow` only where it is a field's whole type, so not inside an `Option`.
#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Counts are read as floats, since data frames write a column that has nulls as `12.0`.
#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Fields<'a> {
    pub v: Option<f64>,
    #[serde(borrow)]
    pub started_at: Text<'a>,
    #[serde(borrow)]
    pub model: Option<Text<'a>>,
    pub stream: Option<bool>,
    #[serde(borrow)]
    pub outcome: Text<'a>,
    pub ttft_ms: Option<f64>,
    pub last_output_ms: Option<f64>,
    pub e2el_ms: Option<f64>,
    pub completion_ms: Option<f64>,
    pub duration_ms: f64,
    pub itl_ms: Option<f64>,
    pub client_wait_ms: Option<f64>,
    pub tokens_per_second: Option<f64>,
    pub output_tokens: Option<f64>,
    pub usage_tokens: Option<f64>,
    pub tokenizer_tokens: Option<f64>,
    pub concurrency: Option<f64>,
    #[serde(borrow)]
    pub trace_id: Option<Text<'a>>,
    #[serde(borrow)]
    pub response_id: Option<Text<'a>>,
    pub server: Option<ServerTimings>,
}

impl<'a> Fields<'a> {
    pub(super) fn into_entry(self) -> Result<Entry<'a>, String> {
        if let Some(v) = self.v.filter(|&v| v > f64::from(RECORD_VERSION)) {
            return Err(format!("its format is version {v}, which needs a later streamgauge"));
        }
        let started_at = parse_time(&self.started_at.0)
            .ok_or("started_at is not an RFC 3339 time, such as 2026-01-31T12:00:00.000000Z")?;
        let server = self.server.unwrap_or_default();
        let times = [self.ttft_ms, self.last_output_ms, self.e2el_ms, self.completion_ms, self.itl_ms];
        let more = [Some(self.duration_ms), self.client_wait_ms, server.ttft_ms, server.itl_ms, server.e2el_ms];
        let counts =
            [self.tokens_per_second, self.output_tokens, self.usage_tokens, self.tokenizer_tokens, self.concurrency];
        let numbers = [times, more, counts];
        if let Some(value) = numbers.as_flattened().iter().flatten().find(|value| !(0.0..MAX_VALUE).contains(*value)) {
            return Err(format!("{value:?} can't be a time or a count"));
        }
        let count = |value: Option<f64>| value.map(|value| value as u64);
        let outcome = Outcome::deserialize(StrDeserializer::<value::Error>::new(&self.outcome.0));
        let record = Record {
            v: RECORD_VERSION,
            started_at,
            // No figure depends on the API, so one from a later release is as good as any.
            api: "chat".into(),
            id: None,
            instance: None,
            cause: None,
            model: None,
            stream: self.stream.unwrap_or(self.ttft_ms.is_some()),
            status: None,
            outcome: outcome.unwrap_or(Outcome::Unmeasured),
            finish_reason: None,
            headers_ms: None,
            ttft_ms: self.ttft_ms,
            first_answer_ms: None,
            last_output_ms: self.last_output_ms,
            e2el_ms: self.e2el_ms,
            completion_ms: self.completion_ms,
            duration_ms: self.duration_ms,
            itl_ms: self.itl_ms,
            longest_gap_ms: None,
            client_wait_ms: self.client_wait_ms.unwrap_or(0.0),
            tokens_per_second: self.tokens_per_second,
            output_events: None,
            input_tokens: None,
            output_tokens: count(self.output_tokens),
            hidden_tokens: None,
            token_source: None,
            usage_tokens: count(self.usage_tokens),
            tokenizer_tokens: count(self.tokenizer_tokens),
            concurrency: count(self.concurrency).unwrap_or(0),
            trace_id: None,
            response_id: None,
            server: self.server,
        };
        let id = self.trace_id.or(self.response_id).map(|id| id.0);
        Ok(Entry {
            record,
            outcome: self.outcome.0,
            model: self.model.map(|model| model.0),
            id,
            arrival: micros(started_at),
        })
    }
}

/// humantime knows only UTC, and would silently drop some offsets.
fn parse_time(text: &str) -> Option<SystemTime> {
    const DATE: usize = "2026-01-31".len();
    let sign = text.as_bytes().get(DATE..)?.iter().position(|byte| matches!(byte, b'+' | b'-'));
    let Some(sign) = sign else { return humantime::parse_rfc3339_weak(text).ok() };
    let (local, offset) = text.split_at_checked(DATE + sign)?;
    let digits = offset.get(1..)?.replace(':', "");
    let (hours, minutes) = digits.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { 0 } else { minutes.parse::<u8>().ok()? };
    let shift = Duration::from_secs(hours.parse::<u64>().ok()? * 3600 + u64::from(minutes) * 60);
    let local = humantime::parse_rfc3339_weak(local).ok()?;
    let utc = if offset.starts_with('+') { local.checked_sub(shift) } else { local.checked_add(shift) };
    utc.filter(|utc| utc.duration_since(UNIX_EPOCH).is_ok_and(|since| since.as_micros() <= u128::from(LAST_MOMENT)))
}
