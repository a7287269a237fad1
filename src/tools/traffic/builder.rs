//! Picks the requests to repeat out of records that come in any order.
//!
//! Only generation is repeated, and not what failed before any output. A request with several prompts or choices becomes
//! one request for each, and a reply that broke off is as long as it got.
//!
//! A prompt without a token count is estimated from its bytes, and a reply from its events. Failing that, each gets the
//! log's median, or 128 tokens.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use strum::Display;

use super::shape::{Caller, RequestShape, Traffic, share_prefixes};
use crate::record::{Outcome, Record, RequestClass, percentile};
use crate::support::text::counted;
use crate::tools::report::TimeRange;

/// A count beyond these is a mistake in the log, and acting on it would use up the memory.
const MAX_TOKENS: u64 = 10_000_000;
const MAX_REQUEST_BYTES: u64 = 4 * MAX_TOKENS;
const MAX_SEQUENCES: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
enum LeftOut {
    #[strum(to_string = "outside --since and --until")]
    OutOfRange,
    #[strum(to_string = "of pooling or audio")]
    OtherWorkload,
    #[strum(to_string = "of a router's prefill legs")]
    PrefillLeg,
    #[strum(to_string = "that failed before any output")]
    Failed,
    #[strum(to_string = "of an impossible size")]
    TooLarge,
}

#[derive(Debug, thiserror::Error)]
#[error("the logs have no generation request to repeat; left out {0}")]
pub struct NoRequests(String);

/// One sequence that a record asked for.
struct LoggedSequence {
    started_at: SystemTime,
    known: KnownLengths,
    cached_tokens: Option<u32>,
    stream: bool,
    caller: Arc<Caller>,
}

#[derive(Default)]
pub(super) struct TrafficBuilder {
    range: TimeRange,
    sequences: Vec<LoggedSequence>,
    callers: HashSet<Arc<Caller>>,
    instances: BTreeSet<String>,
    left_out: BTreeMap<LeftOut, u64>,
    split_records: u64,
}

impl TrafficBuilder {
    pub fn new(range: TimeRange) -> Self {
        Self { range, ..Self::default() }
    }

    pub fn add(&mut self, record: &Record) {
        if let Some(reason) = self.reason_to_leave_out(record) {
            *self.left_out.entry(reason).or_default() += 1;
            return;
        }
        self.instances.extend(record.instance.clone());
        let caller = self.caller(record);

        // A record's counts are sums over its prompts and choices, which the engine runs side by side.
        let prompts = record.prompts.unwrap_or(1).max(1);
        let sequences = record.sequences.unwrap_or(1).max(1);
        let each = |total: Option<u64>, parts: u64| u32::try_from(total?.div_ceil(parts)).ok();
        let known = KnownLengths {
            input_tokens: each(record.input_tokens, prompts).filter(|&tokens| tokens > 0),
            request_bytes: each(record.request_bytes, prompts).filter(|&bytes| bytes > 0),
            output_tokens: each(record.output_tokens, sequences),
            output_events: each(record.output_events, sequences),
            ended_early: !matches!(record.outcome, Outcome::Completed | Outcome::Unmeasured),
        };
        self.split_records += u64::from(sequences > 1);
        for index in 0..sequences {
            // The choices of one prompt share its prefill.
            let cached_tokens = if index < prompts { each(record.cached_tokens, prompts) } else { known.input_tokens };
            let Record { started_at, stream, .. } = *record;
            self.sequences.push(LoggedSequence { started_at, known, cached_tokens, stream, caller: caller.clone() });
        }
    }

    fn reason_to_leave_out(&self, record: &Record) -> Option<LeftOut> {
        let has_output = record.ttft_ms.is_some() || record.output_tokens > Some(0);
        let has_failed = matches!(
            record.outcome,
            Outcome::HttpError | Outcome::UpstreamError | Outcome::StreamError | Outcome::Malformed
        );
        let is_too_large = record.input_tokens.max(record.output_tokens).max(record.output_events) > Some(MAX_TOKENS)
            || (record.input_tokens.is_none() && record.request_bytes > Some(MAX_REQUEST_BYTES))
            || record.sequences > Some(MAX_SEQUENCES);
        match RequestClass::of(record) {
            _ if !self.range.contains(record.started_at) => Some(LeftOut::OutOfRange),
            RequestClass::Generation if has_failed && !has_output => Some(LeftOut::Failed),
            RequestClass::Generation if is_too_large => Some(LeftOut::TooLarge),
            RequestClass::Generation => None,
            RequestClass::PrefillLeg => Some(LeftOut::PrefillLeg),
            _ => Some(LeftOut::OtherWorkload),
        }
    }

    fn caller(&mut self, record: &Record) -> Arc<Caller> {
        let caller = Arc::new(Caller { model: record.model.clone(), labels: record.labels.clone() });
        if let Some(known) = self.callers.get(&caller) {
            return known.clone();
        }
        self.callers.insert(caller.clone());
        caller
    }

    pub fn finish(mut self) -> Result<Traffic, NoRequests> {
        self.sequences.sort_by_key(|sequence| sequence.started_at);
        let start = self.sequences.first().ok_or_else(|| NoRequests(self.list_left_out()))?.started_at;
        let notes = self.notes();
        let estimator = LengthEstimator::new(self.sequences.iter().map(|sequence| sequence.known));
        let shape = |sequence: LoggedSequence| {
            let input_tokens = estimator.input_tokens(sequence.known).min(MAX_TOKENS as u32);
            RequestShape {
                arrival: sequence.started_at.duration_since(start).unwrap_or_default(),
                input_tokens,
                output_tokens: estimator.output_tokens(sequence.known),
                cached_tokens: sequence.cached_tokens.map(|tokens| tokens.min(input_tokens)),
                prefix: None,
                stream: sequence.stream,
                caller: sequence.caller,
            }
        };
        let mut requests: Vec<RequestShape> = self.sequences.into_iter().map(shape).collect();
        share_prefixes(&mut requests);
        Ok(Traffic { requests, notes })
    }

    fn list_left_out(&self) -> String {
        let counts: Vec<String> = self.left_out.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        counts.join(", ")
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.left_out.is_empty() {
            notes.push(format!("Left out {}.", self.list_left_out()));
        }
        if self.instances.len() > 1 {
            notes.push(format!("This is the load of {} replicas together.", self.instances.len()));
        }
        if self.split_records > 0 {
            let records = counted(self.split_records, "record");
            notes.push(format!("Split {records} with several prompts or choices into a request for each."));
        }
        let lacking = |lacks: fn(&KnownLengths) -> bool| {
            self.sequences.iter().filter(|sequence| lacks(&sequence.known)).count() as u64
        };
        let prompts = lacking(|known| known.input_tokens.is_none());
        let replies = lacking(|known| known.output_tokens.is_none());
        if prompts + replies > 0 {
            notes.push(format!(
                "Estimated the length of {} and {}.",
                counted(prompts, "prompt"),
                counted(replies, "answer")
            ));
        }
        if self.sequences.iter().all(|sequence| sequence.cached_tokens.is_none()) {
            notes.push("No record has cached_tokens, so no prompts start alike and a cache will get no hits.".into());
        }
        notes
    }
}

/// The length of a prompt or a reply when no record has one.
const DEFAULT_TOKENS: u32 = 128;
/// The usual figure for English.
const DEFAULT_TOKENS_PER_BYTE: f64 = 0.25;

/// What a record says of one request's size.
#[derive(Clone, Copy)]
struct KnownLengths {
    input_tokens: Option<u32>,
    request_bytes: Option<u32>,
    output_tokens: Option<u32>,
    output_events: Option<u32>,
    ended_early: bool,
}

/// Stands in for the lengths that records lack, with what the other records show.
struct LengthEstimator {
    median_input: u32,
    longest_input: u32,
    tokens_per_byte: f64,
    median_output: u32,
}

impl LengthEstimator {
    fn new(all: impl Iterator<Item = KnownLengths> + Clone) -> Self {
        let inputs = all.clone().filter_map(|known| known.input_tokens);
        let ratios =
            all.clone().filter_map(|known| Some(f64::from(known.input_tokens?) / f64::from(known.request_bytes?)));
        let outputs = all.filter(|known| !known.ended_early).filter_map(|known| known.output_tokens);
        Self {
            median_input: median(inputs.clone().map(f64::from)).map_or(DEFAULT_TOKENS, |tokens| tokens as u32),
            longest_input: inputs.max().unwrap_or(u32::MAX),
            tokens_per_byte: median(ratios).unwrap_or(DEFAULT_TOKENS_PER_BYTE),
            median_output: median(outputs.map(f64::from)).map_or(DEFAULT_TOKENS, |tokens| tokens as u32),
        }
    }

    fn input_tokens(&self, known: KnownLengths) -> u32 {
        let tokens = match (known.input_tokens, known.request_bytes) {
            (Some(tokens), _) => tokens,
            // An image has far more bytes than tokens, so the estimate stops at the longest known prompt.
            (None, Some(bytes)) => ((f64::from(bytes) * self.tokens_per_byte).round() as u32).min(self.longest_input),
            (None, None) => self.median_input,
        };
        tokens.max(1)
    }

    /// A reply that ended early loaded the server only as far as it got.
    fn output_tokens(&self, known: KnownLengths) -> u32 {
        let otherwise = if known.ended_early { 1 } else { self.median_output };
        known.output_tokens.or(known.output_events).unwrap_or(otherwise).max(1)
    }
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    percentile(values, 50)
}
