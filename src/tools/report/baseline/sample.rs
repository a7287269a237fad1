//! What is kept of one run: exact counts, and a sample of at most 100,000 requests for the latencies.
//!
//! The sample is the requests with the lowest hashes, so it is even, and the same in whatever order they come.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::limit::Quantity;
use crate::record::{Outcome, Record, Slo, SloResult, Workload, share};
use crate::tools::report::counts::Goodput;

/// The outcomes, as coarsely as two runs are compared by them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutcomeClass {
    Succeeded,
    /// Unlike `Record::is_failure`, this counts every 4xx, since a new version may refuse what the old one took.
    Failed,
    Cancelled,
}

impl OutcomeClass {
    pub fn of(record: &Record) -> Option<Self> {
        match record.outcome {
            Outcome::Unmeasured => None,
            Outcome::Cancelled => Some(Self::Cancelled),
            outcome if outcome.is_success() => Some(Self::Succeeded),
            _ => Some(Self::Failed),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RunTally {
    pub requests: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub goodput: Goodput,
}

impl RunTally {
    /// A prefill leg is left out, since its caller is counted where the reply is decoded.
    pub fn add(&mut self, record: &Record, slo: Option<Slo>) {
        if record.prefill_only {
            return;
        }
        self.requests += 1;
        match OutcomeClass::of(record) {
            Some(OutcomeClass::Succeeded) => self.succeeded += 1,
            Some(OutcomeClass::Failed) => self.failed += 1,
            Some(OutcomeClass::Cancelled) => self.cancelled += 1,
            None => {}
        }
        self.goodput.add(slo_result(record, slo));
    }

    pub fn measured(&self) -> u64 {
        self.succeeded + self.failed + self.cancelled
    }

    pub fn share_of(&self, requests: u64) -> Option<f64> {
        share(requests as f64, self.measured() as f64)
    }
}

pub fn slo_result(record: &Record, slo: Option<Slo>) -> Option<SloResult> {
    slo?.judge(record)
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
    pub outcome: Option<OutcomeClass>,
    pub slo_result: Option<SloResult>,
    pub concurrency: u64,
    pub request_bytes: Option<u64>,
    pub input_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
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
            outcome: OutcomeClass::of(record),
            slo_result: slo_result(record, slo),
            concurrency: record.concurrency,
            request_bytes: record.request_bytes,
            input_tokens: record.input_tokens,
            cached_tokens: record.cached_tokens,
            output_tokens: record.output_tokens,
            ttft_ms: record.ttft_ms,
            itl_ms: record.itl_ms,
            e2el_ms: record.e2el_ms,
            longest_gap_ms: record.longest_gap_ms,
            tokens_per_second: record.tokens_per_second,
        }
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

    pub fn in_order_of_arrival(mut self) -> Vec<SampledRequest> {
        self.trim();
        self.0.sort_unstable_by_key(|request| (request.arrival_micros, request.hash));
        self.0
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

impl GroupSample<'_> {
    /// The known values, in order of arrival.
    pub fn series(&self, value: impl Fn(&SampledRequest) -> Option<f64>) -> Vec<f64> {
        self.requests.iter().filter_map(|request| value(request)).collect()
    }
}
