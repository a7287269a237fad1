//! Which sets of series exist: it makes them for requests, up to a limit, and lets idle ones expire.
//!
//! A set expires only at the end of a scrape or an export, and only if every reader has read it since it was found
//! idle. So its last counts have been read, and nothing expires while nobody reads. Its counts are not moved to `other`,
//! where `rate` would count them again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::key::{KeyMaker, RequestValues, SeriesKey};
use super::layouts::BucketLayouts;
use super::series::SeriesSet;
use super::settings::MetricsSettings;

const EXPIRES_AFTER: Duration = Duration::from_secs(3600);
/// Short, but long enough for each of several scrapers to have had its turn.
const MAKES_WAY_AFTER: Duration = Duration::from_secs(120);
const MIN_COMBINATIONS: usize = 1000;
const COMBINATIONS_A_VALUE: usize = 10;

/// A server refuses an unknown model or key at once. So a request that has waited this long is taken as accepted:
/// its model may be loading.
pub(super) const ACCEPTED_AFTER: Duration = Duration::from_secs(2);

/// What the upstream has made of a request. Only one that it accepted brings in new label values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Acceptance {
    Accepted,
    Unconfirmed,
}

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
            sets: BTreeMap::new(),
            combinations: 0,
            max_combinations: settings.max_label_values.saturating_mul(COMBINATIONS_A_VALUE).max(MIN_COMBINATIONS),
            latest_model: None,
        }
    }

    /// A request's unlabelled set, and then its labelled one.
    pub fn lease(&mut self, request: RequestValues<'_>, acceptance: Acceptance) -> [SetLease; 2] {
        let key = self.key(request, acceptance);
        if acceptance == Acceptance::Accepted {
            self.latest_model = Some(key.model.clone());
        }
        [self.lease_set(key.unlabelled()), self.lease_set(key)]
    }

    /// Keeps the sets of an open request from expiring, as it has no lease until its reply begins.
    /// Returns the key for its gauges.
    pub fn keep_open(&mut self, request: RequestValues<'_>, acceptance: Acceptance) -> SeriesKey {
        let key = self.key(request, acceptance);
        let unlabelled = key.unlabelled();
        // Later scrapes list only the keys that have a set. With one, the gauges will fall to 0 instead of vanishing.
        self.lease_set(unlabelled.clone());
        if acceptance == Acceptance::Accepted || self.sets.contains_key(&key) {
            self.lease_set(key);
        }
        unlabelled
    }

    pub fn count_success(&mut self, request: RequestValues<'_>) {
        self.keys.count_success(request);
    }

    pub fn all_sets(&self) -> Arc<[(SeriesKey, Arc<SeriesSet>)]> {
        self.sets.iter().map(|(key, registered)| (key.clone(), registered.set.clone())).collect()
    }

    /// Call this when a pass that began at `now` has read every set. The slowest reader has read up to `read_by_all`.
    pub fn expire(&mut self, now: Instant, read_by_all: Instant) {
        self.sets.retain(|key, registered| {
            let is_latest = !key.has_client_labels() && self.latest_model.as_ref() == Some(&key.model);
            if is_latest || Arc::strong_count(&registered.leases) > 1 {
                return true;
            }
            let idle = read_by_all.saturating_duration_since(*registered.idle_since.get_or_insert(now));
            idle < MAKES_WAY_AFTER || (idle < EXPIRES_AFTER && !self.keys.must_make_way(key))
        });
        self.combinations = self.sets.keys().filter(|key| key.has_client_labels()).count();
        self.keys.release_unused(now);
    }

    fn key(&mut self, request: RequestValues<'_>, acceptance: Acceptance) -> SeriesKey {
        let max_combinations = match acceptance {
            Acceptance::Accepted => {
                self.keys.admit(request);
                self.max_combinations
            }
            // Refused requests can mix admitted values in any way, and must leave room for real ones.
            Acceptance::Unconfirmed => self.max_combinations / 2,
        };
        let key = self.keys.key(request);
        if self.combinations < max_combinations || self.sets.contains_key(&key) { key } else { key.overflow() }
    }

    fn lease_set(&mut self, key: SeriesKey) -> SetLease {
        let registered = self.sets.entry(key).or_insert_with_key(|key| {
            self.combinations += usize::from(key.has_client_labels());
            let set = Arc::new(SeriesSet::new(self.layouts.clone(), key.is_labelled()));
            RegisteredSet { set, leases: Arc::default(), idle_since: None }
        });
        registered.idle_since = None;
        SetLease { set: registered.set.clone(), _lease: registered.leases.clone() }
    }
}
