//! A histogram with classic buckets, native buckets and exemplars, observed without a lock.
//!
//! prometheus-client's own takes a mutex for each sample, which a scrape also holds, and can't have
//! both native buckets and exemplars. Here the two sets of edges are merged into one list of cells,
//! so a sample is one increment and both views of a scrape always agree.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::support::sync::lock;

/// Each native bucket is 2^(1/16) times the last, so a quantile is never off by more than 4.5%.
pub const NATIVE_SCHEMA: i32 = 4;
const PER_OCTAVE: i32 = 1 << NATIVE_SCHEMA;
/// Native buckets span 2^-17 (8 µs) to 2^22. Smaller samples fall in the zero bucket.
const LOWEST: i32 = -17 * PER_OCTAVE;
const HIGHEST: i32 = 22 * PER_OCTAVE;
pub const ZERO_THRESHOLD: f64 = 1.0 / (1 << 17) as f64;

/// The cells of one metric, shared by all its series.
#[derive(Debug)]
pub struct Layout {
    /// Ends with infinity.
    classic: Vec<f64>,
    /// Each cell's upper bound, ascending.
    bounds: Vec<f64>,
    /// Each cell's classic bucket and native index.
    owners: Vec<(usize, i32)>,
    /// The first cell for each `rough_place`. A binary search would miss the cache at every step.
    first_cells: Vec<u32>,
}

impl Layout {
    pub fn new(edges: &[f64]) -> Self {
        let classic: Vec<f64> = edges.iter().copied().chain([f64::INFINITY]).collect();
        let native: Vec<f64> =
            (LOWEST..=HIGHEST).map(|index| (f64::from(index) / f64::from(PER_OCTAVE)).exp2()).collect();
        let mut bounds = [&classic[..], &native].concat();
        bounds.sort_by(f64::total_cmp);
        bounds.dedup();
        let owners = bounds
            .iter()
            .map(|&bound| (bucket_of(&classic, bound), LOWEST + bucket_of(&native, bound) as i32))
            .collect();
        let places = 0..=rough_place(native[native.len() - 1]);
        let first_cells =
            places.map(|place| bounds.partition_point(|&bound| rough_place(bound) < place) as u32).collect();
        Self { classic, bounds, owners, first_cells }
    }

    fn cell_of(&self, value: f64) -> usize {
        let first = self.first_cells[rough_place(value).min(self.first_cells.len() - 1)] as usize;
        first + self.bounds[first..].iter().take_while(|&&bound| bound < value).count()
    }
}

/// A float's exponent and leading digits, counted from the zero bucket. They rise with its value.
fn rough_place(value: f64) -> usize {
    (value.abs().to_bits().saturating_sub(ZERO_THRESHOLD.to_bits()) >> (52 - NATIVE_SCHEMA)) as usize
}

/// A bucket includes its upper bound.
fn bucket_of(bounds: &[f64], value: f64) -> usize {
    bounds.partition_point(|&bound| bound < value)
}

#[derive(Clone, Debug)]
pub struct Exemplar {
    pub trace_id: String,
    pub value: f64,
    pub at: SystemTime,
}

#[derive(Debug)]
pub struct Histogram {
    layout: Arc<Layout>,
    cells: Box<[AtomicU64]>,
    /// The bits of an `f64`.
    sum: AtomicU64,
    /// The latest for each classic bucket, so that fast requests don't crowd out a slow one.
    exemplars: Mutex<BTreeMap<usize, Exemplar>>,
}

#[derive(Debug, Default)]
pub struct HistogramSample {
    pub sum: f64,
    pub count: u64,
    /// Upper bounds, and counts that are not cumulative.
    pub classic: Vec<(f64, u64)>,
    pub exemplars: BTreeMap<usize, Exemplar>,
    pub zero_count: u64,
    pub spans: Vec<(i32, u32)>,
    pub deltas: Vec<i64>,
}

impl Histogram {
    pub fn new(layout: Arc<Layout>) -> Self {
        let cells = layout.bounds.iter().map(|_| AtomicU64::new(0)).collect();
        Self { layout, cells, sum: AtomicU64::new(0), exemplars: Mutex::default() }
    }

    pub fn observe(&self, value: f64, trace_id: Option<&str>) {
        let cell = self.layout.cell_of(value);
        self.cells[cell].fetch_add(1, Relaxed);
        let _ = self.sum.fetch_update(Relaxed, Relaxed, |sum| Some((f64::from_bits(sum) + value).to_bits()));
        if let Some(trace_id) = trace_id {
            let exemplar = Exemplar { trace_id: trace_id.into(), value, at: SystemTime::now() };
            lock(&self.exemplars).insert(self.layout.owners[cell].0, exemplar);
        }
    }

    pub fn sample(&self) -> HistogramSample {
        let mut sample = HistogramSample {
            sum: f64::from_bits(self.sum.load(Relaxed)),
            classic: self.layout.classic.iter().map(|&bound| (bound, 0)).collect(),
            exemplars: lock(&self.exemplars).clone(),
            ..HistogramSample::default()
        };
        let mut native = BTreeMap::<i32, u64>::new();
        for (cell, &(bucket, index)) in self.cells.iter().zip(&self.layout.owners) {
            let count @ 1.. = cell.load(Relaxed) else { continue };
            sample.count += count;
            sample.classic[bucket].1 += count;
            *if index == LOWEST { &mut sample.zero_count } else { native.entry(index).or_default() } += count;
        }

        // A span's offset is from the end of the one before, and a count is from the one before.
        let (mut next_index, mut previous) = (0, 0);
        for (index, count) in native {
            match sample.spans.last_mut() {
                Some((_, length)) if index == next_index => *length += 1,
                _ => sample.spans.push((index - next_index, 1)),
            }
            sample.deltas.push(count as i64 - previous);
            (next_index, previous) = (index + 1, count as i64);
        }
        sample
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cut_finds_the_cell_that_a_search_would() {
        let layout = Layout::new(&[0.0, 1e-9, 0.3, 0.301, 1e9]);
        for value in layout.bounds.iter().flat_map(|bound| [bound.next_down().max(0.0), *bound, bound.next_up()]) {
            assert_eq!(layout.cell_of(value), bucket_of(&layout.bounds, value), "{value}");
        }
    }
}
