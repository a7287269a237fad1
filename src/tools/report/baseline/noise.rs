//! How far the difference between two runs could be off.
//!
//! Requests that queue together are slow together, so they are not independent samples. Long stretches of a run nearly
//! are. Each run is therefore cut into the same number of batches in order of arrival, from 5 to 20, and the noise is how
//! much the difference varies from batch to batch (the method of batch means).
//!
//! The first batch of one run is set against the first of the other, and so on. That is sound for unrelated runs.
//! Where one run replays the other, it also cancels what their prompts and bursts have in common.
//!
//! The noise is measured within the runs. So a machine that is busier for a whole run reads as a slower server.

use std::f64::consts::{FRAC_PI_2, PI};

use crate::record::percentile;

const MIN_BATCHES: usize = 5;
const MAX_BATCHES: usize = 20;
/// A batch this long is nearly independent of the next.
const BATCH_LENGTH_IN_AUTOCORRELATION_TIMES: f64 = 12.0;
/// Batches that have to be shorter understate the noise. The risk is then lowered to widen the interval, but to no less
/// than this share of it.
const LEAST_SHARE_OF_RISK: f64 = 0.2;
/// A percentile's two intervals mostly err together, so each may take more than half of the risk.
const SHARE_OF_RISK_FOR_EACH: f64 = 2.0 / 3.0;
/// With this many degrees of freedom, Student's t is as good as normal.
const NORMAL_DEGREES: usize = 200;
/// A slow drift gives only a weak autocorrelation at each lag, so lags are summed in groups of this many.
const LAGS_AT_A_TIME: usize = 4;
/// How finely the runs are cut to measure their autocorrelation.
const MAX_SLICES: usize = 400;
/// The least that a record can hold, which stands in for zero in a ratio.
const RESOLUTION: f64 = 0.001;

/// Where the new figure less the old one lies.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    fn around(estimate: f64, margin: f64) -> Self {
        Self { low: estimate - margin, high: estimate + margin }
    }

    fn cover(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// From the logarithm of the new figure's ratio to `old`.
    fn to_difference(self, old: f64) -> Self {
        let scale = old.max(RESOLUTION);
        Self { low: scale * self.low.exp() - old, high: scale * self.high.exp() - old }
    }
}

/// The values of two runs in order of arrival, each with the samples that the figure needs.
///
/// Each end of an interval is wrong with the probability `risk`.
#[derive(Debug)]
pub struct Batches<'a> {
    old: &'a [f64],
    new: &'a [f64],
    count: usize,
    risk: f64,
    /// How many standard errors that risk takes, if they are estimated from the batches.
    t: f64,
    /// And if they are known.
    z: f64,
}

impl<'a> Batches<'a> {
    pub fn new(old: &'a [f64], new: &'a [f64], risk: f64) -> Self {
        let slices = old.len().min(new.len()).min(MAX_SLICES);
        // On a logarithmic scale, one outlier can't hide how the other values follow each other.
        let levels = |values: &[f64]| means(&values.iter().map(|value| value.ln_1p()).collect::<Vec<_>>(), slices);
        let autocorrelation_time = autocorrelation_time(&differences(&levels(old), &levels(new)));
        let independent_batches = slices as f64 / (BATCH_LENGTH_IN_AUTOCORRELATION_TIMES * autocorrelation_time);
        let count = (independent_batches as usize).clamp(MIN_BATCHES, MAX_BATCHES);
        let risk = risk * (independent_batches / count as f64).clamp(LEAST_SHARE_OF_RISK, 1.0);
        Self::with_count(old, new, count, risk)
    }

    /// For runs that are too short to show how their requests follow each other.
    pub fn of_few(old: &'a [f64], new: &'a [f64], risk: f64) -> Option<Self> {
        let count = old.len().min(new.len()).min(MAX_BATCHES);
        (count >= 2).then(|| Self::with_count(old, new, count, risk))
    }

    fn with_count(old: &'a [f64], new: &'a [f64], count: usize, risk: f64) -> Self {
        Self { old, new, count, risk, t: critical_t(risk, count - 1), z: critical_z(risk) }
    }

    /// Latencies vary in proportion to their size, so the error is that of the ratio.
    pub fn of_mean(&self) -> Interval {
        let old_mean = mean(self.old).max(RESOLUTION);
        let new_mean = mean(self.new).max(RESOLUTION);
        let pairs = means(self.old, self.count).into_iter().zip(means(self.new, self.count));

        let deviations: Vec<f64> = pairs.clone().map(|(old, new)| new / new_mean - old / old_mean).collect();
        let of_whole = Interval::around(log_ratio(old_mean, new_mean), self.t * standard_error(&deviations));
        // One long queue can carry a whole run's mean, so the interval also covers the ratio of a typical batch.
        let log_ratios: Vec<f64> = pairs.map(|(old, new)| log_ratio(old, new)).collect();
        let of_batch = Interval::around(mean(&log_ratios), self.t * standard_error(&log_ratios));
        of_whole.cover(of_batch).to_difference(old_mean)
    }

    /// `old` and `new` are that percentile of each run.
    ///
    /// Counting the requests above a percentile finds a small change soonest, but to it a request that is a hundred
    /// times slower is just one more. Ratios see how large a change is. So each narrows the other's interval.
    pub fn of_percentile(&self, percent: usize, old: f64, new: f64) -> Interval {
        let risk = self.risk * SHARE_OF_RISK_FOR_EACH;
        let by_counts = Self::with_count(self.old, self.new, self.count, risk).by_counts(old, new);
        // A batch has a percentile only if a request of it can lie above that.
        let tail = self.old.len().min(self.new.len()) * (100 - percent) / 100;
        let by_ratios = Self::with_count(self.old, self.new, self.count.min(tail), risk).by_ratios(percent, old, new);
        Interval { low: by_counts.low.max(by_ratios.low), high: by_counts.high.min(by_ratios.high) }
    }

    fn by_ratios(&self, percent: usize, old: f64, new: f64) -> Interval {
        let of = |batch: &[f64]| percentile(batch.iter().copied(), percent).unwrap_or_default();
        let pairs = cut(self.old, self.count).zip(cut(self.new, self.count));
        let log_ratios: Vec<f64> = pairs.map(|(old, new)| log_ratio(of(old), of(new))).collect();
        let margin = self.t * standard_error(&log_ratios);
        let of_whole = Interval::around(log_ratio(old, new), margin);
        of_whole.cover(Interval::around(mean(&log_ratios), margin)).to_difference(old)
    }

    fn by_counts(&self, old: f64, new: f64) -> Interval {
        // A queue that grows puts all of its run's tail in one batch, which shows nothing. Against the lower of
        // the two percentiles, most of its batches stand out.
        if old <= new {
            let range = self.matching_values(self.old, old, self.new, new);
            Interval { low: range.low - old, high: range.high - old }
        } else {
            let range = self.matching_values(self.new, new, self.old, old);
            Interval { low: new - range.high, high: new - range.low }
        }
    }

    /// Some share of `reference` lies above its `percentile`. This is the range of thresholds above which, within the
    /// noise, the same share of `other` lies.
    fn matching_values(&self, reference: &[f64], percentile: f64, other: &[f64], estimate: f64) -> Interval {
        let is_above: Vec<f64> = reference.iter().map(|&value| f64::from(value > percentile)).collect();
        let mut ascending: Vec<(f64, usize, f64)> = Vec::with_capacity(other.len());
        for (index, batch) in cut(other, self.count).enumerate() {
            ascending.extend(batch.iter().map(|&value| (value, index, 1.0 / batch.len() as f64)));
        }
        ascending.sort_by(|a, b| a.0.total_cmp(&b.0));

        // All of `other` exceeds zero. The threshold then rises past one value at a time.
        let mut excess: Vec<f64> = means(&is_above, self.count).into_iter().map(|share| 1.0 - share).collect();
        let matches = |excess: &[f64]| mean(excess).abs() <= self.margin(excess);
        let mut range = Interval { low: if matches(&excess) { 0.0 } else { estimate }, high: estimate };
        for (rank, &(value, batch, weight)) in ascending.iter().enumerate() {
            excess[batch] -= weight;
            if matches(&excess) {
                range.low = range.low.min(value);
                range.high = range.high.max(ascending.get(rank + 1).map_or(f64::INFINITY, |next| next.0));
            }
        }
        range
    }

    /// How far the mean of these differences between shares could be off.
    fn margin(&self, differences: &[f64]) -> f64 {
        // Batches can agree by chance, but a count of k requests is never surer than √k, and none is surer than 1.
        let requests = self.old.len().min(self.new.len()) as f64;
        let least_error = (mean(differences).abs() * requests).max(1.0).sqrt() / requests;
        (self.t * standard_error(differences)).max(self.z * least_error)
    }
}

/// How far chance could take a share from `before` to `after`. `old` has a 0 or a 1 for each of the baseline's requests.
///
/// An outage is one burst, and would explain itself if it counted as noise. So only the baseline's bursts do.
pub fn margin_of_share(old: &[f64], new_count: usize, before: f64, after: f64, risk: f64) -> f64 {
    let (old_count, new_count) = (old.len() as f64, new_count as f64);
    let pooled = (before * old_count + after * new_count) / (old_count + new_count);
    let mut variance = pooled * (1.0 - pooled);
    if old.len() >= MAX_BATCHES {
        variance = variance.max(standard_error(&means(old, MAX_BATCHES)).powi(2) * old_count);
    }
    let margin = critical_z(risk) * (variance * (1.0 / old_count + 1.0 / new_count)).sqrt();
    // The normal curve fits small counts badly. Where none was seen, there could as well have been three.
    margin.max(3.0 / old_count.min(new_count))
}

/// How many values in a row are worth one independent value: the integrated autocorrelation time.
fn autocorrelation_time(values: &[f64]) -> f64 {
    let mean = mean(values);
    let covariance =
        |lag: usize| -> f64 { values.iter().zip(&values[lag..]).map(|(a, b)| (a - mean) * (b - mean)).sum() };
    let variance = covariance(0);
    if variance == 0.0 {
        return 1.0;
    }
    // From the first sum that is not positive, there is only noise.
    let firsts = (1..values.len() - LAGS_AT_A_TIME).step_by(LAGS_AT_A_TIME);
    let sums = firsts.map(|first| (first..first + LAGS_AT_A_TIME).map(covariance).sum::<f64>());
    1.0 + 2.0 * sums.take_while(|&sum| sum > 0.0).sum::<f64>() / variance
}

/// Into parts whose lengths differ by one at most.
pub fn cut(values: &[f64], parts: usize) -> impl Iterator<Item = &[f64]> {
    (0..parts).map(move |part| &values[part * values.len() / parts..(part + 1) * values.len() / parts])
}

fn means(values: &[f64], parts: usize) -> Vec<f64> {
    cut(values, parts).map(mean).collect()
}

pub fn log_ratio(old: f64, new: f64) -> f64 {
    (new.max(RESOLUTION) / old.max(RESOLUTION)).ln()
}

fn differences(old: &[f64], new: &[f64]) -> Vec<f64> {
    old.iter().zip(new).map(|(old, new)| new - old).collect()
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn standard_error(values: &[f64]) -> f64 {
    let mean = mean(values);
    let count = values.len() as f64;
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt()
}

pub fn critical_z(risk: f64) -> f64 {
    critical_t(risk, NORMAL_DEGREES)
}

/// The value of Student's t that is exceeded with the probability `risk`, which is under a half.
pub fn critical_t(risk: f64, degrees_of_freedom: usize) -> f64 {
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..50 {
        let angle = f64::midpoint(low, high);
        if central_probability(angle, degrees_of_freedom) < 1.0 - 2.0 * risk { low = angle } else { high = angle }
    }
    high.tan() * (degrees_of_freedom as f64).sqrt()
}

/// The probability that |t| is under tan(angle) × √degrees: Abramowitz and Stegun, 26.7.3 and 26.7.4.
fn central_probability(angle: f64, degrees: usize) -> f64 {
    let (sin, cos) = angle.sin_cos();
    let is_odd = degrees % 2 == 1;
    let mut term = if is_odd { cos } else { 1.0 };
    let mut sum = 0.0;
    for power in (degrees % 2..degrees - 1).step_by(2) {
        sum += term;
        term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { (angle + sin * sum) * 2.0 / PI } else { sin * sum }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_match_the_printed_tables() {
        for (risk, degrees, t) in [(0.025, 1, 12.706), (0.025, 4, 2.776), (0.005, 9, 3.250), (0.0005, 19, 3.883)] {
            assert!((critical_t(risk, degrees) - t).abs() < 0.001, "{degrees} degrees");
        }
    }
}
