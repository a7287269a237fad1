//! Which sets of series exist: it makes them for requests, up to a limit, and lets idle ones expire.
//!
//! `ByName` limits the values of each label. A few labels can still combine in very many ways, so the combinations
//! have a limit too, beyond which each value of `--label` is `other`.
//!
//! A set expires an hour after a scrape or an export first found it idle. So its last counts have been read, and
//! nothing expires while nobody reads. Its counts are not moved to `other`, where `rate` would count them again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::key::{KeyMaker, RequestValues, SeriesKey};
use super::series::SeriesSet;
use super::settings::{BucketLayouts, MetricsDetail, MetricsSettings};
use crate::record::names::IDLE_NAME_EXPIRY;

const MIN_COMBINATIONS: usize = 1000;
const COMBINATIONS_PER_VALUE: usize = 10;

/// A set that does not expire while this is held.
pub(super) struct SetLease {
    pub set: Arc<SeriesSet>,
    _lease: Arc<()>,
}

#[derive(Debug)]
struct RegisteredSet {
    set: Arc<SeriesSet>,
    /// Scrapes hold `set` too, so requests are counted by their clones of this.
    leases: Arc<()>,
    /// When a scrape first found it unused.
    idle_since: Option<Instant>,
}

#[derive(Debug)]
pub(super) struct SetRegistry {
    keys: KeyMaker,
    layouts: Arc<BucketLayouts>,
    detail: MetricsDetail,
    sets: BTreeMap<SeriesKey, RegisteredSet>,
    /// How many of `sets` have labels from `--label`.
    combinations: usize,
    max_combinations: usize,
    /// The model that was accepted last. It stays, so that a quiet server shows 0 and not nothing.
    latest_model: Option<Arc<str>>,
}

impl SetRegistry {
    pub fn new(settings: &MetricsSettings, layouts: BucketLayouts) -> Self {
        Self {
            keys: KeyMaker::new(settings),
            layouts: Arc::new(layouts),
            detail: settings.detail,
            sets: BTreeMap::new(),
            combinations: 0,
            max_combinations: settings.max_label_values.saturating_mul(COMBINATIONS_PER_VALUE).max(MIN_COMBINATIONS),
            latest_model: None,
        }
    }

    /// A request's unlabelled set, and then its labelled one.
    pub fn lease(&mut self, request: RequestValues<'_>, is_accepted: bool) -> [SetLease; 2] {
        let key = self.key(request, is_accepted);
        if is_accepted {
            self.latest_model = Some(key.model.clone());
        }
        [self.lease_set(key.unlabelled()), self.lease_set(key)]
    }

    /// Keeps the sets of an open request from expiring, as it has no lease until its reply begins.
    /// Returns the key for its gauges.
    pub fn keep_open(&mut self, request: RequestValues<'_>, is_accepted: bool) -> SeriesKey {
        let key = self.key(request, is_accepted);
        let unlabelled = key.unlabelled();
        // Later scrapes list only the keys that have a set. With one, the gauges will fall to 0 instead of vanishing.
        self.lease_set(unlabelled.clone());
        if is_accepted || self.sets.contains_key(&key) {
            self.lease_set(key);
        }
        unlabelled
    }

    pub fn all_sets(&self) -> Arc<[(SeriesKey, Arc<SeriesSet>)]> {
        self.sets.iter().map(|(key, registered)| (key.clone(), registered.set.clone())).collect()
    }

    pub fn expire(&mut self, now: Instant) {
        self.sets.retain(|key, registered| {
            let is_latest = !key.has_client_labels() && self.latest_model.as_ref() == Some(&key.model);
            if is_latest || Arc::strong_count(&registered.leases) > 1 {
                return true;
            }
            now.saturating_duration_since(*registered.idle_since.get_or_insert(now)) < IDLE_NAME_EXPIRY
        });
        self.combinations = self.sets.keys().filter(|key| key.has_client_labels()).count();
        self.keys.release_unused();
    }

    fn key(&mut self, request: RequestValues<'_>, is_accepted: bool) -> SeriesKey {
        // Refused requests can mix admitted values in any way, and must leave room for real ones.
        let max_combinations = if is_accepted { self.max_combinations } else { self.max_combinations / 2 };
        let key = self.keys.key(request, is_accepted);
        if self.combinations < max_combinations || self.sets.contains_key(&key) { key } else { key.overflow() }
    }

    fn lease_set(&mut self, key: SeriesKey) -> SetLease {
        let registered = self.sets.entry(key).or_insert_with_key(|key| {
            self.combinations += usize::from(key.has_client_labels());
            let set = Arc::new(SeriesSet::new(self.layouts.clone(), self.detail, key.is_labelled()));
            RegisteredSet { set, leases: Arc::default(), idle_since: None }
        });
        registered.idle_since = None;
        SetLease { set: registered.set.clone(), _lease: registered.leases.clone() }
    }
}
