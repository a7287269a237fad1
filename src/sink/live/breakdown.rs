//! A group for each model and for each value of each label. Clients choose both, so the groups are bounded.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::Serialize;

use super::group::{Group, GroupOverview};
use super::kept::NumberedRecord;
use super::window::step_of;

/// For the models, and for each label.
pub const MAX_GROUPS: usize = 256;

/// Each list has its busiest group first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Breakdown {
    pub models: Vec<GroupOverview>,
    /// By the label's name.
    pub labels: BTreeMap<String, Vec<GroupOverview>>,
}

/// A clone copies only pointers to the groups.
#[derive(Clone, Default)]
pub(super) struct Groupings {
    models: Grouping,
    labels: BTreeMap<String, Grouping>,
}

#[derive(Clone, Default)]
struct Grouping(BTreeMap<Arc<str>, Arc<Group>>);

impl Groupings {
    pub fn add(&mut self, numbered: &NumberedRecord) {
        self.models.add(numbered.record.model.as_deref().unwrap_or("unknown"), numbered);
        for (name, value) in &numbered.record.labels {
            match self.labels.get_mut(name) {
                Some(grouping) => grouping.add(value, numbered),
                None => self.labels.entry(name.clone()).or_default().add(value, numbered),
            }
        }
    }

    pub fn breakdown(&self, window: &RangeInclusive<u64>) -> Breakdown {
        Breakdown {
            models: self.models.overviews(window),
            labels: self.labels.iter().map(|(name, grouping)| (name.clone(), grouping.overviews(window))).collect(),
        }
    }

    pub fn latest_of_each(&self) -> impl Iterator<Item = &NumberedRecord> {
        let groupings = self.labels.values().chain([&self.models]);
        groupings.flat_map(|grouping| grouping.0.values()).map(|group| &group.latest)
    }
}

impl Grouping {
    fn add(&mut self, value: &str, numbered: &NumberedRecord) {
        if let Some(group) = self.0.get_mut(value) {
            Arc::make_mut(group).add(numbered);
        } else if self.0.len() < MAX_GROUPS || self.make_room(numbered) {
            self.0.insert(value.into(), Arc::new(Group::new(numbered)));
        }
    }

    /// Junk fails or comes only once, while a real value succeeds again and again. So the group with the fewest
    /// successes goes, and of those the one that has been idle for longest. A failure displaces no success.
    fn make_room(&mut self, newcomer: &NumberedRecord) -> bool {
        let step = step_of(&newcomer.record);
        let weakest = self.0.iter().min_by_key(|(_, group)| (group.successes(step), group.latest.number));
        let Some((value, group)) = weakest else { return true };
        if group.successes(step) > 0 && !newcomer.record.outcome.is_success() {
            return false;
        }
        self.0.remove(&value.clone());
        true
    }

    fn overviews(&self, window: &RangeInclusive<u64>) -> Vec<GroupOverview> {
        let mut overviews: Vec<_> = self.0.iter().filter_map(|(value, group)| group.overview(value, window)).collect();
        overviews.sort_by_key(|overview| Reverse(overview.requests));
        overviews
    }
}
