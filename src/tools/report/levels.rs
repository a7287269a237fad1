//! Throughput and latency of one replica at each concurrency.
//!
//! A record does not name its replica, but it says how many requests were open there. So a request
//! that took `d` among `c` used `d / c` of one replica's time, and tokens over the sum of those
//! times is that replica's rate (Little's law), however many replicas wrote the logs.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Serialize;

use super::group::{Goodput, SloCounts};
use super::throughput::Period;
use super::{Distribution, Entry, Options, Stats};
use crate::record::{Outcome, SloResult, round_ms, system_tokens_per_second};

/// A level whose requests fill this much of its time was held steadily, by one replica.
const HELD: RangeInclusive<f64> = 0.7..=1.001;
/// The largest relative standard error of an estimate that capacity is judged by.
const MAX_ERROR: f64 = 0.1;
/// Refusals are quick, so a level with more than this share of failures was never really carried.
const MAX_FAILED: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Each level was held in turn, as in a sweep, so its tokens are divided by its own time.
    Measured,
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
    pub fn is_failing(&self) -> bool {
        is_enough(self.requests, self.concurrency) && self.failed as f64 > MAX_FAILED * self.requests as f64
    }
}

/// Fewer requests than users are a moment on the way to another load, not a load.
pub fn is_enough(requests: u64, concurrency: u64) -> bool {
    requests >= concurrency.max(3)
}

#[derive(Clone, Debug, Default)]
pub struct Levels(BTreeMap<u64, Sums>);

impl Levels {
    pub fn add(&mut self, entry: &Entry<'_>, verdict: Option<SloResult>) {
        // A record without a concurrency belongs to no level.
        let Some(others) = entry.record.concurrency.checked_sub(1) else { return };
        // Above 16, four levels for each doubling: 17 to 20, 21 to 24, and so on.
        let pooled_bits = if others < 16 { 0 } else { others.ilog2() - 2 };
        self.0.entry(others >> pooled_bits << pooled_bits).or_default().add(entry, verdict);
    }

    pub fn summary(&self, options: &Options) -> (Basis, Vec<Level>) {
        let mut sampled = self.0.values().filter(|sums| sums.is_sampled()).peekable();
        let is_sweep = sampled.peek().is_some() && sampled.all(Sums::was_held);
        let levels = self.0.values().map(|sums| sums.level(is_sweep && sums.was_held(), options));
        (if is_sweep { Basis::Measured } else { Basis::Estimated }, levels.collect())
    }
}

#[derive(Clone, Debug, Default)]
struct Sums {
    requests: u64,
    failed: u64,
    concurrency_sum: u128,
    concurrency_range: Option<(u64, u64)>,
    latencies: [Distribution<1000, 2>; 3],
    slo: SloCounts,
    // The rest is over the requests whose tokens are known.
    counted: u64,
    period: Period,
    tokens: u64,
    replica_seconds: f64,
    tokens_squared: f64,
    seconds_squared: f64,
    tokens_by_seconds: f64,
}

impl Sums {
    fn add(&mut self, entry: &Entry<'_>, verdict: Option<SloResult>) {
        let record = &entry.record;
        let open = record.concurrency;
        self.requests += 1;
        let is_neutral = matches!(record.outcome, Outcome::Cancelled | Outcome::Unmeasured);
        self.failed += u64::from(!record.outcome.is_success() && !is_neutral);
        self.concurrency_sum += u128::from(open);
        let (min, max) = self.concurrency_range.unwrap_or((open, open));
        self.concurrency_range = Some((min.min(open), max.max(open)));
        for (distribution, ms) in self.latencies.iter_mut().zip([record.ttft_ms, record.itl_ms, record.e2el_ms]) {
            distribution.add(ms);
        }
        self.slo.add(verdict);

        let Some(tokens) = record.output_tokens else { return };
        let seconds = record.duration_ms / 1e3 / open as f64;
        self.counted += 1;
        self.period.include(entry);
        self.tokens = self.tokens.saturating_add(tokens);
        self.replica_seconds += seconds;
        self.tokens_squared += tokens as f64 * tokens as f64;
        self.seconds_squared += seconds * seconds;
        self.tokens_by_seconds += tokens as f64 * seconds;
    }

    fn concurrency(&self) -> u64 {
        (self.concurrency_sum as f64 / self.requests as f64).round() as u64
    }

    fn is_sampled(&self) -> bool {
        is_enough(self.counted, self.concurrency()) && self.failed as f64 <= MAX_FAILED * self.requests as f64
    }

    fn was_held(&self) -> bool {
        HELD.contains(&(self.replica_seconds / self.period.length().as_secs_f64()))
    }

    /// The usual error of a ratio of two sums.
    fn relative_error(&self, rate: f64) -> f64 {
        let residuals = self.tokens_squared - 2.0 * rate * self.tokens_by_seconds + rate * rate * self.seconds_squared;
        residuals.max(0.0).sqrt() / self.tokens as f64
    }

    fn level(&self, measured: bool, options: &Options) -> Level {
        let estimate = || Duration::try_from_secs_f64(self.replica_seconds).unwrap_or_default();
        let rate = system_tokens_per_second(self.tokens, if measured { self.period.length() } else { estimate() });
        let error = rate.filter(|_| !measured).map_or(0.0, |rate| self.relative_error(rate));
        let (concurrency_min, concurrency_max) = self.concurrency_range.unwrap_or_default();
        let [ttft_ms, itl_ms, e2el_ms] = self.latencies.each_ref().map(Distribution::stats);
        Level {
            concurrency: self.concurrency(),
            concurrency_min,
            concurrency_max,
            requests: self.requests,
            failed: self.failed,
            system_tokens_per_second: rate.map(round_ms),
            reliable: self.is_sampled() && rate.is_some_and(|rate| rate > 0.0) && error <= MAX_ERROR,
            ttft_ms,
            itl_ms,
            e2el_ms,
            slo: options.slo.map(|_| self.slo.goodput()),
            error,
        }
    }
}
