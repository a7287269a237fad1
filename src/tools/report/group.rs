//! Everything that is added up for one group of requests, or for all of them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::capacity::{Capacity, CapacityVerdict};
use super::counts::{CacheUse, Goodput, Interruptions, OutcomeCounts, PrefillSums};
use super::levels::{Basis, Level, Levels};
use super::options::Analysis;
use super::reuse::{Reuse, ReuseSums};
use super::throughput::{Throughput, TokenCurve};
use crate::record::{
    Coverage, Distribution, Period, Precision, RequestClass, Scope, SloResult, Stats, Summary, rfc3339, round_ms, share,
};
use crate::tools::input::LogEntry;

/// A shorter time with no request open is ordinary idleness, and no gap in the logs.
pub const SHORTEST_BREAK_MICROS: u64 = 60_000_000;
pub const MAX_BREAKS: u64 = 64;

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
    /// Each stream's longest gap between outputs.
    pub longest_gap_ms: Stats,
    pub cache: Option<CacheUse>,
    pub reuse: Option<Reuse>,
    pub interruptions: Option<Interruptions>,
    pub system: Throughput,
    pub slo: Option<Goodput>,
    pub by_concurrency_basis: Basis,
    pub by_concurrency: Vec<Level>,
    pub capacity: Capacity,
    /// Each class but generation that had a request.
    pub workloads: BTreeMap<RequestClass, WorkloadReport>,
    /// From `first_request` to `last_response`.
    #[serde(skip)]
    pub period: Period,
}

impl GroupReport {
    /// Drops what holds only if the concurrency was one engine's, and all of this group's making.
    pub fn forget_capacity(&mut self, why: CapacityVerdict) {
        self.capacity = Capacity::unknown(why);
        self.by_concurrency.iter_mut().for_each(Level::forget_rates);
    }

    /// False for a model name that the server always refused, which has no figures to show.
    pub fn has_generated(&self) -> bool {
        self.ttft_ms.count + self.e2el_ms.count > 0 || self.system.output_tokens.is_some()
    }
}

#[derive(Debug)]
pub struct Group {
    has_pool: bool,
    period: Period,
    outcomes: OutcomeCounts,
    workloads: BTreeMap<RequestClass, WorkloadSums>,
    // The rest is of generation.
    summary: Summary,
    tokens: TokenCurve,
    goodput: Goodput,
    levels: Levels,
    longest_gap_ms: Distribution,
    prefill: PrefillSums,
    reuse: ReuseSums,
    /// When a request was open.
    busy: Coverage,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            has_pool: false,
            period: Period::default(),
            outcomes: OutcomeCounts::default(),
            workloads: BTreeMap::new(),
            summary: Summary::default(),
            tokens: TokenCurve::default(),
            goodput: Goodput::default(),
            levels: Levels::default(),
            longest_gap_ms: Distribution::new(Precision::Coarse),
            prefill: PrefillSums::default(),
            reuse: ReuseSums::default(),
            busy: Coverage::new(SHORTEST_BREAK_MICROS, MAX_BREAKS),
        }
    }
}

impl Group {
    pub fn add(&mut self, entry: &LogEntry, slo_result: Option<SloResult>) {
        let record = &entry.record;
        let class = RequestClass::of(record);
        self.has_pool |= record.scope == Some(Scope::Pool);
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
        self.longest_gap_ms.add(record.longest_gap_ms);
        self.prefill.add(record);
        self.reuse.add(record);
        self.busy.add(Period::of(record));
    }

    pub fn report(&self, analysis: &Analysis) -> GroupReport {
        let summary = &self.summary;
        let (by_concurrency_basis, by_concurrency) = self.levels.report(analysis);
        let has_requests = self.outcomes.total() > 0 || !self.workloads.is_empty();
        let time = |micros| has_requests.then(|| rfc3339::format_micros(micros));
        let mut report = GroupReport {
            requests: self.outcomes.total(),
            outcomes: self.outcomes.clone(),
            first_request: time(self.period.start),
            last_response: time(self.period.end),
            ttft_ms: summary.ttft_ms.stats(),
            itl_ms: summary.itl_ms.stats(),
            e2el_ms: summary.e2el_ms.stats(),
            user_tokens_per_second: summary.tokens_per_second.stats(),
            longest_gap_ms: self.longest_gap_ms.stats(),
            cache: self.prefill.cache(),
            reuse: self.reuse.report(),
            interruptions: self.prefill.interruptions(),
            system: Throughput::new(summary, &self.tokens, self.busy.periods().collect(), analysis),
            slo: analysis.slo.map(|_| self.goodput),
            capacity: Capacity::judge(&by_concurrency, analysis),
            by_concurrency_basis,
            by_concurrency,
            workloads: self.workloads.iter().map(|(&class, sums)| (class, sums.report(analysis))).collect(),
            period: self.period,
        };
        if self.has_pool {
            report.forget_capacity(CapacityVerdict::Pool);
            report
                .workloads
                .values_mut()
                .flat_map(|workload| &mut workload.by_concurrency)
                .for_each(Level::forget_rates);
        }
        report
    }
}

/// One class of request other than generation. It has no rate of tokens, and so no capacity.
#[derive(Clone, Debug, Serialize)]
pub struct WorkloadReport {
    pub requests: u64,
    pub outcomes: OutcomeCounts,
    pub ttft_ms: Stats,
    pub e2el_ms: Stats,
    pub requests_per_second: Option<f64>,
    pub input_tokens: Option<u64>,
    pub input_tokens_per_second: Option<f64>,
    /// `None` if no request was judged, as no prefill leg is.
    pub slo: Option<Goodput>,
    pub by_concurrency: Vec<Level>,
    /// From the start of the first of these requests to the end of the last. The rates are over this time.
    pub seconds: f64,
    /// Whether the SLO has no limit that applies, so that no request can be slow.
    #[serde(skip)]
    pub only_failures_count: bool,
}

#[derive(Debug, Default)]
struct WorkloadSums {
    summary: Summary,
    outcomes: OutcomeCounts,
    goodput: Goodput,
    levels: Levels,
}

impl WorkloadSums {
    fn add(&mut self, entry: &LogEntry, slo_result: Option<SloResult>) {
        self.summary.add(&entry.record);
        self.outcomes.add(entry);
        self.goodput.add(slo_result);
        self.levels.add(&entry.record, slo_result);
    }

    fn report(&self, analysis: &Analysis) -> WorkloadReport {
        let summary = &self.summary;
        let (_, by_concurrency) = self.levels.report(analysis);
        let seconds = summary.period.length().as_secs_f64();
        WorkloadReport {
            requests: summary.requests(),
            outcomes: self.outcomes.clone(),
            ttft_ms: summary.ttft_ms.stats(),
            e2el_ms: summary.e2el_ms.stats(),
            requests_per_second: share(summary.requests() as f64, seconds),
            input_tokens: summary.input_tokens,
            input_tokens_per_second: summary.input_tokens_per_second().map(round_ms),
            slo: (self.goodput.judged() > 0).then_some(self.goodput),
            by_concurrency,
            seconds,
            only_failures_count: analysis.slo.is_some_and(|slo| slo.e2el.is_none()),
        }
    }
}
