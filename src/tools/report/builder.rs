//! Sorts records into groups: one for all, one for each model, and one for each value of `--by`.
//!
//! Clients choose the names, so models beyond 200 and groups beyond 250 are pooled as `other`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::baseline::Gate;
use super::group::{Group, GroupReport};
use super::options::{Analysis, GroupKey, NoMatch, Selection, TimeRange};
use crate::diagnose::findings::{Finding, FindingsBuilder};
use crate::record::RequestClass;
use crate::record::names::{ByName, OTHER, shortened};
use crate::support::text::{Clock, UNKNOWN};
use crate::tools::input::{InputStats, LogEntry};

/// The version of the JSON's shape. Keys may be added without changing it.
const REPORT_VERSION: u32 = 1;
const MAX_MODELS: usize = 200;
const MAX_GROUPS: usize = 250;

#[derive(Debug, Serialize)]
pub struct Report {
    pub v: u32,
    pub gate: Option<Gate>,
    pub findings: Vec<Finding>,
    pub input: InputStats,
    /// Those that `--since` and `--until` left out.
    pub records_outside_range: u64,
    pub all: GroupReport,
    pub models: BTreeMap<String, GroupReport>,
    pub proxy_sharing: BTreeMap<String, ProxySharing>,
    pub by: GroupKey,
    pub groups: BTreeMap<String, GroupReport>,
    #[serde(skip)]
    pub analysis: Analysis,
}

pub struct ReportBuilder {
    analysis: Analysis,
    selection: Selection,
    findings: FindingsBuilder,
    all: Group,
    models: ByName<Group>,
    models_by_proxy: ModelsByProxy,
    /// Empty if they would be the models.
    groups: ByName<Group>,
}

impl ReportBuilder {
    /// Of all records, by model.
    pub fn new(analysis: Analysis) -> Self {
        Self::selecting(analysis, TimeRange::default(), GroupKey::Model)
    }

    pub fn selecting(analysis: Analysis, range: TimeRange, by: GroupKey) -> Self {
        Self {
            analysis,
            selection: Selection::new(range, by),
            findings: FindingsBuilder::default(),
            all: Group::default(),
            models: ByName::new(MAX_MODELS),
            models_by_proxy: ModelsByProxy::default(),
            groups: ByName::new(MAX_GROUPS),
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
        self.models_by_proxy.add(entry);
        self.all.add(entry, slo_result);
        self.models.get_or_admit_from_log(entry.record.model_name(), is_success).add(entry, slo_result);
        if self.selection.by != GroupKey::Model {
            let value = self.selection.by.value(record);
            self.groups.get_or_admit_from_log(value.unwrap_or(UNKNOWN), is_success).add(entry, slo_result);
        }
    }

    pub fn check(&self) -> Result<(), NoMatch> {
        self.selection.check()
    }

    pub fn finish(self, input: InputStats) -> Report {
        let analysis = self.analysis;
        let report_each = |groups: ByName<Group>| -> BTreeMap<String, GroupReport> {
            groups.into_map().into_iter().map(|(name, group)| (name, group.report(&analysis))).collect()
        };
        let all = self.all.report(&analysis);
        let models = report_each(self.models);
        Report {
            v: REPORT_VERSION,
            gate: None,
            findings: self.findings.finish(Clock::for_period(all.period)),
            input,
            records_outside_range: self.selection.records_outside_range,
            all,
            groups: if self.selection.by == GroupKey::Model { models.clone() } else { report_each(self.groups) },
            models,
            proxy_sharing: self.models_by_proxy.finish(),
            by: self.selection.by,
            analysis,
        }
    }
}

const MAX_INSTANCES: usize = 200;
const MAX_MODELS_EACH: usize = 200;

/// Whether a model went through one proxy with others. If so, its records' concurrency counts their requests too.
///
/// For a model that went through several proxies, the greatest holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProxySharing {
    Alone,
    /// The records name no instance.
    Unknown,
    Shared,
}

/// The models that generated behind each instance. A record without an instance has the empty name.
struct ModelsByProxy(ByName<BTreeSet<String>>);

impl Default for ModelsByProxy {
    fn default() -> Self {
        Self(ByName::new(MAX_INSTANCES))
    }
}

impl ModelsByProxy {
    fn add(&mut self, entry: &LogEntry) {
        let record = &entry.record;
        if !record.outcome.is_success() || RequestClass::of(record) != RequestClass::Generation {
            return;
        }
        let models = self.0.get_or_admit_from_log(record.instance.as_deref().unwrap_or_default(), true);
        let model = shortened(entry.record.model_name());
        if models.len() < MAX_MODELS_EACH && !models.contains(&*model) {
            models.insert(model.into_owned());
        }
    }

    fn finish(self) -> BTreeMap<String, ProxySharing> {
        let mut by_model = BTreeMap::new();
        for (instance, models) in self.0.into_map() {
            let here = match instance.as_str() {
                _ if models.len() == 1 => ProxySharing::Alone,
                "" | OTHER => ProxySharing::Unknown,
                _ => ProxySharing::Shared,
            };
            for model in models {
                let sharing = by_model.entry(model).or_insert(here);
                *sharing = here.max(*sharing);
            }
        }
        by_model
    }
}
