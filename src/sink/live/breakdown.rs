//! The figures of each model, and of each value of each label. The requests of one such value are a group.
//!
//! There may be hundreds of groups, and a `Summary` for each step of each would take hundreds of megabytes.
//! So counts are exact, but a busy group's percentiles come from a random sample of its requests.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::Serialize;
use strum::EnumCount;

use super::cache::{CacheOverview, CacheSums};
use super::kept::NumberedRecord;
use super::overview::Percentiles;
use super::window::{STEP, share_a_window, step_of};
use crate::record::names::{ByName, IDLE_NAME_EXPIRY, was_accepted};
use crate::record::{Record, RequestClass, round_ms, weighted_percentile};

/// For the models, and for each label.
pub const MAX_GROUPS: usize = 256;
/// Up to this many requests of a kind in the window, all are sampled. Up to twice as many, one in two, and so on.
const SAMPLED_WHOLLY: u32 = 256;
/// A sample holds latencies in hundredths of a millisecond, which reach to 11 hours.
const UNITS_PER_MS: f64 = 100.0;

/// Each list has its busiest group first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Breakdown {
    pub models: Vec<GroupOverview>,
    /// By the label's name.
    pub labels: BTreeMap<String, Vec<GroupOverview>>,
}

type Groups = ByName<Arc<Group>>;

/// A clone shares the groups.
#[derive(Clone)]
pub(super) struct Groupings {
    models: Groups,
    labels: BTreeMap<String, Groups>,
}

impl Default for Groupings {
    fn default() -> Self {
        Self { models: ByName::new(MAX_GROUPS), labels: BTreeMap::new() }
    }
}

impl Groupings {
    pub fn add(&mut self, numbered: &NumberedRecord) {
        let record = &*numbered.record;
        let add_to = |groups: &mut Groups, value| {
            let group = groups.get_or_admit(value, was_accepted(record), |_| Arc::new(Group::empty(numbered)));
            Arc::make_mut(group).add(numbered);
        };
        add_to(&mut self.models, record.model_name());
        for (name, value) in &record.labels {
            add_to(self.labels.entry(name.clone()).or_insert_with(|| ByName::new(MAX_GROUPS)), value);
        }
    }

    pub fn expire(&mut self, step: u64) {
        let idle_steps = IDLE_NAME_EXPIRY.as_secs() / STEP.as_secs();
        for groups in self.labels.values_mut().chain([&mut self.models]) {
            groups.retain(|group| step_of(&group.latest.record).abs_diff(step) < idle_steps);
        }
    }

    pub fn breakdown(&self, window: &RangeInclusive<u64>) -> Breakdown {
        Breakdown {
            models: overviews(&self.models, window),
            labels: self.labels.iter().map(|(name, groups)| (name.clone(), overviews(groups, window))).collect(),
        }
    }

    pub fn latest_of_each(&self) -> impl Iterator<Item = &NumberedRecord> {
        self.labels.values().chain([&self.models]).flat_map(ByName::iter).map(|(_, group)| &group.latest)
    }
}

fn overviews(groups: &Groups, window: &RangeInclusive<u64>) -> Vec<GroupOverview> {
    let mut overviews: Vec<_> = groups.iter().filter_map(|(value, group)| group.overview(value, window)).collect();
    overviews.sort_by_key(|overview| Reverse(overview.requests));
    overviews
}

/// `None` is unknown, never zero. `requests` and `failed` are of all callers, and the other figures of generation.
/// A group with no generation has the latencies of its other requests.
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
    pub cache: Option<CacheOverview>,
    pub interrupted_ms: Option<f64>,
    pub interrupted_others_ms: Option<f64>,
}

#[derive(Clone)]
struct Group {
    steps: Vec<GroupStep>,
    /// By `Kind`. It is the sum over `steps`, which every request needs.
    requests: [u32; Kind::COUNT],
    /// However rare its requests are, the group has one to show.
    latest: NumberedRecord,
}

/// One embedding server would drag every percentile down, so the two are sampled apart.
#[derive(Clone, Copy, PartialEq, Eq, EnumCount)]
enum Kind {
    Generation,
    Other,
}

#[derive(Clone, Default)]
struct GroupStep {
    step: u64,
    /// By `Kind`, like `samples`.
    requests: [u32; Kind::COUNT],
    failed: u32,
    cache: CacheSums,
    interrupted_ms: Option<f32>,
    interrupted_others_ms: Option<f32>,
    samples: [Vec<LatencySample>; Kind::COUNT],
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
    fn empty(first: &NumberedRecord) -> Self {
        Self { steps: Vec::new(), requests: [0; Kind::COUNT], latest: first.clone() }
    }

    fn add(&mut self, numbered: &NumberedRecord) {
        let record = &*numbered.record;
        self.latest = numbered.clone();
        let finished_in = step_of(record);
        let index = self.steps.iter().rposition(|step| step.step == finished_in);
        let index = index.unwrap_or_else(|| self.begin_step(finished_in));
        let step = &mut self.steps[index];

        let kind = if RequestClass::of(record) == RequestClass::Generation { Kind::Generation } else { Kind::Other };
        step.requests[kind as usize] += 1;
        step.failed += u32::from(record.is_failure());
        if kind == Kind::Generation {
            step.add_generation(record);
        }
        let weight = 1 + self.requests[kind as usize] / SAMPLED_WHOLLY;
        // Traffic often has a rhythm, which taking every n-th request would mistake for the whole.
        if fastrand::Rng::with_seed(numbered.number).u32(..weight) == 0 {
            step.samples[kind as usize].push(LatencySample::new(record, weight));
        }
        self.requests[kind as usize] += 1;
    }

    /// Forgets the steps that have left the window, and returns the new one's index.
    fn begin_step(&mut self, new_step: u64) -> usize {
        self.steps.retain(|step| share_a_window(step.step, new_step));
        self.requests = std::array::from_fn(|kind| self.steps.iter().map(|step| step.requests[kind]).sum());
        self.steps.push(GroupStep { step: new_step, ..GroupStep::default() });
        self.steps.len() - 1
    }

    /// `None` if it had no request in the window.
    fn overview(&self, value: &str, window: &RangeInclusive<u64>) -> Option<GroupOverview> {
        let steps: Vec<_> = self.steps.iter().filter(|step| window.contains(&step.step)).collect();
        if steps.is_empty() {
            return None;
        }
        let requests = |kind: Kind| steps.iter().map(|step| step.requests[kind as usize]).sum::<u32>();
        let shown = if requests(Kind::Generation) > 0 { Kind::Generation } else { Kind::Other };
        let samples: Vec<_> = steps.iter().flat_map(|step| &step.samples[shown as usize]).copied().collect();
        let cache: Vec<_> = steps.iter().map(|step| (window.end() - step.step, &step.cache)).collect();
        let sum = |field: fn(&GroupStep) -> Option<f32>| {
            steps.iter().filter_map(|step| field(step)).map(f64::from).reduce(|sum, value| sum + value)
        };
        Some(GroupOverview {
            value: value.into(),
            requests: requests(Kind::Generation) + requests(Kind::Other),
            failed: steps.iter().map(|step| step.failed).sum(),
            ttft_ms: percentiles(&samples, |sample| sample.ttft),
            itl_ms: percentiles(&samples, |sample| sample.itl),
            e2el_ms: percentiles(&samples, |sample| sample.e2el),
            sampled: samples.len() < requests(shown) as usize,
            cache: CacheOverview::new(&cache),
            interrupted_ms: sum(|step| step.interrupted_ms).map(round_ms),
            interrupted_others_ms: sum(|step| step.interrupted_others_ms).map(round_ms),
        })
    }
}

impl GroupStep {
    fn add_generation(&mut self, record: &Record) {
        self.cache.add(record);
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
