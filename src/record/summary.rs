//! What a set of records adds up to. The live page and `report` both show this, so their rules can't differ.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::distribution::{Distribution, Precision};
use super::outcome::Outcome;
use super::rfc3339;
use super::schema::Record;

/// From the first request to the last response, in microseconds since the epoch.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub start: u64,
    pub end: u64,
}

/// The period of no requests. It has no length, and the first request replaces both of its ends.
impl Default for Period {
    fn default() -> Self {
        Self { start: u64::MAX, end: 0 }
    }
}

impl Period {
    pub fn of(record: &Record) -> Self {
        Self::between(record, 0.0, record.duration_ms)
    }

    /// A part of one request, by the milliseconds since its arrival.
    pub fn between(record: &Record, from_ms: f64, to_ms: f64) -> Self {
        Self { start: record.epoch_micros(from_ms), end: record.epoch_micros(to_ms.max(from_ms)) }
    }

    pub fn include(&mut self, other: Self) {
        self.start = self.start.min(other.start);
        self.end = self.end.max(other.end);
    }

    pub fn length(self) -> Duration {
        Duration::from_micros(self.micros())
    }

    pub fn micros(self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut period = serializer.serialize_struct("Period", 2)?;
        period.serialize_field("from", &rfc3339::format_micros(self.start))?;
        period.serialize_field("to", &rfc3339::format_micros(self.end))?;
        period.end()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub outcomes: BTreeMap<Outcome, u64>,
    pub failed: u64,
    pub ttft_ms: Distribution,
    pub itl_ms: Distribution,
    pub e2el_ms: Distribution,
    /// One user's rate.
    pub tokens_per_second: Distribution,
    /// `None` until a request has a known count, like `output_tokens`.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// Requests that had output but no token count. `output_tokens` is too low by their tokens.
    pub uncounted: u64,
    pub period: Period,
}

impl Summary {
    pub fn new(precision: Precision) -> Self {
        Self {
            ttft_ms: Distribution::new(precision),
            itl_ms: Distribution::new(precision),
            e2el_ms: Distribution::new(precision),
            tokens_per_second: Distribution::new(precision),
            ..Self::default()
        }
    }

    pub fn add(&mut self, record: &Record) {
        *self.outcomes.entry(record.outcome).or_default() += 1;
        self.failed += u64::from(record.is_failure());
        self.ttft_ms.add(record.ttft_ms);
        self.itl_ms.add(record.itl_ms);
        self.e2el_ms.add(record.e2el_ms);
        self.tokens_per_second.add(record.tokens_per_second);
        add_tokens(&mut self.input_tokens, record.input_tokens);
        add_tokens(&mut self.output_tokens, record.output_tokens);
        let had_output = record.outcome == Outcome::Completed || record.ttft_ms.is_some();
        if had_output && record.output_tokens.is_none() {
            self.uncounted += 1;
        }
        self.period.include(Period::of(record));
    }

    pub fn merge(&mut self, other: &Self) {
        for (&outcome, count) in &other.outcomes {
            *self.outcomes.entry(outcome).or_default() += count;
        }
        self.failed += other.failed;
        self.ttft_ms.merge(&other.ttft_ms);
        self.itl_ms.merge(&other.itl_ms);
        self.e2el_ms.merge(&other.e2el_ms);
        self.tokens_per_second.merge(&other.tokens_per_second);
        add_tokens(&mut self.input_tokens, other.input_tokens);
        add_tokens(&mut self.output_tokens, other.output_tokens);
        self.uncounted += other.uncounted;
        self.period.include(other.period);
    }

    pub fn requests(&self) -> u64 {
        self.outcomes.values().sum()
    }

    pub fn system_tokens_per_second(&self) -> Option<f64> {
        system_tokens_per_second(self.output_tokens?, self.period.length())
    }

    pub fn input_tokens_per_second(&self) -> Option<f64> {
        system_tokens_per_second(self.input_tokens?, self.period.length())
    }
}

fn add_tokens(total: &mut Option<u64>, tokens: Option<u64>) {
    if let Some(tokens) = tokens {
        *total = Some(total.unwrap_or(0).saturating_add(tokens));
    }
}

/// One user's rate: all of a reply's tokens over the whole wait, the first token's included.
pub fn tokens_per_second(tokens: u64, e2el: Duration) -> Option<f64> {
    (!e2el.is_zero()).then(|| tokens as f64 / e2el.as_secs_f64())
}

/// The system's rate: all users' tokens over the time from the first request to the last response.
pub fn system_tokens_per_second(tokens: u64, first_request_to_last_response: Duration) -> Option<f64> {
    tokens_per_second(tokens, first_request_to_last_response)
}

/// `part / whole`, to six decimals. Like a rate, it is unknown where it would divide by zero.
pub fn share(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| (part / whole * 1e6).round() / 1e6)
}
