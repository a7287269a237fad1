//! The window's figures, in the shape that `/page.json` has.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::record::{Distribution, Outcome, RequestClass, Summary, to_ms};

/// `None` is unknown, never zero. `requests` and `outcomes` are of all callers, and the other figures of generation.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Overview {
    pub requests: u64,
    pub outcomes: BTreeMap<Outcome, u64>,
    pub ttft_ms: Option<Percentiles>,
    pub itl_ms: Option<Percentiles>,
    pub e2el_ms: Option<Percentiles>,
    /// One user's rate.
    pub tokens_per_second: Option<Percentiles>,
    /// All known output tokens over the time from the first request to the latest output, open streams included. Of a
    /// request that began before the window, only the part within it counts.
    pub system_tokens_per_second: Option<f64>,
    /// The two terms of that rate.
    pub output_tokens: Option<u64>,
    pub period_ms: f64,
    /// Requests that had output but no token count, so that the system's rate misses their tokens.
    pub uncounted: u64,
    /// Those of them that completed. The others broke off before a server would give its count.
    pub completed_uncounted: u64,
    /// The steps in which a request finished, oldest first.
    pub history: Vec<Point>,
    /// Each class but generation that had a request.
    pub workloads: BTreeMap<RequestClass, WorkloadOverview>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorkloadOverview {
    pub requests: u64,
    pub failed: u64,
    pub outcomes: BTreeMap<Outcome, u64>,
    pub ttft_ms: Option<Percentiles>,
    pub e2el_ms: Option<Percentiles>,
    pub input_tokens_per_second: Option<f64>,
}

/// One step of the window.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Point {
    /// 0 is the step that is still filling.
    pub steps_ago: u64,
    pub requests: u64,
    pub output_tokens: Option<u64>,
    pub ttft_ms: Option<Percentiles>,
    pub itl_ms: Option<Percentiles>,
    pub e2el_ms: Option<Percentiles>,
    pub tokens_per_second: Option<Percentiles>,
}

/// Nearest ranks, rounded to three significant digits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Percentiles {
    pub count: u64,
    /// The slow tail of a rate is its low end.
    pub p1: f64,
    pub p5: f64,
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
}

impl Overview {
    pub(super) fn new(
        mut totals: BTreeMap<RequestClass, Summary>,
        history: Vec<Point>,
        completed_uncounted: u64,
    ) -> Self {
        let mut outcomes = BTreeMap::new();
        for (_, total) in totals.iter().filter(|(class, _)| class.is_from_a_caller()) {
            for (&outcome, count) in &total.outcomes {
                *outcomes.entry(outcome).or_default() += count;
            }
        }
        let total = totals.remove(&RequestClass::Generation).unwrap_or_default();
        Self {
            requests: outcomes.values().sum(),
            ttft_ms: Percentiles::of(&total.ttft_ms),
            itl_ms: Percentiles::of(&total.itl_ms),
            e2el_ms: Percentiles::of(&total.e2el_ms),
            tokens_per_second: Percentiles::of(&total.tokens_per_second),
            system_tokens_per_second: total.system_tokens_per_second(),
            output_tokens: total.output_tokens,
            period_ms: to_ms(total.period.length()),
            uncounted: total.uncounted,
            completed_uncounted,
            outcomes,
            history,
            workloads: totals.into_iter().map(|(class, total)| (class, WorkloadOverview::new(total))).collect(),
        }
    }
}

impl WorkloadOverview {
    fn new(total: Summary) -> Self {
        Self {
            requests: total.requests(),
            failed: total.failed,
            ttft_ms: Percentiles::of(&total.ttft_ms),
            e2el_ms: Percentiles::of(&total.e2el_ms),
            input_tokens_per_second: total.input_tokens_per_second(),
            outcomes: total.outcomes,
        }
    }
}

impl Point {
    pub(super) fn new(step: &Summary, steps_ago: u64) -> Self {
        Self {
            steps_ago,
            requests: step.requests(),
            output_tokens: step.output_tokens,
            ttft_ms: Percentiles::of(&step.ttft_ms),
            itl_ms: Percentiles::of(&step.itl_ms),
            e2el_ms: Percentiles::of(&step.e2el_ms),
            tokens_per_second: Percentiles::of(&step.tokens_per_second),
        }
    }
}

impl Percentiles {
    fn of(distribution: &Distribution) -> Option<Self> {
        Self::new(distribution.count(), |percent| distribution.percentile(percent))
    }

    pub(super) fn new(count: u64, mut percentile: impl FnMut(usize) -> Option<f64>) -> Option<Self> {
        let mut at = |percent| three_digits(percentile(percent)?);
        Some(Self { count, p1: at(1)?, p5: at(5)?, p50: at(50)?, p95: at(95)?, p99: at(99)? })
    }
}

/// The page's charts divide by their highest value, so none may be zero. In milliseconds, the range
/// is from a microsecond to about a day.
fn three_digits(value: f64) -> Option<f64> {
    format!("{:.2e}", value.clamp(0.001, 9.99e7)).parse().ok()
}
