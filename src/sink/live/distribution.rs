//! Percentiles to three significant digits, in memory that does not grow with the number of samples.

use std::collections::BTreeMap;

use serde::Serialize;

/// Values are clamped to these decades: in milliseconds, from a microsecond to a day.
const SMALLEST_EXPONENT: i32 = -3;
const DECADES: u16 = 11;
/// 100 to 999.
const PER_DECADE: u16 = 900;
const BUCKETS: u16 = DECADES * PER_DECADE;

/// Each is a sample that was seen (the nearest rank), rounded to three significant digits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Percentiles {
    pub count: u64,
    /// The slow tail of a rate is its low end.
    pub p1: f64,
    pub p5: f64,
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
}

/// Counts by bucket. Sparse, since a few seconds of traffic touch few buckets.
#[derive(Clone, Default)]
pub(super) struct Distribution(BTreeMap<u16, u32>);

impl Distribution {
    pub fn add(&mut self, value: Option<f64>) {
        if let Some(value) = value.filter(|value| value.is_finite()) {
            let count = self.0.entry(bucket_of(value)).or_default();
            *count = count.saturating_add(1);
        }
    }

    pub fn percentiles(&self) -> Option<Percentiles> {
        percentiles(self.0.iter().map(|(&bucket, &count)| (bucket, count.into())))
    }

    /// The percentiles of all the parts' samples together.
    pub fn combine<'a>(parts: impl Iterator<Item = &'a Self>) -> Option<Percentiles> {
        let mut counts = vec![0; BUCKETS.into()];
        for (&bucket, &count) in parts.flat_map(|part| &part.0) {
            counts[usize::from(bucket)] += u64::from(count);
        }
        percentiles((0..BUCKETS).zip(counts.iter().copied()))
    }
}

fn percentiles(buckets: impl Iterator<Item = (u16, u64)> + Clone) -> Option<Percentiles> {
    let count: u64 = buckets.clone().map(|(_, count)| count).sum();
    let at = |percent: u64| {
        let rank = (count * percent).div_ceil(100).max(1);
        let mut seen = 0;
        buckets.clone().find_map(|(bucket, count)| {
            seen += count;
            (seen >= rank).then(|| value_of(bucket))
        })
    };
    Some(Percentiles { count, p1: at(1)?, p5: at(5)?, p50: at(50)?, p95: at(95)?, p99: at(99)? })
}

fn bucket_of(value: f64) -> u16 {
    let value = value.max(10_f64.powi(SMALLEST_EXPONENT));
    let exponent = value.log10().floor() as i32;
    // Digits that round up to 1000 land on the next decade's 100.
    let digits = (value * 10_f64.powi(2 - exponent)).round() as i32;
    let bucket = (exponent - SMALLEST_EXPONENT) * i32::from(PER_DECADE) + digits - 100;
    bucket.clamp(0, i32::from(BUCKETS) - 1) as u16
}

fn value_of(bucket: u16) -> f64 {
    let digits = u64::from(bucket % PER_DECADE + 100);
    // One division of whole numbers, so that 21.3 comes back as exactly 21.3.
    (digits * 10_u64.pow((bucket / PER_DECADE).into())) as f64 / 10_f64.powi(2 - SMALLEST_EXPONENT)
}
