//! Statistics of samples, each of which counts for as many requests as it stands for.

use super::sample::Sample;
use crate::record::{Period, percentile, weighted_percentile};

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

/// A figure of a set of samples is unknown unless most of them have it.
pub trait Samples {
    fn requests(&self) -> f64;
    fn sum(&self, value: impl Fn(&Sample) -> f64) -> f64;
    fn mean(&self, value: impl Fn(&Sample) -> Option<f64>) -> Option<f64>;
    fn percentile(&self, percent: usize, value: impl Fn(&Sample) -> Option<f64>) -> Option<f64>;
    /// From the first arrival to the last.
    fn arrivals(&self) -> Period;
    /// Whether each stands for itself alone, so that a sum is no estimate.
    fn are_exact(&self) -> bool;

    fn median(&self, value: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
        self.percentile(50, value)
    }

    fn share(&self, has: impl Fn(&Sample) -> bool) -> f64 {
        self.sum(|one| f64::from(has(one))) / self.requests().max(1.0)
    }
}

impl Samples for [&Sample] {
    fn requests(&self) -> f64 {
        self.sum(|_| 1.0)
    }

    fn sum(&self, value: impl Fn(&Sample) -> f64) -> f64 {
        self.iter().map(|one| one.weight * value(one)).sum()
    }

    fn mean(&self, value: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
        let known = self.sum(|one| f64::from(value(one).is_some()));
        (2.0 * known > self.requests()).then(|| self.sum(|one| value(one).unwrap_or(0.0)) / known)
    }

    fn percentile(&self, percent: usize, value: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
        let mut values: Vec<_> = self.iter().filter_map(|one| Some((value(one)?, one.weight.round() as u64))).collect();
        if 2 * values.len() <= self.len() { None } else { weighted_percentile(&mut values, percent) }
    }

    fn arrivals(&self) -> Period {
        span(self.iter().map(|one| Period { start: one.period.start, end: one.period.start }))
    }

    fn are_exact(&self) -> bool {
        self.iter().all(|one| one.weight == 1.0)
    }
}

pub fn span(periods: impl IntoIterator<Item = Period>) -> Period {
    let mut whole = Period::default();
    periods.into_iter().for_each(|period| whole.include(period));
    whole
}

pub fn only<'a>(samples: &[&'a Sample], has: impl Fn(&Sample) -> bool) -> Vec<&'a Sample> {
    samples.iter().copied().filter(|one| has(one)).collect()
}

/// Of samples that are in order of arrival.
pub fn arriving_in<'a, 'b>(samples: &'b [&'a Sample], period: Period) -> &'b [&'a Sample] {
    let from = samples.partition_point(|one| one.period.start < period.start);
    &samples[from..samples.partition_point(|one| one.period.start <= period.end).max(from)]
}

/// By how many standard errors the mean of `these` exceeds that of `those`.
pub fn errors_apart(these: &[f64], those: &[f64]) -> f64 {
    let moments = |values: &[f64]| {
        let centre = mean(values.iter().copied())?;
        let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
        (values.len() >= 3).then(|| (centre, squares / ((values.len() - 1) * values.len()) as f64))
    };
    moments(these).zip(moments(those)).map_or(0.0, |((a, of_a), (b, of_b))| (a - b) / (of_a + of_b).sqrt().max(1e-9))
}

/// How a time grows with the size of the work. It runs through the medians of the smallest and the largest third.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    fixed_ms: f64,
    ms_each: f64,
    /// The median of the largest third of the sizes.
    large: f64,
}

impl Line {
    pub fn through(points: impl Iterator<Item = (f64, f64)>) -> Option<Self> {
        let mut points: Vec<(f64, f64)> = points.collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let third = points.len().div_ceil(3);
        let middle = |part: &[(f64, f64)]| {
            percentile(part.iter().map(|point| point.0), 50).zip(percentile(part.iter().map(|point| point.1), 50))
        };
        let ((small, small_ms), (large, large_ms)) =
            (middle(&points[..third])?, middle(&points[points.len() - third..])?);
        let in_proportion = large_ms / large.max(1.0);
        // Sizes that are much alike show no slope.
        let slope = if large >= 1.5 * small.max(1.0) { (large_ms - small_ms) / (large - small) } else { in_proportion };
        let ms_each = slope.max(0.0).min(in_proportion);
        Some(Self { fixed_ms: large_ms - ms_each * large, ms_each, large: large.max(1.0) })
    }

    /// Small sizes say little of large ones, so this takes all of the time to grow with the size.
    pub fn most_ms_for(self, size: f64) -> f64 {
        self.ms_for(self.large) * (size / self.large).max(1.0)
    }

    pub fn ms_for(self, size: f64) -> f64 {
        (self.fixed_ms + self.ms_each * size).max(1.0)
    }
}
