//! Finds the part of a run in which it was slower than the baseline.
//!
//! A slowdown in a third of a run hardly moves its median, and to `noise` the uneven batches look like chance. So each
//! series of neighbouring batches is also tried by itself. It is set against the same batches of the baseline, or against
//! the baseline's median batch if that is worse. The noise is taken from the batches that agree best with each other, so
//! that no slow spell, in either run, hides another.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use serde::Serialize;

use super::difference::Series;
use super::limit::{GateLimit, RunFigure};
use super::noise::{critical_t, cut, log_ratio, mean};

const BATCH_LENGTH: usize = 25;
const MIN_BATCHES: usize = 8;
const MAX_BATCHES: usize = 20;
/// A quarter of all pairs of normal values are within this many standard deviations of each other.
const LOWER_QUARTILE_OF_DISTANCES: f64 = 0.45;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Stretch {
    /// Where it begins and ends, as shares of the run's samples in order of arrival.
    pub from: f64,
    pub to: f64,
    /// The baseline's figure in the same part of its run.
    pub baseline: f64,
    pub new: f64,
    /// A long queue swings widely by chance. So a stretch is noise unless it is further from the baseline's worst batch
    /// than that is from its best. A warm-up is no such swing.
    pub is_within_noise: bool,
}

impl Stretch {
    /// The stretch that stands out most, if any does and it is beyond the limit.
    pub(super) fn beyond(limit: &GateLimit, series: &Series, risk: f64) -> Option<Self> {
        let RunFigure::Of(_, statistic) = limit.figure else { return None };
        let count = (series.old.len().min(series.new.len()) / BATCH_LENGTH).clamp(MIN_BATCHES, MAX_BATCHES);
        let levels = |run| cut(run, count).map(|batch| limit.figure.worsening(level(batch))).collect::<Vec<_>>();
        let (old, new) = (levels(&series.old), levels(&series.new));
        let batches = most_outstanding(&old, &new, risk)?;

        let figure_in =
            |run: &[f64]| statistic.of(&run[batches.start * run.len() / count..batches.end * run.len() / count]);
        let usual = quantile(old.clone(), 0.5);
        let warm_up = old[..batches.start].iter().take_while(|&&level| level > usual).count();
        let best = old.iter().copied().reduce(f64::min)?;
        let worst = old[warm_up..].iter().copied().reduce(f64::max)?;
        let stretch = Self {
            from: batches.start as f64 / count as f64,
            to: batches.end as f64 / count as f64,
            baseline: figure_in(&series.old)?,
            new: figure_in(&series.new)?,
            is_within_noise: mean(&new[batches.clone()]) - worst <= worst - best,
        };
        limit.is_exceeded(stretch.baseline, stretch.new).then_some(stretch)
    }
}

/// The mean logarithm without the tenth at each end, so that one odd request makes no stretch.
fn level(batch: &[f64]) -> f64 {
    let mut logarithms: Vec<f64> = batch.iter().map(|&value| log_ratio(1.0, value)).collect();
    logarithms.sort_unstable_by(f64::total_cmp);
    let trimmed = batch.len().div_ceil(10).min((batch.len() - 1) / 2);
    mean(&logarithms[trimmed..batch.len() - trimmed])
}

fn most_outstanding(old: &[f64], new: &[f64], risk: f64) -> Option<Range<usize>> {
    let count = new.len();
    let ranges = (0..count).flat_map(|from| (from + 1..=count).map(move |to| from..to));
    let candidates: Vec<Range<usize>> = ranges.filter(|batches| batches.len() < count).collect();
    let by_chance = rise_by_chance(old, new, risk / candidates.len() as f64);
    let usual = quantile(old.to_vec(), 0.5);
    // The mean of several batches is steadier than one, by the root of their number.
    let weighted_rise = |batches: &Range<usize>| {
        let standard = mean(&old[batches.clone()]).max(usual);
        (mean(&new[batches.clone()]) - standard) * (batches.len() as f64).sqrt()
    };
    let rises = candidates.into_iter().map(|batches| (weighted_rise(&batches), batches));
    rises.filter(|(rise, _)| *rise > by_chance).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, batches)| batches)
}

/// How far chance can raise one batch. The spread is from the closest quarter of all pairs of batches, which a few slow
/// ones hardly widen (Rousseeuw and Croux's Qn).
fn rise_by_chance(old: &[f64], new: &[f64], risk: f64) -> f64 {
    let spread = |distances| quantile(distances, 0.25) / LOWER_QUARTILE_OF_DISTANCES;
    let degrees = new.len() - 1;
    let rises: Vec<f64> = old.iter().zip(new).map(|(old, new)| new - old).collect();
    // The rises cancel what a replay repeats. Where nothing is repeated, the two runs have twice as many batches to go by.
    let of_rises = critical_t(risk, degrees) * spread(distances(&rises));
    let of_runs = critical_t(risk, 2 * degrees) * SQRT_2 * spread([distances(old), distances(new)].concat());
    of_rises.min(of_runs)
}

/// Between each two of the values.
fn distances(values: &[f64]) -> Vec<f64> {
    values.iter().enumerate().flat_map(|(index, a)| values[..index].iter().map(move |b| (a - b).abs())).collect()
}

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    values[(values.len() as f64 * share) as usize]
}
