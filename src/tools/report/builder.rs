//! Sorts records into groups: one for all, one for each model, and one for each value of `--by`.
//!
//! Clients choose the names, so models beyond 200 and groups beyond 250 are pooled as `other`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::baseline::Gate;
use super::capacity::CapacityVerdict;
use super::conversations::Conversations;
use super::front::Front;
use super::group::{Group, GroupReport};
use super::options::{Analysis, GroupKey, NoMatch, Selection, TimeRange};
use super::overview::{Overview, OverviewRow};
use super::timeline::{Timeline, TimelineBuilder};
use crate::diagnose::findings::{Finding, FindingsBuilder};
use crate::record::names::{ByName, OTHER, shortened};
use crate::record::{Record, RequestClass};
use crate::support::text::Clock;
use crate::tools::input::{InputStats, LogEntry};

/// The version of the JSON's shape. Keys may be added without changing it.
const REPORT_VERSION: u32 = 1;
const MAX_MODELS: usize = 200;
pub const MAX_GROUPS: usize = 250;

#[derive(Debug, Serialize)]
pub struct Report {
    pub v: u32,
    pub gate: Option<Gate>,
    pub findings: Vec<Finding>,
    pub all_clear: Option<String>,
    pub input: InputStats,
    /// Those that `--since` and `--until` left out.
    pub records_outside_range: u64,
    pub all: GroupReport,
    pub models: BTreeMap<String, GroupReport>,
    pub proxy_sharing: BTreeMap<String, ProxySharing>,
    pub by: GroupKey,
    pub groups: BTreeMap<String, GroupReport>,
    /// The worst come first.
    pub overview: Vec<OverviewRow>,
    pub conversations: Option<Conversations>,
    pub front: Option<Front>,
    #[serde(skip)]
    pub is_grouping_chosen: bool,
    #[serde(skip)]
    pub timeline: Timeline,
    #[serde(skip)]
    pub analysis: Analysis,
}

pub struct ReportBuilder {
    analysis: Analysis,
    selection: Selection,
    findings: FindingsBuilder,
    all: Group,
    models: ByName<Group>,
    models_by_proxy: NamesByProxy,
    /// Empty if they would be the models.
    groups: ByName<Group>,
    groups_by_proxy: NamesByProxy,
    overview: Overview,
    timeline: TimelineBuilder,
}

impl ReportBuilder {
    /// Of all records, by model.
    pub fn new(analysis: Analysis) -> Self {
        Self::selecting(analysis, TimeRange::default(), None)
    }

    pub fn selecting(analysis: Analysis, range: TimeRange, by: Option<GroupKey>) -> Self {
        Self {
            analysis,
            selection: Selection::new(range, by.clone().unwrap_or(GroupKey::Model)),
            findings: FindingsBuilder::default(),
            all: Group::default(),
            models: ByName::new(MAX_MODELS),
            models_by_proxy: NamesByProxy::default(),
            groups: ByName::new(MAX_GROUPS),
            groups_by_proxy: NamesByProxy::default(),
            overview: Overview::new(by),
            timeline: TimelineBuilder::default(),
        }
    }

    pub fn add(&mut self, entry: &LogEntry) {
        let record = &entry.record;
        if !self.selection.admit(record) {
            return;
        }
        let slo_result = self.analysis.slo.and_then(|slo| slo.judge(record));
        let is_success = record.outcome.is_success();
        self.findings.add(record);
        if RequestClass::of(record).is_from_a_caller() {
            self.overview.add(record, slo_result);
            self.timeline.add(record);
        }
        self.models_by_proxy.add(record.model_name(), record);
        self.all.add(entry, slo_result);
        self.models.get_or_admit_from_log(entry.record.model_name(), is_success).add(entry, slo_result);
        if self.selection.by != GroupKey::Model {
            let value = self.selection.by.group(record);
            self.groups_by_proxy.add(&value, record);
            self.groups.get_or_admit_from_log(&value, is_success).add(entry, slo_result);
        }
    }

    pub fn check(&self) -> Result<(), NoMatch> {
        self.selection.check()
    }

    pub fn finish(self, input: InputStats) -> Report {
        self.finish_with_front(input, None)
    }

    pub(super) fn finish_with_front(self, input: InputStats, front: Option<Front>) -> Report {
        let analysis = self.analysis;
        let all = self.all.report(&analysis);
        let proxy_sharing = self.models_by_proxy.finish();
        let models = report_each(self.models, &proxy_sharing, &analysis);
        let groups = match self.selection.by {
            GroupKey::Model => models.clone(),
            _ => report_each(self.groups, &self.groups_by_proxy.finish(), &analysis),
        };
        let mut findings = self.findings.finish();
        if let Some(front) = &front {
            front.add_finding(&mut findings, Clock::for_period(all.period));
        }
        Report {
            v: REPORT_VERSION,
            gate: None,
            findings: findings.list,
            all_clear: findings.all_clear,
            input,
            records_outside_range: self.selection.records_outside_range,
            all,
            groups,
            models,
            proxy_sharing,
            by: self.selection.by,
            is_grouping_chosen: self.overview.is_key_chosen(),
            overview: self.overview.finish(),
            conversations: None,
            front,
            timeline: self.timeline.finish(),
            analysis,
        }
    }
}

fn report_each(
    groups: ByName<Group>,
    sharing: &BTreeMap<String, ProxySharing>,
    analysis: &Analysis,
) -> BTreeMap<String, GroupReport> {
    let mut reports = BTreeMap::new();
    for (name, group) in groups.into_map() {
        let mut report = group.report(analysis);
        // Those that are pooled as `other` have no entry of their own.
        let is_shared = sharing.get(&name).map_or(name == OTHER, |&sharing| sharing == ProxySharing::Shared);
        if is_shared && report.capacity.is_of_one_replica() {
            report.forget_capacity(CapacityVerdict::SharedProxy);
        }
        reports.insert(name, report);
    }
    reports
}

const MAX_INSTANCES: usize = 200;
const MAX_NAMES_EACH: usize = MAX_GROUPS;

/// Whether a model or a group went through one proxy with others. If so, its records' concurrency counts their requests too.
///
/// For one that went through several proxies, the greatest holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProxySharing {
    Alone,
    /// The records name no instance.
    Unknown,
    Shared,
}

/// The models or groups that generated behind each instance. A record without an instance has the empty name.
struct NamesByProxy(ByName<BTreeSet<String>>);

impl Default for NamesByProxy {
    fn default() -> Self {
        Self(ByName::new(MAX_INSTANCES))
    }
}

impl NamesByProxy {
    fn add(&mut self, name: &str, record: &Record) {
        if !record.outcome.is_success() || RequestClass::of(record) != RequestClass::Generation {
            return;
        }
        let names = self.0.get_or_admit_from_log(record.instance.as_deref().unwrap_or_default(), true);
        let name = shortened(name);
        if names.len() < MAX_NAMES_EACH && !names.contains(&*name) {
            names.insert(name.into_owned());
        }
    }

    fn finish(self) -> BTreeMap<String, ProxySharing> {
        let mut by_name = BTreeMap::new();
        for (instance, names) in self.0.into_map() {
            let here = match instance.as_str() {
                _ if names.len() == 1 => ProxySharing::Alone,
                "" | OTHER => ProxySharing::Unknown,
                _ => ProxySharing::Shared,
            };
            for name in names {
                let sharing = by_name.entry(name).or_insert(here);
                *sharing = here.max(*sharing);
            }
        }
        by_name
    }
}
