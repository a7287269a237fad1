//! Throughput and latency of one replica at each concurrency. Levels above 16 are pooled, four to a doubling.
//!
//! In a sweep, one replica holds each level in turn, so a level's rate is measured: its tokens over its own time.
//!
//! In other traffic the levels are mixed, and the rate is estimated. A record says how many requests were open at its
//! replica, so a request that took `d` among `c` used `d / c` of one replica's time. Tokens over the sum of those times is
//! that replica's rate (Little's law), however many replicas wrote the logs. This assumes a steady load.
//!
//! A level is unreliable if it has fewer counted requests than its concurrency or than 3, if over a tenth of its requests
//! failed, or if the standard error of its estimate is above 10%.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Serialize;

use super::counts::Goodput;
use super::options::Analysis;
use crate::record::{Period, Precision, Record, SloResult, Stats, Summary, round_ms, share, system_tokens_per_second};

/// A level whose requests fill this much of its time was a steady load on one replica, as in a sweep.
const HELD: RangeInclusive<f64> = 0.7..=1.001;
/// The largest relative standard error of an estimate that capacity is judged by.
const MAX_ERROR: f64 = 0.1;
/// A refused request is open only briefly, so a level with more than this share of failures overstates its load.
const MAX_FAILED: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Each level was held in turn, as in a sweep, so its tokens are divided by its own time.
    Measured,
    /// Levels were mixed in time, so the rate is estimated by Little's law.
    Estimated,
}

#[derive(Clone, Debug, Serialize)]
pub struct Level {
    /// The mean, where neighbouring levels are pooled.
    pub concurrency: u64,
    pub concurrency_min: u64,
    pub concurrency_max: u64,
    pub requests: u64,
    pub failed: u64,
    /// One replica's rate of requests that did not fail. It is always estimated.
    pub requests_per_second: Option<f64>,
    pub system_tokens_per_second: Option<f64>,
    /// Whether that figure is sound enough to judge capacity by.
    pub reliable: bool,
    pub ttft_ms: Stats,
    pub itl_ms: Stats,
    pub e2el_ms: Stats,
    pub slo: Option<Goodput>,
    /// The relative standard error of the throughput.
    #[serde(skip)]
    pub error: f64,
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
        is_enough(self.requests, self.concurrency) && self.failed as f64 > MAX_FAILED * self.requests as f64
    }
}

/// A steady load gives at least one request for each user. With fewer, the level was reached only in passing.
pub fn is_enough(requests: u64, concurrency: u64) -> bool {
    requests >= concurrency.max(3)
}

#[derive(Debug, Default)]
pub struct Levels(BTreeMap<u64, LevelSums>);

impl Levels {
    pub fn add(&mut self, record: &Record, slo_result: Option<SloResult>) {
        // A record without a concurrency is read as having 0, and belongs to no level.
        let Some(others) = record.concurrency.checked_sub(1) else { return };
        // Above 16, there are four levels for each doubling: 17 to 20, 21 to 24, and so on.
        let width = if others < 16 { 1 } else { 1 << (others.ilog2() - 2) };
        self.0.entry(others - others % width).or_insert_with(LevelSums::new).add(record, slo_result);
    }

    pub fn report(&self, analysis: &Analysis) -> (Basis, Vec<Level>) {
        let sampled: Vec<&LevelSums> = self.0.values().filter(|sums| sums.is_well_sampled()).collect();
        let is_sweep = !sampled.is_empty() && sampled.iter().all(|sums| sums.was_held());
        let levels = self.0.values().map(|sums| sums.level(is_sweep && sums.was_held(), analysis));
        (if is_sweep { Basis::Measured } else { Basis::Estimated }, levels.collect())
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
    replica_seconds_of_all: f64,
    // The rest is over the requests whose tokens are known.
    counted: u64,
    period: Period,
    replica_seconds: f64,
    tokens_squared: f64,
    seconds_squared: f64,
    tokens_by_seconds: f64,
}

impl LevelSums {
    fn new() -> Self {
        Self {
            summary: Summary::new(Precision::Coarse),
            unserved: 0,
            concurrency_sum: 0,
            concurrency_range: None,
            goodput: Goodput::default(),
            replica_seconds_of_all: 0.0,
            counted: 0,
            period: Period::default(),
            replica_seconds: 0.0,
            tokens_squared: 0.0,
            seconds_squared: 0.0,
            tokens_by_seconds: 0.0,
        }
    }

    fn add(&mut self, record: &Record, slo_result: Option<SloResult>) {
        let open = record.concurrency;
        self.summary.add(record);
        self.goodput.add(slo_result);
        self.unserved += u64::from(record.is_failure() || record.is_callers_fault());
        self.concurrency_sum += u128::from(open);
        let (min, max) = self.concurrency_range.unwrap_or((open, open));
        self.concurrency_range = Some((min.min(open), max.max(open)));
        let seconds = record.duration_ms / 1e3 / open as f64;
        self.replica_seconds_of_all += seconds;

        let Some(tokens) = record.output_tokens else { return };
        let tokens = tokens as f64;
        self.counted += 1;
        self.period.include(Period::of(record));
        self.replica_seconds += seconds;
        self.tokens_squared += tokens * tokens;
        self.seconds_squared += seconds * seconds;
        self.tokens_by_seconds += tokens * seconds;
    }

    fn tokens(&self) -> u64 {
        self.summary.output_tokens.unwrap_or(0)
    }

    fn concurrency(&self) -> u64 {
        (self.concurrency_sum as f64 / self.summary.requests() as f64).round() as u64
    }

    fn is_well_sampled(&self) -> bool {
        is_enough(self.counted, self.concurrency())
            && self.unserved as f64 <= MAX_FAILED * self.summary.requests() as f64
    }

    fn was_held(&self) -> bool {
        HELD.contains(&(self.replica_seconds / self.period.length().as_secs_f64()))
    }

    /// The rate is a ratio of two sums, so this is the standard error of a ratio estimator, over the rate.
    fn relative_error(&self, rate: f64) -> f64 {
        let residuals = self.tokens_squared - 2.0 * rate * self.tokens_by_seconds + rate * rate * self.seconds_squared;
        residuals.max(0.0).sqrt() / self.tokens() as f64
    }

    fn level(&self, is_measured: bool, analysis: &Analysis) -> Level {
        let time = if is_measured {
            self.period.length()
        } else {
            Duration::try_from_secs_f64(self.replica_seconds).unwrap_or_default()
        };
        let rate = system_tokens_per_second(self.tokens(), time);
        let error = match rate {
            Some(rate) if !is_measured => self.relative_error(rate),
            _ => 0.0,
        };
        let (concurrency_min, concurrency_max) = self.concurrency_range.unwrap_or_default();
        Level {
            concurrency: self.concurrency(),
            concurrency_min,
            concurrency_max,
            requests: self.summary.requests(),
            failed: self.summary.failed,
            requests_per_second: share((self.summary.requests() - self.unserved) as f64, self.replica_seconds_of_all)
                .map(round_ms),
            system_tokens_per_second: rate.map(round_ms),
            reliable: self.is_well_sampled() && rate.is_some_and(|rate| rate > 0.0) && error <= MAX_ERROR,
            ttft_ms: self.summary.ttft_ms.stats(),
            itl_ms: self.summary.itl_ms.stats(),
            e2el_ms: self.summary.e2el_ms.stats(),
            slo: analysis.slo.map(|_| self.goodput),
            error,
        }
    }
}
