//! What the window's slices add up to.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;

use super::distribution::{Distribution, Percentiles};
use super::slice::Slice;
use crate::record::{Outcome, system_tokens_per_second};

/// `None` is unknown, never zero.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub requests: u64,
    pub outcomes: BTreeMap<Outcome, u64>,
    pub ttft_ms: Option<Percentiles>,
    pub itl_ms: Option<Percentiles>,
    pub e2el_ms: Option<Percentiles>,
    /// One user's rate.
    pub tokens_per_second: Option<Percentiles>,
    /// All known output tokens over the time from the first request to the last response.
    pub system_tokens_per_second: Option<f64>,
    /// Completed requests with no token count, whose output the system's rate therefore misses.
    pub uncounted: u64,
    /// The steps in which a request finished, oldest first.
    pub history: Vec<Point>,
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

impl Summary {
    pub(super) fn new(slices: &[&Slice], current_step: u64) -> Self {
        let mut outcomes = BTreeMap::new();
        for (&outcome, count) in slices.iter().flat_map(|slice| &slice.outcomes) {
            *outcomes.entry(outcome).or_default() += count;
        }
        let combine = |part: fn(&Slice) -> &Distribution| Distribution::combine(slices.iter().copied().map(part));
        Self {
            requests: outcomes.values().sum(),
            outcomes,
            ttft_ms: combine(|slice| &slice.ttft_ms),
            itl_ms: combine(|slice| &slice.itl_ms),
            e2el_ms: combine(|slice| &slice.e2el_ms),
            tokens_per_second: combine(|slice| &slice.tokens_per_second),
            system_tokens_per_second: system_rate(slices, current_step),
            uncounted: slices.iter().map(|slice| slice.uncounted).sum(),
            history: slices.iter().map(|slice| Point::new(slice, current_step)).collect(),
        }
    }
}

impl Point {
    fn new(slice: &Slice, current_step: u64) -> Self {
        Self {
            steps_ago: current_step - slice.step,
            requests: slice.outcomes.values().sum(),
            output_tokens: slice.output_tokens,
            ttft_ms: slice.ttft_ms.percentiles(),
            itl_ms: slice.itl_ms.percentiles(),
            e2el_ms: slice.e2el_ms.percentiles(),
            tokens_per_second: slice.tokens_per_second.percentiles(),
        }
    }
}

fn system_rate(slices: &[&Slice], current_step: u64) -> Option<f64> {
    let tokens = slices.iter().filter_map(|slice| slice.output_tokens).reduce(u64::saturating_add)?;
    let spans = slices.iter().filter_map(|slice| slice.span);
    let (first, last) = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    // Before the window, other requests made tokens that are no longer counted.
    let window_start = UNIX_EPOCH
        + Duration::from_secs((current_step + 1).saturating_sub(super::STEPS as u64) * super::STEP.as_secs());
    system_tokens_per_second(tokens, last.duration_since(first.max(window_start)).ok()?)
}
