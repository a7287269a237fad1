//! What is kept of one run: exact counts, and a sample of at most 100,000 requests for the latencies.
//!
//! The sample is the requests with the lowest hashes, so it is even, and the same in whatever order they come.

use std::hash::{DefaultHasher, Hash, Hasher};

use strum::EnumCount;

use super::limit::{Quantity, Setback};
use crate::record::{Record, Slo, SloResult, Workload, share};
use crate::tools::report::counts::Goodput;

#[derive(Clone, Copy, Debug, Default)]
pub struct RunTally {
    pub requests: u64,
    setbacks: [u64; Setback::COUNT],
    /// Nothing is known of these but that each was a request, so only a whole run has any.
    pub damaged_records: u64,
    pub goodput: Goodput,
}

impl RunTally {
    pub fn add(&mut self, request: &SampledRequest) {
        self.requests += 1;
        if let Some(setback) = request.setback {
            self.setbacks[setback as usize] += 1;
        }
        self.goodput.add(request.slo_result);
    }

    pub fn answered(&self) -> u64 {
        self.requests - self.setbacks.iter().sum::<u64>()
    }

    /// Of the readable requests.
    pub fn unanswered(&self) -> u64 {
        self.setbacks.iter().sum::<u64>() - self.setbacks[Setback::Unreadable as usize]
    }

    /// An unreadable request may have met any other setback, so their shares are of the readable ones.
    pub fn share_of(&self, setback: Setback) -> Option<f64> {
        let unreadable = self.setbacks[Setback::Unreadable as usize];
        let (part, whole) = match setback {
            Setback::Unreadable => (unreadable + self.damaged_records, self.requests + self.damaged_records),
            _ => (self.setbacks[setback as usize], self.requests - unreadable),
        };
        share(part as f64, whole as f64)
    }
}

const MAX_REQUESTS: usize = 100_000;
/// Trimming goes through the whole sample, so it is put off until this many more have come.
const SLACK: usize = 25_000;

#[derive(Clone, Copy, Debug)]
pub struct SampledRequest {
    hash: u64,
    pub group: usize,
    pub arrival_micros: u64,
    pub is_generation: bool,
    is_streamed: bool,
    pub setback: Option<Setback>,
    pub slo_result: Option<SloResult>,
    pub concurrency: u64,
    pub request_bytes: Option<u64>,
    pub input_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub output_events: Option<u64>,
    ttft_ms: Option<f64>,
    itl_ms: Option<f64>,
    e2el_ms: Option<f64>,
    longest_gap_ms: Option<f64>,
    tokens_per_second: Option<f64>,
}

impl SampledRequest {
    pub fn new(record: &Record, group: usize, slo: Option<Slo>) -> Self {
        let mut hasher = DefaultHasher::new();
        (record.started_at, record.duration_ms.to_bits(), record.ttft_ms.map(f64::to_bits), &record.id)
            .hash(&mut hasher);
        Self {
            hash: hasher.finish(),
            group,
            arrival_micros: record.epoch_micros(0.0),
            is_generation: record.workload() == Workload::Generation,
            is_streamed: record.stream,
            setback: Setback::of(record),
            slo_result: slo.and_then(|slo| slo.judge(record)),
            concurrency: record.concurrency,
            request_bytes: record.request_bytes,
            input_tokens: record.input_tokens,
            cached_tokens: record.cached_tokens,
            output_tokens: record.output_tokens,
            output_events: record.output_events,
            ttft_ms: record.ttft_ms,
            itl_ms: record.itl_ms,
            e2el_ms: record.e2el_ms,
            longest_gap_ms: record.longest_gap_ms,
            tokens_per_second: record.tokens_per_second,
        }
    }

    /// Whether it has the figure, or is the kind of request that does.
    pub fn should_have(&self, quantity: Quantity) -> bool {
        let needs_a_stream = !matches!(quantity, Quantity::E2el | Quantity::Tps);
        let has_generated = self.is_generation && self.setback.is_none();
        self.value(quantity).is_some() || (has_generated && (self.is_streamed || !needs_a_stream))
    }

    pub fn value(&self, quantity: Quantity) -> Option<f64> {
        match quantity {
            Quantity::Ttft => self.ttft_ms,
            Quantity::Itl => self.itl_ms,
            Quantity::E2el => self.e2el_ms,
            Quantity::LongestGap => self.longest_gap_ms,
            Quantity::Tps => self.tokens_per_second,
        }
    }
}

/// Keeps the requests with the lowest hashes.
#[derive(Debug, Default)]
pub struct RunSample(Vec<SampledRequest>);

impl RunSample {
    pub fn add(&mut self, request: SampledRequest) {
        self.0.push(request);
        if self.0.len() == MAX_REQUESTS + SLACK {
            self.trim();
        }
    }

    pub fn sort_by_arrival(&mut self) {
        self.trim();
        self.0.sort_unstable_by_key(|request| (request.arrival_micros, request.hash));
    }

    pub fn requests(&self) -> impl Iterator<Item = &SampledRequest> {
        self.0.iter()
    }

    fn trim(&mut self) {
        if self.0.len() > MAX_REQUESTS {
            self.0.select_nth_unstable_by_key(MAX_REQUESTS, |request| request.hash);
            self.0.truncate(MAX_REQUESTS);
        }
    }
}

/// One run's part of a group.
#[derive(Debug)]
pub struct GroupSample<'a> {
    pub tally: RunTally,
    /// In order of arrival.
    pub requests: Vec<&'a SampledRequest>,
}

/// Both runs' parts of one group, or with no name, both whole runs.
#[derive(Debug)]
pub struct RunPair<'a> {
    pub group: Option<String>,
    pub old: GroupSample<'a>,
    pub new: GroupSample<'a>,
}

impl RunPair<'_> {
    /// An embedding's latency can't be pooled with a generated reply's, so it counts only where this is false.
    pub fn has_generation(&self) -> bool {
        self.old.requests.iter().chain(&self.new.requests).any(|request| request.is_generation)
    }
}

impl GroupSample<'_> {
    /// The known values, in order of arrival.
    pub fn series(&self, value: impl Fn(&SampledRequest) -> Option<f64>) -> Vec<f64> {
        self.requests.iter().filter_map(|request| value(request)).collect()
    }
}
