//! Counters that know when they were made, so that a writer can put a 0 before their first count.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use super::family::{LabelValue, Series, SeriesValue};
use crate::support::threads::lock;

#[derive(Debug)]
pub(super) struct AtomicCounter {
    count: AtomicU64,
    created: SystemTime,
}

impl AtomicCounter {
    pub fn new() -> Self {
        Self { count: AtomicU64::new(0), created: SystemTime::now() }
    }

    /// A peer chooses some amounts, and a count that wrapped around would look like a restart.
    pub fn add(&self, amount: u64) {
        let _ = self.count.fetch_update(Relaxed, Relaxed, |count| Some(count.saturating_add(amount)));
    }

    /// `per_unit` of the count are 1 in the value.
    pub fn value(&self, per_unit: f64) -> SeriesValue {
        SeriesValue::Counter { value: self.count.load(Relaxed) as f64 / per_unit, created: self.created }
    }
}

/// A counter for each list of label values.
#[derive(Debug)]
pub(super) struct LabelledCounter(Mutex<BTreeMap<Vec<LabelValue>, AtomicCounter>>);

impl LabelledCounter {
    /// The series with `initial_values` exist from the start, at 0.
    pub fn new(initial_values: impl IntoIterator<Item = Vec<LabelValue>>) -> Self {
        Self(Mutex::new(initial_values.into_iter().map(|values| (values, AtomicCounter::new())).collect()))
    }

    pub fn add(&self, values: &[LabelValue], amount: u64) {
        let mut counters = lock(&self.0);
        match counters.get(values) {
            Some(counter) => counter.add(amount),
            None => counters.entry(values.into()).or_insert_with(AtomicCounter::new).add(amount),
        }
    }

    /// Each series has the `shared` labels, and then its own values under `names`.
    pub fn series(&self, shared: &[(&'static str, LabelValue)], names: &[&'static str]) -> Vec<Series> {
        // Forwarding threads take this lock too, so the labels are put together after it.
        let counts: Vec<_> = lock(&self.0).iter().map(|(values, count)| (values.clone(), count.value(1.0))).collect();
        let labels = |values| shared.iter().cloned().chain(names.iter().copied().zip(values)).collect();
        counts.into_iter().map(|(values, count)| (labels(values), count)).collect()
    }
}
