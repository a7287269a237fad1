//! Everything that has been counted. Requests write to it and scrapes read it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use super::catalog::HISTOGRAMS;
use super::histogram::BucketLayout;
use super::key::{KeyMaker, SeriesKey};
use super::series::{BucketLayouts, SeriesSet};
use super::settings::{Buckets, MetricsSettings};
use crate::observe::Api;
use crate::record::Slo;
use crate::support::sync::lock;

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a histogram; use one of {names}", names = histogram_names())]
pub struct UnknownHistogram(String);

fn histogram_names() -> String {
    HISTOGRAMS.iter().map(|spec| spec.name).collect::<Vec<_>>().join(", ")
}

#[derive(Debug)]
pub(super) struct MetricStore {
    pub slo: Option<Slo>,
    keys: Mutex<KeyMaker>,
    layouts: BucketLayouts,
    sets: Mutex<BTreeMap<SeriesKey, Arc<SeriesSet>>>,
    /// Requests that are not inference, by status.
    pub passthrough: Mutex<BTreeMap<Option<u16>, u64>>,
    pub overload_refusals: AtomicU64,
}

impl MetricStore {
    pub fn new(settings: &MetricsSettings) -> Result<Self, UnknownHistogram> {
        Ok(Self {
            slo: settings.slo,
            keys: Mutex::new(KeyMaker::new(settings.max_models)),
            layouts: layouts(&settings.buckets)?,
            sets: Mutex::default(),
            passthrough: Mutex::default(),
            overload_refusals: AtomicU64::new(0),
        })
    }

    /// Call this when the upstream has answered a request for `model` with 2xx.
    pub fn admit(&self, model: &str) {
        lock(&self.keys).admit(model);
    }

    pub fn key(&self, model: Option<&str>, api: Api) -> SeriesKey {
        lock(&self.keys).key(model, api)
    }

    /// The set for `key`, which is made if it is new.
    pub fn set(&self, key: SeriesKey) -> Arc<SeriesSet> {
        lock(&self.sets).entry(key).or_insert_with(|| Arc::new(SeriesSet::new(self.layouts.clone()))).clone()
    }

    pub fn all_sets(&self) -> Arc<[(SeriesKey, Arc<SeriesSet>)]> {
        lock(&self.sets).iter().map(|(key, set)| (key.clone(), set.clone())).collect()
    }
}

/// Each histogram's layout, with the user's edges in place of the defaults.
fn layouts(custom: &[Buckets]) -> Result<BucketLayouts, UnknownHistogram> {
    let mut edges: Vec<&[f64]> = HISTOGRAMS.iter().map(|spec| spec.edges).collect();
    for buckets in custom {
        edges[histogram_named(&buckets.metric)?] = &buckets.edges;
    }
    Ok(std::array::from_fn(|index| Arc::new(BucketLayout::new(edges[index]))))
}

/// Its index in `HISTOGRAMS`. The prefix and `_seconds` may be left out.
fn histogram_named(name: &str) -> Result<usize, UnknownHistogram> {
    let short = name.strip_prefix("streamgauge_").unwrap_or(name);
    let index =
        HISTOGRAMS.iter().position(|spec| spec.name == short || spec.name.strip_suffix("_seconds") == Some(short));
    index.ok_or_else(|| UnknownHistogram(name.into()))
}
