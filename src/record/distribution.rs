//! Percentiles: of a list of values, or of a `Distribution`, which takes any number of them in bounded memory.

use std::collections::HashMap;

use serde::Serialize;

use super::schema::round_ms;

/// The nearest rank: the smallest value that at least `percent` of the values do not exceed. `None` if there are none.
pub fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> Option<f64> {
    weighted_percentile(&mut Vec::from_iter(values.into_iter().map(|value| (value, 1))), percent)
}

/// The same, where each value comes with how often it occurred. This sorts them.
pub fn weighted_percentile(values: &mut [(f64, u64)], percent: usize) -> Option<f64> {
    values.sort_unstable_by(|(a, _), (b, _)| a.total_cmp(b));
    let count: u64 = values.iter().map(|&(_, times)| times).sum();
    let rank = (count * percent as u64).div_ceil(100);
    let mut seen = 0;
    for &mut (value, times) in values {
        seen += times;
        if seen >= rank {
            return Some(value);
        }
    }
    None
}

/// All but `count` are `None` without samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Stats {
    pub count: u64,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p95: Option<f64>,
    pub p99: Option<f64>,
    pub mean: Option<f64>,
    pub max: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Precision {
    /// Exact up to 10,000 samples, and within 0.05% after that.
    #[default]
    Fine,
    /// Exact up to 1,000 samples, and within 0.4% after that, for where many distributions are kept.
    Coarse,
}

impl Precision {
    fn exact_samples(self) -> u64 {
        match self {
            Self::Fine => 10_000,
            Self::Coarse => 1000,
        }
    }

    /// The middle of the bucket that holds `sample`. As in HdrHistogram, the samples in one bucket
    /// share their leading bits, so a bucket's width is in proportion to its values.
    fn bucket(self, sample: i64) -> i64 {
        let leading_bits = match self {
            Self::Fine => 11,
            Self::Coarse => 8,
        };
        let size = sample.saturating_abs();
        let width = 1 << (i64::BITS - size.leading_zeros()).saturating_sub(leading_bits);
        sample.signum() * (size - size % width + width / 2)
    }
}

/// Exact while the samples are few, and a histogram after that.
///
/// Samples are held as whole thousandths, which is all that a record has, so that their order can't change a sum.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    precision: Precision,
    /// How often each sample occurred, or each bucket once the samples are many. The live page keeps
    /// hundreds of distributions, so only the buckets in use take memory. Samples are added far more
    /// often than percentiles are read, so they are sorted only then.
    occurrences: HashMap<i64, u64>,
    count: u64,
    sum: i128,
    /// The least and the greatest sample.
    range: Option<(i64, i64)>,
}

impl Distribution {
    pub fn new(precision: Precision) -> Self {
        Self { precision, ..Self::default() }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// An unknown value adds no sample.
    pub fn add(&mut self, value: Option<f64>) {
        let Some(value) = value.filter(|value| value.is_finite()) else { return };
        let sample = (value * 1e3).round() as i64;
        self.sum += i128::from(sample);
        self.widen_range(sample, sample);
        self.insert(sample, 1);
    }

    pub fn merge(&mut self, other: &Self) {
        let Some((min, max)) = other.range else { return };
        self.sum += other.sum;
        self.widen_range(min, max);
        for (&sample, &times) in &other.occurrences {
            self.insert(sample, times);
        }
    }

    pub fn percentile(&self, percent: usize) -> Option<f64> {
        let (min, max) = self.range?;
        // The middle of the first or last bucket may lie beyond every real sample.
        let value = |sample: i64| sample.clamp(min, max) as f64 / 1e3;
        let mut weighted: Vec<_> = self.occurrences.iter().map(|(&sample, &times)| (value(sample), times)).collect();
        weighted_percentile(&mut weighted, percent)
    }

    pub fn stats(&self) -> Stats {
        let Some((_, max)) = self.range else { return Stats::default() };
        Stats {
            count: self.count,
            p50: self.percentile(50),
            p90: self.percentile(90),
            p95: self.percentile(95),
            p99: self.percentile(99),
            mean: Some(round_ms(self.sum as f64 / self.count as f64 / 1e3)),
            max: Some(max as f64 / 1e3),
        }
    }

    fn widen_range(&mut self, low: i64, high: i64) {
        let (min, max) = self.range.unwrap_or((low, high));
        self.range = Some((min.min(low), max.max(high)));
    }

    fn is_exact(&self) -> bool {
        self.count <= self.precision.exact_samples()
    }

    fn insert(&mut self, sample: i64, times: u64) {
        let was_exact = self.is_exact();
        self.count += times;
        if was_exact && !self.is_exact() {
            for (earlier, times) in std::mem::take(&mut self.occurrences) {
                *self.occurrences.entry(self.precision.bucket(earlier)).or_default() += times;
            }
        }
        let key = if self.is_exact() { sample } else { self.precision.bucket(sample) };
        *self.occurrences.entry(key).or_default() += times;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_different_samples_take_few_buckets_and_merge_without_loss() {
        let mut whole = Distribution::new(Precision::Coarse);
        let mut halves = [whole.clone(), whole.clone()];
        for n in 1..=1_000_000_u32 {
            whole.add(Some(f64::from(n) / 10.0));
            halves[n as usize % 2].add(Some(f64::from(n) / 10.0));
        }
        assert!(whole.occurrences.len() < 2000);
        assert!((whole.percentile(50).unwrap() / 50_000.0 - 1.0).abs() < 0.004);
        let [mut merged, other] = halves;
        merged.merge(&other);
        assert_eq!(merged.stats(), whole.stats());
    }
}
