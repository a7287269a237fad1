//! Percentiles in bounded memory: exact while the samples are few, from a histogram after that.

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::record::round_ms;

/// Samples go into a histogram this many at a time, so that their cache misses overlap.
const BATCH: usize = 256;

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

/// Keeps `EXACT` samples, and then `DIGITS` significant digits of each. Samples are held as whole
/// thousandths, which is all that a record has, so that their order can't change a sum.
#[derive(Clone, Debug, Default)]
pub struct Distribution<const EXACT: usize = 10_000, const DIGITS: u8 = 3> {
    samples: Vec<i64>,
    /// The sizes of the negative samples, and the other samples.
    histograms: Option<Box<[Histogram<u64>; 2]>>,
    count: u64,
    sum: i128,
    range: Option<(i64, i64)>,
}

impl<const EXACT: usize, const DIGITS: u8> Distribution<EXACT, DIGITS> {
    /// An unknown value adds no sample.
    pub fn add(&mut self, value: Option<f64>) {
        let Some(value) = value else { return };
        let sample = (value * 1e3 + 0.5f64.copysign(value)) as i64;
        self.count += 1;
        self.sum += i128::from(sample);
        self.range = Some(self.range.map_or((sample, sample), |(min, max)| (min.min(sample), max.max(sample))));
        self.samples.push(sample);
        if self.histograms.is_none() && self.samples.len() > EXACT {
            self.histograms = Histogram::new(DIGITS).ok().map(|empty| Box::new([empty.clone(), empty]));
        }
        if let Some(histograms) = self.histograms.as_mut().filter(|_| self.samples.len() >= BATCH) {
            self.samples.drain(..).for_each(|sample| record(histograms, sample));
            self.samples.shrink_to(BATCH);
        }
    }

    pub fn stats(&self) -> Stats {
        let Some((min, max)) = self.range else { return Stats::default() };
        let ascending = self.ascending();
        // Nearest rank: the smallest sample that at least this share of the samples do not exceed.
        let percentile = |percent: u64| {
            let (rank, mut seen) = ((self.count * percent).div_ceil(100), 0);
            let found = ascending.iter().find(|(_, count)| {
                seen += count;
                seen >= rank
            });
            found.map(|&(sample, _)| sample.clamp(min, max) as f64 / 1e3)
        };
        Stats {
            count: self.count,
            p50: percentile(50),
            p90: percentile(90),
            p95: percentile(95),
            p99: percentile(99),
            mean: Some(round_ms(self.sum as f64 / self.count as f64 / 1e3)),
            max: Some(max as f64 / 1e3),
        }
    }

    /// Each value, and how often it occurred.
    fn ascending(&self) -> Vec<(i64, u64)> {
        let (mut histograms, mut values) = (self.histograms.clone(), Vec::new());
        for &sample in &self.samples {
            match &mut histograms {
                Some(histograms) => record(histograms, sample),
                None => values.push((sample, 1)),
            }
        }
        for (histogram, sign) in histograms.iter().flat_map(|histograms| histograms.iter().zip([-1, 1])) {
            values.extend(histogram.iter_recorded().map(|bucket| {
                (sign * histogram.median_equivalent(bucket.value_iterated_to()) as i64, bucket.count_at_value())
            }));
        }
        values.sort_unstable();
        values
    }
}

fn record(histograms: &mut [Histogram<u64>; 2], sample: i64) {
    let histogram = &mut histograms[usize::from(sample >= 0)];
    if histogram.record(sample.unsigned_abs()).is_err() {
        histogram.saturating_record(sample.unsigned_abs());
    }
}
