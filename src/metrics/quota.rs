//! Which values of one label have series of their own.
//!
//! Clients choose the values, and each costs memory here and in Prometheus, so only a limited number are admitted.
//! The first to come may be junk. So when a value that comes back finds no room, the quota is crowded: the values
//! that have not proved themselves make way, and only values that come back are admitted.

use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A value has proved itself after this many successful requests.
const PROOF: u8 = 2;
/// Room is kept this long for the values that found none, as they may not come often.
const CROWDED_FOR: Duration = Duration::from_secs(3600);
/// At least this many values that were left out are remembered, and at most twice as many.
const REMEMBERED: usize = 3500;

#[derive(Debug)]
pub(super) struct ValueQuota {
    limit: usize,
    /// With each value's successful requests. Series keys share these `Arc`s, which shows the values in use.
    admitted: BTreeMap<Arc<str>, u8>,
    /// The values that had a successful request while they were not admitted.
    left_out: RecentValues,
    crowding: Crowding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Crowding {
    None,
    /// A request has no clock, so the next `release_unused` notes the time.
    Noticed,
    Since(Instant),
}

impl ValueQuota {
    pub fn new(limit: usize) -> Self {
        Self { limit, admitted: BTreeMap::new(), left_out: RecentValues::default(), crowding: Crowding::None }
    }

    /// The shared copy of `value`, if it may be a label.
    pub fn get(&self, value: &str) -> Option<Arc<str>> {
        let (value, &successes) = self.admitted.get_key_value(value)?;
        // A value whose requests keep failing would otherwise never be idle, and never make way.
        if successes == 0 && self.is_crowded() {
            return None;
        }
        Some(value.clone())
    }

    pub fn admit(&mut self, value: &str) {
        if self.admitted.contains_key(value) {
            return;
        }
        let has_room = self.admitted.len() < self.limit;
        let has_come_back = self.left_out.contains(value);
        if has_room && (has_come_back || !self.is_crowded()) {
            self.admitted.insert(value.into(), u8::from(has_come_back));
        } else if has_come_back {
            self.crowding = Crowding::Noticed;
        }
    }

    pub fn count_success(&mut self, value: &str) {
        match self.admitted.get_mut(value) {
            Some(successes) => *successes = successes.saturating_add(1),
            None => self.left_out.insert(value),
        }
    }

    pub fn must_make_way(&self, value: &str) -> bool {
        self.is_crowded() && self.admitted.get(value).is_some_and(|&successes| successes < PROOF)
    }

    /// Frees the room of each value that no series has.
    pub fn release_unused(&mut self, now: Instant) {
        self.admitted.retain(|value, _| Arc::strong_count(value) > 1);
        self.crowding = match self.crowding {
            Crowding::Noticed => Crowding::Since(now),
            Crowding::Since(since) if now.saturating_duration_since(since) >= CROWDED_FOR => Crowding::None,
            unchanged => unchanged,
        };
    }

    fn is_crowded(&self) -> bool {
        self.crowding != Crowding::None
    }
}

/// The hashes of the latest values. When the newer half is full, the older half is forgotten.
#[derive(Debug, Default)]
struct RecentValues {
    hasher: std::hash::RandomState,
    newer: HashSet<u64>,
    older: HashSet<u64>,
}

impl RecentValues {
    fn contains(&self, value: &str) -> bool {
        let hash = self.hasher.hash_one(value);
        self.newer.contains(&hash) || self.older.contains(&hash)
    }

    fn insert(&mut self, value: &str) {
        if self.newer.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(self.hasher.hash_one(value));
    }
}
