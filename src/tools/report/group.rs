//! Everything that is added up for one model, or for all of them.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;

use super::capacity::Capacity;
use super::goodput::Goodput;
use super::levels::{Basis, Level, Levels};
use super::options::Analysis;
use super::outcomes::OutcomeCounts;
use super::throughput::Throughput;
use super::token_curve::TokenCurve;
use super::workload::{WorkloadReport, WorkloadSums};
use crate::record::{Period, RequestClass, SloResult, Stats, Summary, rfc3339};
use crate::tools::input::LogEntry;

/// `requests` and `outcomes` are of all callers, and the other figures of generation.
#[derive(Clone, Debug, Serialize)]
pub struct GroupReport {
    pub requests: u64,
    pub outcomes: OutcomeCounts,
    pub first_request: Option<String>,
    pub last_response: Option<String>,
    pub ttft_ms: Stats,
    pub itl_ms: Stats,
    pub e2el_ms: Stats,
    pub user_tokens_per_second: Stats,
    pub system: Throughput,
    pub slo: Option<Goodput>,
    pub by_concurrency_basis: Basis,
    pub by_concurrency: Vec<Level>,
    pub capacity: Capacity,
    /// Each class but generation that had a request.
    pub workloads: BTreeMap<RequestClass, WorkloadReport>,
    /// From `first_request` to `last_response`.
    #[serde(skip)]
    pub length: Duration,
}

#[derive(Debug, Default)]
pub struct Group {
    period: Period,
    outcomes: OutcomeCounts,
    workloads: BTreeMap<RequestClass, WorkloadSums>,
    // The rest is of generation.
    summary: Summary,
    tokens: TokenCurve,
    goodput: Goodput,
    levels: Levels,
}

impl Group {
    pub fn add(&mut self, entry: &LogEntry, slo_result: Option<SloResult>) {
        let record = &entry.record;
        let class = RequestClass::of(record);
        self.period.include(Period::of(record));
        if class.is_from_a_caller() {
            self.outcomes.add(entry);
        }
        if class != RequestClass::Generation {
            self.workloads.entry(class).or_default().add(entry, slo_result);
            return;
        }
        self.summary.add(record);
        self.tokens.add(record);
        self.goodput.add(slo_result);
        self.levels.add(record, slo_result);
    }

    pub fn report(&self, analysis: &Analysis) -> GroupReport {
        let summary = &self.summary;
        let (by_concurrency_basis, by_concurrency) = self.levels.report(analysis);
        let has_requests = self.outcomes.total() > 0 || !self.workloads.is_empty();
        let time = |micros| has_requests.then(|| rfc3339::format(UNIX_EPOCH + Duration::from_micros(micros)));
        GroupReport {
            requests: self.outcomes.total(),
            outcomes: self.outcomes.clone(),
            first_request: time(self.period.start),
            last_response: time(self.period.end),
            ttft_ms: summary.ttft_ms.stats(),
            itl_ms: summary.itl_ms.stats(),
            e2el_ms: summary.e2el_ms.stats(),
            user_tokens_per_second: summary.tokens_per_second.stats(),
            system: Throughput::new(summary, &self.tokens, analysis),
            slo: analysis.slo.map(|_| self.goodput),
            capacity: Capacity::judge(&by_concurrency, analysis),
            by_concurrency_basis,
            by_concurrency,
            workloads: self.workloads.iter().map(|(&class, sums)| (class, sums.report(analysis))).collect(),
            length: self.period.length(),
        }
    }
}
