//! What one group's prompts could have had from the prefix cache, what they got, and why they missed.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::VariantArray;

use super::window::STEPS;
use crate::metrics::PromptBytes;
use crate::record::{CacheMiss, Record, share};

/// A group may have no request in a step, so its history goes by half minutes.
const STEPS_PER_SPAN: u64 = 6;
const SPANS: usize = (STEPS / STEPS_PER_SPAN) as usize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CacheOverview {
    pub reusable: ShareHistory,
    /// Of the input tokens of the replies that report their cache.
    pub cached: ShareHistory,
    /// Only the reasons that were seen.
    pub misses: BTreeMap<CacheMiss, u32>,
    /// `None` unless every miss had a count of input tokens.
    pub reread_tokens: Option<u64>,
    /// This and `repeats` are `None` if no prompt was hashed.
    pub reread_bytes: Option<u64>,
    pub repeats: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ShareHistory {
    /// Over the whole window.
    pub mean: Option<f64>,
    /// For each half minute, oldest first.
    pub history: [Option<f64>; SPANS],
}

/// The sums of one step. Each group has one for each step, so they are kept small.
#[derive(Clone, Default)]
pub(super) struct CacheSums {
    prompt_bytes: f32,
    reusable_bytes: f32,
    reread_bytes: f32,
    reported_tokens: f32,
    cached_tokens: f32,
    reread_tokens: f32,
    has_uncounted_miss: bool,
    misses: [u32; CacheMiss::VARIANTS.len()],
    repeats: Option<u32>,
}

impl CacheSums {
    pub fn add(&mut self, record: &Record) {
        if let (Some(cached), Some(input)) = (record.cached_tokens, record.input_tokens) {
            self.cached_tokens += cached.min(input) as f32;
            self.reported_tokens += input as f32;
        }
        if let Some(bytes) = PromptBytes::of(record) {
            self.prompt_bytes += bytes.all as f32;
            self.reusable_bytes += bytes.reusable as f32;
            self.reread_bytes += bytes.reread as f32;
        }
        if let Some(reason) = record.cache_miss {
            self.misses[reason as usize] += 1;
            match record.reread_tokens() {
                Some(tokens) => self.reread_tokens += tokens as f32,
                None => self.has_uncounted_miss = true,
            }
        }
        if record.conversation.is_some() {
            *self.repeats.get_or_insert(0) += u32::from(record.repeats.is_some());
        }
    }
}

impl CacheOverview {
    /// Each step comes with how many steps ago it was. `None` if nothing is known of the cache.
    pub(super) fn new(steps: &[(u64, &CacheSums)]) -> Option<Self> {
        let all = || steps.iter().map(|&(_, sums)| sums);
        let total = |amount: fn(&CacheSums) -> f32| all().map(|sums| f64::from(amount(sums))).sum::<f64>() as u64;
        let reusable = ShareHistory::new(steps, |sums| (sums.reusable_bytes, sums.prompt_bytes));
        let cached = ShareHistory::new(steps, |sums| (sums.cached_tokens, sums.reported_tokens));
        let repeats = all().filter_map(|sums| sums.repeats).reduce(|sum, repeats| sum + repeats);
        if cached.mean.is_none() && repeats.is_none() {
            return None;
        }
        let count = |&reason: &CacheMiss| (reason, all().map(|sums| sums.misses[reason as usize]).sum());
        let misses: BTreeMap<_, u32> = CacheMiss::VARIANTS.iter().map(count).filter(|&(_, count)| count > 0).collect();
        let are_misses_counted = !misses.is_empty() && !all().any(|sums| sums.has_uncounted_miss);
        Some(Self {
            reread_tokens: are_misses_counted.then(|| total(|sums| sums.reread_tokens)),
            reread_bytes: reusable.mean.map(|_| total(|sums| sums.reread_bytes)),
            reusable,
            cached,
            misses,
            repeats,
        })
    }
}

impl ShareHistory {
    fn new(steps: &[(u64, &CacheSums)], part_and_whole: fn(&CacheSums) -> (f32, f32)) -> Self {
        let (mut parts, mut wholes) = ([0.0; SPANS], [0.0; SPANS]);
        for &(steps_ago, sums) in steps {
            let span = SPANS - 1 - (steps_ago / STEPS_PER_SPAN) as usize;
            let (part, whole) = part_and_whole(sums);
            parts[span] += f64::from(part);
            wholes[span] += f64::from(whole);
        }
        Self {
            mean: share(parts.iter().sum(), wholes.iter().sum()),
            history: std::array::from_fn(|span| share(parts[span], wholes[span])),
        }
    }
}
