//! A histogram with classic buckets, native buckets and exemplars.
//!
//! prometheus-client's own takes a mutex for each sample, which a scrape also holds, and can't have
//! both native buckets and exemplars. Here the two sets of edges are merged into one list of cells,
//! so a sample increments one atomic cell, and both views of a scrape always agree. Only a sample
//! with an exemplar takes a lock, which a scrape holds while it copies the exemplars.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use crate::support::threads::lock;

/// Each native bucket is 2^(1/16) times the last, so a quantile is never off by more than 4.5%.
pub const NATIVE_SCHEMA: i32 = 4;
const PER_OCTAVE: i32 = 1 << NATIVE_SCHEMA;
/// Native buckets span 2^-17 (8 µs) to 2^24. Smaller samples fall in the zero bucket.
const LOWEST: i32 = -17 * PER_OCTAVE;
const HIGHEST: i32 = 24 * PER_OCTAVE;
pub const ZERO_THRESHOLD: f64 = 1.0 / (1 << 17) as f64;

/// A series' samples fall in a small part of the range, so its cells are made a page at a time, as they are needed.
const PAGE_CELLS: usize = 32;
type CellPage = Box<[AtomicU64; PAGE_CELLS]>;

/// The cells of one metric, shared by all its series.
#[derive(Debug)]
pub struct BucketLayout {
    /// Ends with infinity.
    classic: Vec<f64>,
    /// Each cell's upper bound, ascending.
    bounds: Vec<f64>,
    /// Each cell's classic bucket and native index.
    owners: Vec<(usize, i32)>,
    /// A binary search of `bounds` would miss the CPU's cache at every step. So this gives the first
    /// cell for each `coarse_index`, and the right one is at most a few cells on.
    first_cells: Vec<u32>,
}

impl BucketLayout {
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
        let coarse_indexes = 0..=coarse_index(native[native.len() - 1]);
        let first_cells =
            coarse_indexes.map(|index| bounds.partition_point(|&bound| coarse_index(bound) < index) as u32).collect();
        Self { classic, bounds, owners, first_cells }
    }

    fn cell_of(&self, value: f64) -> usize {
        let first = self.first_cells[coarse_index(value).min(self.first_cells.len() - 1)] as usize;
        first + self.bounds[first..].iter().take_while(|&&bound| bound < value).count()
    }
}

/// A float's exponent and the first bits of its mantissa, counted from the zero bucket. The bits of a
/// positive float sort as its value does, so this never falls as `value` rises.
fn coarse_index(value: f64) -> usize {
    (value.abs().to_bits().saturating_sub(ZERO_THRESHOLD.to_bits()) >> (52 - NATIVE_SCHEMA)) as usize
}

/// A bucket includes its upper bound.
fn bucket_of(bounds: &[f64], value: f64) -> usize {
    bounds.partition_point(|&bound| bound < value)
}

#[derive(Clone, Debug)]
pub struct Exemplar {
    pub trace_id: Arc<str>,
    pub value: f64,
    pub at: SystemTime,
}

#[derive(Debug)]
pub struct AtomicHistogram {
    layout: Arc<BucketLayout>,
    created: SystemTime,
    pages: Box<[OnceLock<CellPage>]>,
    /// The bits of an `f64`.
    sum: AtomicU64,
    /// Fast requests are far more common than the slow ones that are worth a look, so the latest
    /// exemplar is kept for each classic bucket.
    exemplars: Mutex<BTreeMap<usize, Exemplar>>,
}

#[derive(Clone, Debug)]
pub struct ClassicBucket {
    pub upper_bound: f64,
    pub cumulative_count: u64,
    pub exemplar: Option<Exemplar>,
}

#[derive(Clone, Debug)]
pub struct HistogramSnapshot {
    pub created: SystemTime,
    pub sum: f64,
    pub count: u64,
    pub classic: Vec<ClassicBucket>,
    pub zero_count: u64,
    /// The index and count of each native bucket that is not empty, ascending.
    pub native: Vec<(i32, u64)>,
}

impl HistogramSnapshot {
    /// The same buckets, with no samples.
    pub(super) fn emptied(&self) -> Self {
        let empty = |bucket: &ClassicBucket| ClassicBucket { cumulative_count: 0, exemplar: None, ..*bucket };
        let classic = self.classic.iter().map(empty).collect();
        Self { created: self.created, sum: 0.0, count: 0, classic, zero_count: 0, native: Vec::new() }
    }
}

impl AtomicHistogram {
    pub fn new(layout: Arc<BucketLayout>) -> Self {
        let pages = layout.bounds.chunks(PAGE_CELLS).map(|_| OnceLock::new()).collect();
        Self { layout, created: SystemTime::now(), pages, sum: AtomicU64::new(0), exemplars: Mutex::default() }
    }

    pub fn observe(&self, value: f64, trace_id: Option<&str>) {
        let cell = self.layout.cell_of(value);
        self.pages[cell / PAGE_CELLS].get_or_init(CellPage::default)[cell % PAGE_CELLS].fetch_add(1, Relaxed);
        let _ = self.sum.fetch_update(Relaxed, Relaxed, |sum| Some((f64::from_bits(sum) + value).to_bits()));
        if let Some(trace_id) = trace_id {
            let exemplar = Exemplar { trace_id: trace_id.into(), value, at: SystemTime::now() };
            lock(&self.exemplars).insert(self.layout.owners[cell].0, exemplar);
        }
    }

    pub fn snapshot(&self) -> HistogramSnapshot {
        let sum = f64::from_bits(self.sum.load(Relaxed));
        let mut exemplars = lock(&self.exemplars).clone();

        let mut classic_counts = vec![0; self.layout.classic.len()];
        let mut zero_count = 0;
        let mut native: Vec<(i32, u64)> = Vec::new();
        let pages = self.pages.iter().zip(self.layout.owners.chunks(PAGE_CELLS));
        let cells = pages.filter_map(|(page, owners)| Some(page.get()?.iter().zip(owners))).flatten();
        for (cell, &(bucket, index)) in cells {
            let count = cell.load(Relaxed);
            if count == 0 {
                continue;
            }
            classic_counts[bucket] += count;
            match native.last_mut() {
                _ if index == LOWEST => zero_count += count,
                Some((last_index, last_count)) if *last_index == index => *last_count += count,
                _ => native.push((index, count)),
            }
        }

        let mut count = 0;
        let mut classic = Vec::with_capacity(classic_counts.len());
        for (bucket, &upper_bound) in self.layout.classic.iter().enumerate() {
            count += classic_counts[bucket];
            classic.push(ClassicBucket { upper_bound, cumulative_count: count, exemplar: exemplars.remove(&bucket) });
        }
        HistogramSnapshot { created: self.created, sum, count, classic, zero_count, native }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cut_finds_the_cell_that_a_search_would() {
        let layout = BucketLayout::new(&[0.0, 1e-9, 0.3, 0.301, 1e9]);
        for value in layout.bounds.iter().flat_map(|bound| [bound.next_down().max(0.0), *bound, bound.next_up()]) {
            assert_eq!(layout.cell_of(value), bucket_of(&layout.bounds, value), "{value}");
        }
    }
}
