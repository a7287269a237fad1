//! Throughput and latency of one replica at each concurrency. Levels above 16 are pooled, four to a doubling.
//!
//! In a sweep, one replica holds each level in turn, so a level has a rate: its tokens over its own time. In other
//! traffic the levels are mixed in time, and have latencies only.
//!
//! A record says how many requests were open at its replica, so a request that took `d` among `c` used `d / c` of that
//! replica's time. A level was held if its requests used most of the time from its first to its last, and no other
//! level came in between.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Serialize;

use super::counts::Goodput;
use super::options::Analysis;
use crate::record::{Precision, Record, SloResult, Source, Stats, Summary, round_ms, share};

/// Most of the time, since a level thins out as it ends. More than all of it takes several replicas.
const HELD: RangeInclusive<f64> = 0.51..=1.001;
/// If more than this share of a level's requests failed or have no token count, its rate is not what the server can do.
const MAX_MISSING: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Each level was held in turn, as in a sweep, so its tokens are divided by its own time.
    Measured,
    /// Levels were mixed in time, so they have no rates.
    #[serde(rename = "estimated")]
    Mixed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Level {
    /// The mean, where neighbouring levels are pooled.
    pub concurrency: u64,
    pub concurrency_min: u64,
    pub concurrency_max: u64,
    pub requests: u64,
    pub failed: u64,
    /// One replica's rate of requests that did not fail.
    pub requests_per_second: Option<f64>,
    pub system_tokens_per_second: Option<f64>,
    /// Whether that figure is sound enough to judge capacity by.
    pub reliable: bool,
    pub ttft_ms: Stats,
    pub itl_ms: Stats,
    pub e2el_ms: Stats,
    pub slo: Option<Goodput>,
    /// Whether every level with enough requests was held in turn, and this is one of them.
    #[serde(skip)]
    pub is_held: bool,
    #[serde(skip)]
    pub has_tokens: bool,
}

impl Level {
    /// `8`, or `17-20` where levels are pooled.
    pub fn name(&self) -> String {
        let (min, max) = (self.concurrency_min, self.concurrency_max);
        if min == max { min.to_string() } else { format!("{min}-{max}") }
    }

    /// The rates take the open requests for one engine's whole load, and for requests like this level's own.
    pub fn forget_rates(&mut self) {
        self.requests_per_second = None;
        self.system_tokens_per_second = None;
        self.reliable = false;
    }

    pub fn is_failing(&self) -> bool {
        is_enough(self.requests, self.concurrency) && self.failed as f64 > MAX_MISSING * self.requests as f64
    }
}

/// A steady load gives at least one request for each user. With fewer, the level was reached only in passing.
pub fn is_enough(requests: u64, concurrency: u64) -> bool {
    requests >= concurrency.max(3)
}

pub fn is_sweep(levels: &[Level]) -> bool {
    levels.iter().filter(|level| level.is_held).count() >= 2
}

#[derive(Debug, Default)]
pub struct Levels {
    at_arrival: ByConcurrency,
    /// A proxy sees each level of a sweep fill up, so its first requests arrive at lower ones. Their peaks show the level.
    at_peak: ByConcurrency,
}

impl Levels {
    pub fn add(&mut self, record: &Record, slo_result: Option<SloResult>) {
        self.at_arrival.add(record, record.concurrency, slo_result);
        self.at_peak.add(record, record.peak_concurrency.unwrap_or(0), slo_result);
    }

    pub fn report(&self, analysis: &Analysis) -> (Basis, Vec<Level>) {
        let at_peak = self.at_peak.report(analysis);
        if is_sweep(&at_peak.1) { at_peak } else { self.at_arrival.report(analysis) }
    }
}

#[derive(Debug, Default)]
struct ByConcurrency(BTreeMap<u64, LevelSums>);

impl ByConcurrency {
    fn add(&mut self, record: &Record, open: u64, slo_result: Option<SloResult>) {
        // A record without a concurrency is read as having 0, and belongs to no level.
        let Some(others) = open.checked_sub(1) else { return };
        // Above 16, there are four levels for each doubling: 17 to 20, 21 to 24, and so on.
        let width = if others < 16 { 1 } else { 1 << (others.ilog2() - 2) };
        self.0.entry(others - others % width).or_insert_with(LevelSums::new).add(record, open, slo_result);
    }

    fn report(&self, analysis: &Analysis) -> (Basis, Vec<Level>) {
        let sampled: Vec<&LevelSums> = self.0.values().filter(|sums| sums.is_well_sampled()).collect();
        let had_own_time = |sums: &LevelSums| sampled.iter().filter(|other| sums.spans_middle_of(other)).count() == 1;
        // Clients that finish one by one leave falling levels behind. Only a probe is known to hold those on purpose.
        let is_rising = sampled.is_sorted_by_key(|sums| sums.summary.period.start);
        let is_on_purpose = !sampled.is_empty() && (is_rising || sampled.iter().all(|sums| sums.is_probed));
        let are_held = is_on_purpose && sampled.iter().all(|sums| sums.was_held() && had_own_time(sums));
        let levels = self.0.values().map(|sums| sums.level(are_held && sums.was_held(), analysis));
        (if are_held { Basis::Measured } else { Basis::Mixed }, levels.collect())
    }
}

#[derive(Debug)]
struct LevelSums {
    summary: Summary,
    /// The requests that failed or were their caller's fault. Neither kind shows what the server can do.
    unserved: u64,
    concurrency_sum: u128,
    concurrency_range: Option<(u64, u64)>,
    goodput: Goodput,
    replica_seconds: f64,
    is_probed: bool,
}

impl LevelSums {
    fn new() -> Self {
        Self {
            summary: Summary::new(Precision::Coarse),
            unserved: 0,
            concurrency_sum: 0,
            concurrency_range: None,
            goodput: Goodput::default(),
            replica_seconds: 0.0,
            is_probed: true,
        }
    }

    fn add(&mut self, record: &Record, open: u64, slo_result: Option<SloResult>) {
        self.summary.add(record);
        self.goodput.add(slo_result);
        self.unserved += u64::from(record.is_failure() || record.is_callers_fault());
        self.concurrency_sum += u128::from(open);
        let (min, max) = self.concurrency_range.unwrap_or((open, open));
        self.concurrency_range = Some((min.min(open), max.max(open)));
        self.replica_seconds += record.duration_ms / 1e3 / open as f64;
        self.is_probed &= record.source == Some(Source::Probe);
    }

    fn concurrency(&self) -> u64 {
        (self.concurrency_sum as f64 / self.summary.requests() as f64).round() as u64
    }

    fn seconds(&self) -> f64 {
        self.summary.period.length().as_secs_f64()
    }

    fn are_few(&self, requests: u64) -> bool {
        requests as f64 <= MAX_MISSING * self.summary.requests() as f64
    }

    fn is_well_sampled(&self) -> bool {
        is_enough(self.summary.requests(), self.concurrency()) && self.are_few(self.unserved)
    }

    fn was_held(&self) -> bool {
        HELD.contains(&(self.replica_seconds / self.seconds()))
    }

    fn spans_middle_of(&self, other: &Self) -> bool {
        let (own, other) = (self.summary.period, other.summary.period);
        (own.start..=own.end).contains(&other.start.midpoint(other.end))
    }

    fn level(&self, has_rates: bool, analysis: &Analysis) -> Level {
        let summary = &self.summary;
        let rate = summary.system_tokens_per_second().filter(|_| has_rates);
        let served = (summary.requests() - self.unserved) as f64;
        let (concurrency_min, concurrency_max) = self.concurrency_range.unwrap_or_default();
        Level {
            concurrency: self.concurrency(),
            concurrency_min,
            concurrency_max,
            requests: summary.requests(),
            failed: summary.failed,
            requests_per_second: share(served, self.seconds()).filter(|_| has_rates).map(round_ms),
            system_tokens_per_second: rate.map(round_ms),
            reliable: self.is_well_sampled() && self.are_few(summary.uncounted) && rate > Some(0.0),
            ttft_ms: summary.ttft_ms.stats(),
            itl_ms: summary.itl_ms.stats(),
            e2el_ms: summary.e2el_ms.stats(),
            slo: analysis.slo.map(|_| self.goodput),
            is_held: has_rates && is_enough(summary.requests(), self.concurrency()),
            has_tokens: summary.output_tokens.is_some(),
        }
    }
}
