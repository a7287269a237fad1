//! What each run asked of its server. Latencies can be compared only if that was alike.
//!
//! Arrival rates, prompt sizes and reply lengths differ if their means are 1.1 times apart beyond the noise, or 1.5 times
//! apart in any case. Cached shares differ if they are over 10 points apart. Each gives a warning, and never a failure.
//! But lighter work is faster on any server, so it is no ground for a pass.

use serde::Serialize;

use super::limit::MIN_SAMPLES;
use super::noise::{Batches, critical_z, standard_error};
use super::sample::{GroupSample, RunPair, SampledRequest};
use crate::diagnose::findings::mean;
use crate::record::{round_ms, share};
use crate::support::text::{number, percent};

/// Means that are this many times apart differ, if that is beyond the noise.
const NOTABLE_FACTOR: f64 = 1.1;
/// And these differ whatever the noise.
const LARGE_FACTOR: f64 = 1.5;
const RISK: f64 = 0.005;
const NOTABLE_CACHED_SHARE: f64 = 0.1;

/// Sizes and concurrency are means.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Load {
    pub requests: u64,
    pub requests_per_second: Option<f64>,
    pub concurrency: Option<f64>,
    pub input_tokens: Option<f64>,
    pub output_tokens: Option<f64>,
    pub cached_share: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MismatchKind {
    ArrivalRate,
    PromptSize,
    ReplyLength,
    CachedShare,
    Groups,
    SameLog,
}

/// A reason to doubt that the server alone made the difference.
#[derive(Clone, Debug, Serialize)]
pub struct Mismatch {
    pub kind: MismatchKind,
    pub message: String,
}

impl Load {
    pub fn of(run: &GroupSample) -> Self {
        let mean_of = |values: Vec<f64>| mean(values).map(round_ms);
        let reported = run.requests.iter().filter_map(|request| request.cached_tokens.zip(request.input_tokens));
        let cached = reported.clone().map(|(cached, input)| cached.min(input) as f64).sum();
        Self {
            requests: run.tally.requests,
            requests_per_second: mean(arrival_gaps_ms(run)).and_then(|gap_ms| share(1e3, gap_ms)),
            // A record that has no concurrency is read as 0.
            concurrency: mean_of(run.series(|request| (request.concurrency > 0).then_some(request.concurrency as f64))),
            input_tokens: mean_of(run.series(input_tokens)),
            output_tokens: mean_of(run.series(output_tokens)),
            cached_share: share(cached, reported.map(|(_, input)| input as f64).sum()),
        }
    }
}

/// Concurrency is no sign of a different load, since a slower server raises it by itself.
pub fn mismatches(old: &GroupSample, new: &GroupSample) -> Vec<Mismatch> {
    let mut found = Vec::new();
    let mut warn = |kind, message| found.push(Mismatch { kind, message });
    if let Some((before, after)) = differing_means(&arrival_gaps_ms(old), &arrival_gaps_ms(new)) {
        let message = format!(
            "The loads differ: {} requests a second arrived in the baseline, and {} in the new run. If each client \
             waits for its reply before it asks again, the server's own speed does that.",
            number(share(1e3, before)),
            number(share(1e3, after))
        );
        warn(MismatchKind::ArrivalRate, message);
    }

    let sizes = |what: &str, unit: &str, size: fn(&SampledRequest) -> Option<f64>| {
        let (before, after) = differing_means(&old.series(size), &new.series(size))?;
        Some(format!("The {what} differ: a mean of {before:.0} {unit} in the baseline, and {after:.0} in the new run."))
    };
    let (before, after) = (Load::of(old), Load::of(new));
    let prompts = if before.input_tokens.is_some() && after.input_tokens.is_some() {
        sizes("prompt sizes", "tokens", input_tokens)
    } else {
        sizes("prompt sizes", "bytes", request_bytes)
    };
    if let Some(message) = prompts {
        warn(MismatchKind::PromptSize, message);
    }
    if let Some(message) = sizes("reply lengths", "tokens", output_tokens) {
        warn(MismatchKind::ReplyLength, message);
    }

    if let Some((before, after)) = before.cached_share.zip(after.cached_share)
        && (after - before).abs() > NOTABLE_CACHED_SHARE
    {
        let (before, after) = (percent(before), percent(after));
        let message =
            format!("The cached shares differ: {before} of the baseline's input, and {after} of the new run's.");
        warn(MismatchKind::CachedShare, message);
    }
    found
}

/// Whether the new run's prompts or replies are notably shorter. Bytes and events stand in for tokens that are unknown.
pub fn is_lighter(pair: &RunPair, risk: f64) -> bool {
    let is_shorter = |size: fn(&SampledRequest) -> Option<f64>| {
        let (old, new) = (pair.old.series(size), pair.new.series(size));
        if (old.len().min(new.len()) as u64) < MIN_SAMPLES {
            return None;
        }
        let (before, after) = (mean(old.iter().copied())?, mean(new.iter().copied())?);
        // Replies that shrink partway would explain themselves if they counted as noise. So only the baseline's do.
        let error = standard_error(&old) * (1.0 + old.len() as f64 / new.len() as f64).sqrt();
        let margin = critical_z(risk) * error;
        Some(before > NOTABLE_FACTOR * after && before - after > margin)
    };
    let prompts = is_shorter(input_tokens).or_else(|| is_shorter(request_bytes));
    let replies = is_shorter(output_tokens).or_else(|| is_shorter(output_events));
    prompts == Some(true) || replies == Some(true)
}

fn differing_means(old: &[f64], new: &[f64]) -> Option<(f64, f64)> {
    let before = mean(old.iter().copied())?;
    let after = mean(new.iter().copied())?;
    let are_apart = |factor: f64| before.max(after) > factor * before.min(after);
    let is_beyond_noise = old.len().min(new.len()) as u64 >= MIN_SAMPLES && {
        let interval = Batches::new(old, new, RISK).of_mean();
        interval.low > 0.0 || interval.high < 0.0
    };
    (are_apart(LARGE_FACTOR) || (are_apart(NOTABLE_FACTOR) && is_beyond_noise)).then_some((before, after))
}

fn arrival_gaps_ms(run: &GroupSample) -> Vec<f64> {
    // A gap in a sample spans the requests that the sample left out.
    let sampled_share = run.requests.len() as f64 / run.tally.requests as f64;
    let gaps = run.requests.windows(2).map(|pair| pair[1].arrival_micros - pair[0].arrival_micros);
    gaps.map(|micros| micros as f64 / 1e3 * sampled_share).collect()
}

fn input_tokens(request: &SampledRequest) -> Option<f64> {
    Some(request.input_tokens? as f64)
}

fn request_bytes(request: &SampledRequest) -> Option<f64> {
    Some(request.request_bytes? as f64)
}

fn output_events(request: &SampledRequest) -> Option<f64> {
    if request.setback.is_none() { Some(request.output_events? as f64) } else { None }
}

/// A reply that was cut short says nothing of the length that was asked for.
fn output_tokens(request: &SampledRequest) -> Option<f64> {
    if request.setback.is_none() { Some(request.output_tokens? as f64) } else { None }
}
