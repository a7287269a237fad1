//! Keeps a bounded sample of a log, which is the same in whatever order the records come.
//!
//! An even sample of ten million requests would hold next to nothing of a short incident. So there are several draws,
//! and all but the first favour one kind of trouble. This is priority sampling: a request's chance of being kept is known,
//! and it stands for as many requests as make up for that. A log that fits the first draw is kept whole.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::sample::{Ending, Names, Sample, ms};
use crate::record::Record;

/// How many requests a draw keeps, and how much it favours each.
type Draw = (usize, fn(&Sample) -> f64);

const DRAWS: [Draw; 7] = [
    (16_384, |_| 1.0),
    (4096, |one| one.ttft_ms.unwrap_or(0.0).max(one.gap.map_or(0.0, ms)).powi(2)),
    (2048, |one| one.step_ms.unwrap_or(0.0).powi(3)),
    (2048, |one| (one.e2el_ms.unwrap_or(0.0) / (one.output_tokens.unwrap_or(0.0) + 20.0)).powi(3)),
    (4096, |one| match one.ending {
        Ending::Failure { .. } => 1.0,
        Ending::Left { silent_ms, is_abandoned: true } => (silent_ms / 1e3).clamp(0.1, 1.0),
        _ => 0.0,
    }),
    (2048, |one| f64::from(one.miss.is_some() || one.is_lump == Some(true))),
    (1024, |one| (one.cost_others_ms / one.open + one.load_ms.unwrap_or(0.0)).powi(2)),
];
/// Somewhat more than all the draws keep together, so that pruning is rare.
const PRUNE_AT: usize = 40_000;

#[derive(Debug)]
pub struct Sampler {
    /// Each with its lot, which is a hash between 0 and 1.
    kept: Vec<(f64, Sample)>,
    /// A draw keeps the requests whose lot, divided by its favour, is below its limit.
    limits: [f64; DRAWS.len()],
}

impl Default for Sampler {
    fn default() -> Self {
        Self { kept: Vec::new(), limits: [f64::MAX; DRAWS.len()] }
    }
}

impl Sampler {
    pub fn add(&mut self, record: &Record) {
        let sample = Sample::unnamed(record);
        let mut hasher = DefaultHasher::new();
        let times = (sample.period.start, sample.period.end, sample.wait().end);
        (times, &record.id, &record.instance, &record.model, &record.labels, record.outcome).hash(&mut hasher);
        let lot = ((hasher.finish() >> 11) + 1) as f64 / (1_u64 << 53) as f64;
        if is_drawn(lot, &sample, &self.limits) {
            self.kept.push((lot, Sample { names: Names::of(record), ..sample }));
        }
        if self.kept.len() >= PRUNE_AT {
            self.prune();
        }
    }

    fn prune(&mut self) {
        for (&(size, favour), limit) in DRAWS.iter().zip(&mut self.limits) {
            let mut ranks: Vec<f64> = self.kept.iter().map(|(lot, sample)| lot / favour(sample)).collect();
            if ranks.len() > size {
                *limit = limit.min(*ranks.select_nth_unstable_by(size, f64::total_cmp).1);
            }
        }
        self.kept.retain(|(lot, sample)| is_drawn(*lot, sample, &self.limits));
    }

    /// In order of arrival.
    pub fn finish(mut self) -> Vec<Sample> {
        self.prune();
        self.kept.sort_unstable_by_key(|(lot, sample)| (sample.period.start, lot.to_bits()));
        let weigh = |(_, sample): (f64, Sample)| {
            let chances = DRAWS.iter().zip(self.limits).map(|((_, favour), limit)| limit * favour(&sample));
            Sample { weight: 1.0 / chances.fold(0.0, f64::max).min(1.0), ..sample }
        };
        self.kept.into_iter().map(weigh).collect()
    }
}

fn is_drawn(lot: f64, sample: &Sample, limits: &[f64]) -> bool {
    DRAWS.iter().zip(limits).any(|((_, favour), &limit)| lot / favour(sample) < limit)
}
