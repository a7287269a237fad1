//! The figures of one model, or of one value of a label.
//!
//! There may be hundreds of groups, and a `Summary` for each step of each would take hundreds of megabytes.
//! So counts are exact, but a busy group's percentiles come from a random sample of its requests.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use serde::Serialize;

use super::kept::NumberedRecord;
use super::overview::Percentiles;
use super::window::{share_a_window, step_of};
use crate::record::{Record, RequestClass, round_ms, share, weighted_percentile};

/// Up to this many generation requests in the window, all are sampled. Up to twice as many, one in two, and so on.
const SAMPLED_WHOLLY: u32 = 256;
/// A sample holds latencies in hundredths of a millisecond, which reach to 11 hours.
const UNITS_PER_MS: f64 = 100.0;

/// `None` is unknown, never zero. `requests` and `failed` are of all callers, and the other figures of generation.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GroupOverview {
    pub value: String,
    pub requests: u32,
    pub failed: u32,
    pub ttft_ms: Option<Percentiles>,
    pub itl_ms: Option<Percentiles>,
    pub e2el_ms: Option<Percentiles>,
    /// Whether the percentiles are estimates.
    pub sampled: bool,
    /// Of the input tokens of the replies that report their cache.
    pub cached_share: Option<f64>,
    pub interrupted_ms: Option<f64>,
    pub interrupted_others_ms: Option<f64>,
}

#[derive(Clone)]
pub(super) struct Group {
    steps: Vec<GroupStep>,
    /// The sum over `steps`, which every request needs.
    generations: u32,
    /// However rare its requests are, the group has one to show.
    pub latest: NumberedRecord,
}

#[derive(Clone, Default)]
struct GroupStep {
    step: u64,
    requests: u32,
    failed: u32,
    generations: u32,
    cached_tokens: f32,
    cacheable_tokens: f32,
    interrupted_ms: Option<f32>,
    interrupted_others_ms: Option<f32>,
    samples: Vec<LatencySample>,
}

#[derive(Clone, Copy)]
struct LatencySample {
    /// How many requests it stands for.
    weight: u32,
    ttft: Option<NonZeroU32>,
    itl: Option<NonZeroU32>,
    e2el: Option<NonZeroU32>,
}

impl Group {
    /// `first` is still to be added.
    pub fn empty(first: &NumberedRecord) -> Self {
        Self { steps: Vec::new(), generations: 0, latest: first.clone() }
    }

    pub fn add(&mut self, numbered: &NumberedRecord) {
        let record = &*numbered.record;
        self.latest = numbered.clone();
        let finished_in = step_of(record);
        let index = self.steps.iter().rposition(|step| step.step == finished_in);
        let index = index.unwrap_or_else(|| self.begin_step(finished_in));
        let step = &mut self.steps[index];

        step.requests += 1;
        step.failed += u32::from(record.is_failure());
        if RequestClass::of(record) == RequestClass::Generation {
            step.add_generation(record);
            let weight = 1 + self.generations / SAMPLED_WHOLLY;
            // Traffic often has a rhythm, which taking every n-th request would mistake for the whole.
            if fastrand::Rng::with_seed(numbered.number).u32(..weight) == 0 {
                step.samples.push(LatencySample::new(record, weight));
            }
            self.generations += 1;
        }
    }

    /// Forgets the steps that have left the window, and returns the new one's index.
    fn begin_step(&mut self, new_step: u64) -> usize {
        self.steps.retain(|step| share_a_window(step.step, new_step));
        self.generations = self.steps.iter().map(|step| step.generations).sum();
        self.steps.push(GroupStep { step: new_step, ..GroupStep::default() });
        self.steps.len() - 1
    }

    /// `None` if it had no request in the window.
    pub fn overview(&self, value: &str, window: &RangeInclusive<u64>) -> Option<GroupOverview> {
        let steps: Vec<_> = self.steps.iter().filter(|step| window.contains(&step.step)).collect();
        if steps.is_empty() {
            return None;
        }
        let samples: Vec<_> = steps.iter().flat_map(|step| &step.samples).copied().collect();
        let count = |field: fn(&GroupStep) -> u32| steps.iter().map(|step| field(step)).sum::<u32>();
        let sum = |field: fn(&GroupStep) -> Option<f32>| {
            steps.iter().filter_map(|step| field(step)).map(f64::from).reduce(|sum, value| sum + value)
        };
        Some(GroupOverview {
            value: value.into(),
            requests: count(|step| step.requests),
            failed: count(|step| step.failed),
            ttft_ms: percentiles(&samples, |sample| sample.ttft),
            itl_ms: percentiles(&samples, |sample| sample.itl),
            e2el_ms: percentiles(&samples, |sample| sample.e2el),
            sampled: samples.len() < count(|step| step.generations) as usize,
            cached_share: share(sum(|step| Some(step.cached_tokens))?, sum(|step| Some(step.cacheable_tokens))?),
            interrupted_ms: sum(|step| step.interrupted_ms).map(round_ms),
            interrupted_others_ms: sum(|step| step.interrupted_others_ms).map(round_ms),
        })
    }
}

impl GroupStep {
    fn add_generation(&mut self, record: &Record) {
        self.generations += 1;
        if let (Some(cached), Some(input)) = (record.cached_tokens, record.input_tokens) {
            self.cached_tokens += cached.min(input) as f32;
            self.cacheable_tokens += input as f32;
        }
        add_known(&mut self.interrupted_ms, record.interrupted_ms);
        add_known(&mut self.interrupted_others_ms, record.interrupted_others_ms);
    }
}

fn add_known(total: &mut Option<f32>, value: Option<f64>) {
    if let Some(value) = value {
        *total.get_or_insert(0.0) += value as f32;
    }
}

impl LatencySample {
    fn new(record: &Record, weight: u32) -> Self {
        let units = |ms: Option<f64>| NonZeroU32::new((ms? * UNITS_PER_MS).round().max(1.0) as u32);
        Self { weight, ttft: units(record.ttft_ms), itl: units(record.itl_ms), e2el: units(record.e2el_ms) }
    }
}

fn percentiles(samples: &[LatencySample], latency: fn(&LatencySample) -> Option<NonZeroU32>) -> Option<Percentiles> {
    let weighted =
        |sample: &LatencySample| Some((f64::from(latency(sample)?.get()) / UNITS_PER_MS, sample.weight.into()));
    let mut latencies: Vec<(f64, u64)> = samples.iter().filter_map(weighted).collect();
    let count = latencies.iter().map(|&(_, weight)| weight).sum();
    Percentiles::new(count, |percent| weighted_percentile(&mut latencies, percent))
}
