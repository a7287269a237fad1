//! Finds the part of a run in which it was slower than the baseline.
//!
//! A slowdown in a third of a run hardly moves its median, and to `noise` the uneven batches look like chance. So each
//! series of neighbouring batches is also tried by itself. The noise is then how the batches vary inside it and outside
//! it, which the step between the two does not add to.

use std::ops::Range;

use serde::Serialize;

use super::difference::Series;
use super::limit::{GateLimit, RunFigure};
use super::noise::{critical_t, cut, log_ratio, mean};

const BATCH_LENGTH: usize = 25;
const MIN_BATCHES: usize = 8;
const MAX_BATCHES: usize = 20;
/// Neighbouring batches are not quite independent, which makes the true risk higher than the one that is asked for.
/// This share of it was chosen on the runs of `tests/tools/gate_rates.rs`.
const SHARE_OF_RISK: f64 = 0.04;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Stretch {
    /// Where it begins and ends, as shares of the run's samples in order of arrival.
    pub from: f64,
    pub to: f64,
    /// The baseline's figure in its own worst stretch of that length.
    pub baseline: f64,
    pub new: f64,
    /// A long queue swings widely by chance. So a stretch is noise unless it is further from the baseline's worst batch
    /// than that is from its best.
    pub is_within_noise: bool,
}

impl Stretch {
    /// The stretch that stands out most, if any does and it is beyond the limit.
    pub(super) fn beyond(limit: &GateLimit, series: &Series, risk: f64) -> Option<Self> {
        let RunFigure::Of(_, statistic) = limit.figure else { return None };
        let count = (series.old.len().min(series.new.len()) / BATCH_LENGTH).clamp(MIN_BATCHES, MAX_BATCHES);
        let levels = |run| cut(run, count).map(|batch| limit.figure.worsening(level(batch))).collect::<Vec<_>>();
        let (old, new) = (levels(&series.old), levels(&series.new));
        let batches = most_outstanding(&old, &new, SHARE_OF_RISK * risk)?;

        let figure_in = |run: &[f64], from: usize| {
            statistic.of(&run[from * run.len() / count..(from + batches.len()) * run.len() / count])
        };
        // Any run has bad spells. So the standard is the baseline's own worst, wherever that fell.
        let in_baseline = (0..=count - batches.len()).filter_map(|from| figure_in(&series.old, from));
        let baseline = in_baseline.max_by(|&a, &b| limit.figure.worsening(a).total_cmp(&limit.figure.worsening(b)))?;
        let (best, worst) = (old.iter().copied().reduce(f64::min)?, old.iter().copied().reduce(f64::max)?);
        let stretch = Self {
            from: batches.start as f64 / count as f64,
            to: batches.end as f64 / count as f64,
            baseline,
            new: figure_in(&series.new, batches.start)?,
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

/// Each series of batches is set against the same batches of the baseline, which cancels what a replay repeats. It is
/// also set against the baseline as a whole, which is the steadier standard for runs that have nothing in common.
fn most_outstanding(old: &[f64], new: &[f64], risk: f64) -> Option<Range<usize>> {
    let count = new.len();
    let ranges = (0..count).flat_map(|from| (from + 1..=count).map(move |to| from..to));
    let candidates: Vec<Range<usize>> = ranges.filter(|batches| batches.len() < count).collect();
    let risk = risk / (2 * candidates.len()) as f64;
    let paired: Vec<f64> = old.iter().zip(new).map(|(old, new)| new - old).collect();
    let (paired_degrees, whole_degrees) = (count - 2, 2 * count - 3);
    let (paired_t, whole_t) = (critical_t(risk, paired_degrees), critical_t(risk, whole_degrees));

    // A rise as a multiple of the most that noise explains.
    let score = |batches: &Range<usize>| {
        let length = batches.len() as f64;
        let variance = squares_apart(&paired, batches) / paired_degrees as f64;
        let by_pairs = mean(&paired[batches.clone()]) / (paired_t * (variance / length).sqrt());
        let variance = (squares(old) + squares_apart(new, batches)) / whole_degrees as f64;
        let error = (variance * (1.0 / length + 1.0 / count as f64)).sqrt();
        by_pairs.max((mean(&new[batches.clone()]) - mean(old)) / (whole_t * error))
    };
    let scored = candidates.into_iter().map(|batches| (score(&batches), batches));
    scored.filter(|(score, _)| *score > 1.0).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, batches)| batches)
}

/// The squared deviations inside these batches and outside them, each from its own mean. It is never zero.
fn squares_apart(values: &[f64], batches: &Range<usize>) -> f64 {
    let outside = [&values[..batches.start], &values[batches.end..]].concat();
    squares(&values[batches.clone()]) + squares(&outside) + f64::EPSILON
}

fn squares(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum()
}
