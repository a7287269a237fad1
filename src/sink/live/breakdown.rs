//! A group for each model and for each value of each label. Clients choose both, so the groups are bounded.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::Serialize;

use super::group::{Group, GroupOverview};
use super::kept::NumberedRecord;
use super::window::{STEP, step_of};
use crate::record::names::{ByName, IDLE_NAME_EXPIRY, was_accepted};

/// For the models, and for each label.
pub const MAX_GROUPS: usize = 256;

/// Each list has its busiest group first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Breakdown {
    pub models: Vec<GroupOverview>,
    /// By the label's name.
    pub labels: BTreeMap<String, Vec<GroupOverview>>,
}

type Groups = ByName<Arc<Group>>;

/// A clone shares the groups.
#[derive(Clone)]
pub(super) struct Groupings {
    models: Groups,
    labels: BTreeMap<String, Groups>,
}

impl Default for Groupings {
    fn default() -> Self {
        Self { models: ByName::new(MAX_GROUPS), labels: BTreeMap::new() }
    }
}

impl Groupings {
    pub fn add(&mut self, numbered: &NumberedRecord) {
        let record = &*numbered.record;
        let add_to = |groups: &mut Groups, value| {
            let group = groups.get_or_admit(value, was_accepted(record), |_| Arc::new(Group::empty(numbered)));
            Arc::make_mut(group).add(numbered);
        };
        add_to(&mut self.models, record.model_name());
        for (name, value) in &record.labels {
            add_to(self.labels.entry(name.clone()).or_insert_with(|| ByName::new(MAX_GROUPS)), value);
        }
    }

    pub fn expire(&mut self, step: u64) {
        let idle_steps = IDLE_NAME_EXPIRY.as_secs() / STEP.as_secs();
        for groups in self.labels.values_mut().chain([&mut self.models]) {
            groups.retain(|group| step_of(&group.latest.record).abs_diff(step) < idle_steps);
        }
    }

    pub fn breakdown(&self, window: &RangeInclusive<u64>) -> Breakdown {
        Breakdown {
            models: overviews(&self.models, window),
            labels: self.labels.iter().map(|(name, groups)| (name.clone(), overviews(groups, window))).collect(),
        }
    }

    pub fn latest_of_each(&self) -> impl Iterator<Item = &NumberedRecord> {
        self.labels.values().chain([&self.models]).flat_map(ByName::iter).map(|(_, group)| &group.latest)
    }
}

fn overviews(groups: &Groups, window: &RangeInclusive<u64>) -> Vec<GroupOverview> {
    let mut overviews: Vec<_> = groups.iter().filter_map(|(value, group)| group.overview(value, window)).collect();
    overviews.sort_by_key(|overview| Reverse(overview.requests));
    overviews
}
