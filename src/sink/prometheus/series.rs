//! The values of the catalog's metrics for one `SeriesKey`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::catalog::{COUNTERS, CounterSpec, EndedRequest, HISTOGRAMS, HistogramFeed, REQUESTS, Split, TOTALS};
use super::exposition::LabelValue;
use super::histogram::{AtomicHistogram, BucketLayout};
use crate::record::RequestClass;
use crate::support::sync::lock;

/// One for each entry of `HISTOGRAMS`.
pub(super) type BucketLayouts = [Arc<BucketLayout>; HISTOGRAMS.len()];

/// Each array has one element for each entry of the catalog's table of that name.
#[derive(Debug)]
pub(super) struct SeriesSet {
    layouts: BucketLayouts,
    /// The inner index is the `Split`'s part. A histogram takes about 5 KiB, so it is made with its first sample.
    histograms: [[OnceLock<AtomicHistogram>; Split::MAX_PARTS]; HISTOGRAMS.len()],
    pub totals: [OnceLock<AtomicU64>; TOTALS.len()],
    pub counters: [LabelledCounter; COUNTERS.len()],
    pub requests: LabelledCounter,
}

impl SeriesSet {
    pub fn new(layouts: BucketLayouts) -> Self {
        Self {
            layouts,
            histograms: std::array::from_fn(|_| Default::default()),
            totals: std::array::from_fn(|index| {
                if TOTALS[index].is_optional { OnceLock::new() } else { AtomicU64::new(0).into() }
            }),
            counters: std::array::from_fn(|index| LabelledCounter::new(&COUNTERS[index])),
            requests: LabelledCounter::new(&REQUESTS),
        }
    }

    pub fn histogram(&self, index: usize, part: usize) -> Option<&AtomicHistogram> {
        self.histograms[index][part].get()
    }

    /// Adds a sample to the histogram at `index` in `HISTOGRAMS`, if that is about this class.
    #[inline]
    pub fn observe(&self, index: usize, class: RequestClass, part: usize, value: f64, trace_id: Option<&str>) {
        let spec = &HISTOGRAMS[index];
        if !spec.scope.has(class) {
            return;
        }
        let histogram = self.histograms[index][part].get_or_init(|| AtomicHistogram::new(self.layouts[index].clone()));
        histogram.observe(value, if spec.has_exemplars { trace_id } else { None });
    }

    /// Adds everything that was not added while the request was open.
    pub fn add(&self, ended: &EndedRequest<'_>) {
        let record = ended.record;
        let class = RequestClass::of(record);
        for (index, spec) in HISTOGRAMS.iter().enumerate() {
            if let HistogramFeed::Record(value_of) = spec.feed
                && let Some(value) = value_of(record)
                && let Some(part) = spec.split.part(record)
            {
                self.observe(index, class, part, value, record.trace_id.as_deref());
            }
        }
        for (spec, total) in TOTALS.iter().zip(&self.totals) {
            if spec.scope.has(class)
                && let Some(amount) = (spec.amount)(ended)
            {
                total.get_or_init(AtomicU64::default).fetch_add(amount, Relaxed);
            }
        }
        for (spec, counter) in COUNTERS.iter().zip(&self.counters) {
            counter.count(spec, class, ended);
        }
        // This must come last; `REQUESTS` says why.
        self.requests.count(&REQUESTS, class, ended);
    }
}

/// Counts by the values of a `CounterSpec`'s labels.
#[derive(Debug)]
pub(super) struct LabelledCounter(Mutex<BTreeMap<Arc<[LabelValue]>, u64>>);

impl LabelledCounter {
    fn new(spec: &CounterSpec) -> Self {
        Self(Mutex::new((spec.initial_values)().into_iter().map(|values| (values.into(), 0)).collect()))
    }

    fn count(&self, spec: &CounterSpec, class: RequestClass, ended: &EndedRequest<'_>) {
        let amount = (spec.amount)(ended.record).unwrap_or(0);
        if amount == 0 || !spec.scope.has(class) {
            return;
        }
        let Some(values) = (spec.values)(ended) else { return };
        let mut counts = lock(&self.0);
        match counts.get_mut(&*values) {
            Some(count) => *count = count.saturating_add(amount),
            None => {
                counts.insert(values.into(), amount);
            }
        }
    }

    pub fn snapshot(&self) -> Vec<(Arc<[LabelValue]>, u64)> {
        lock(&self.0).iter().map(|(values, count)| (values.clone(), *count)).collect()
    }
}
