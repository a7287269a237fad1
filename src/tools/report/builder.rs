//! Sorts records into groups: one for all, one for each model, and one for each value of `--by`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::findings::{Finding, FindingsBuilder};
use super::group::{Group, GroupReport};
use super::names::{ByName, shortened};
use super::options::Analysis;
use super::selection::{GroupKey, NoMatch, TimeRange};
use super::sharing::{ModelsByProxy, ProxySharing};
use crate::record::{Period, Record};
use crate::tools::input::{InputStats, LogEntry};
use crate::tools::show::{Clock, UNKNOWN};

/// The version of the JSON's shape. Keys may be added without changing it.
const REPORT_VERSION: u32 = 1;
const MAX_MODELS: usize = 200;
const MAX_GROUPS: usize = 250;
const MAX_LABELS_OFFERED: usize = 16;

#[derive(Debug, Serialize)]
pub struct Report {
    pub v: u32,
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
    range: TimeRange,
    by: GroupKey,
    findings: FindingsBuilder,
    all: Group,
    models: ByName<Group>,
    models_by_proxy: ModelsByProxy,
    /// Empty if they would be the models.
    groups: ByName<Group>,
    records_in_range: u64,
    records_outside_range: u64,
    period_outside_range: Period,
    has_seen_key: bool,
    /// To offer in place of a key that no record has.
    label_names: BTreeSet<String>,
}

impl ReportBuilder {
    /// Of all records, by model.
    pub fn new(analysis: Analysis) -> Self {
        Self::selecting(analysis, TimeRange::default(), GroupKey::Model)
    }

    pub fn selecting(analysis: Analysis, range: TimeRange, by: GroupKey) -> Self {
        Self {
            analysis,
            range,
            by,
            findings: FindingsBuilder::default(),
            all: Group::default(),
            models: ByName::new(MAX_MODELS),
            models_by_proxy: ModelsByProxy::default(),
            groups: ByName::new(MAX_GROUPS),
            records_in_range: 0,
            records_outside_range: 0,
            period_outside_range: Period::default(),
            has_seen_key: false,
            label_names: BTreeSet::new(),
        }
    }

    pub fn add(&mut self, entry: &LogEntry) {
        let record = &entry.record;
        if !self.range.contains(record.started_at) {
            self.records_outside_range += 1;
            self.period_outside_range.include(Period::of(record));
            return;
        }
        self.records_in_range += 1;
        let slo_result = self.analysis.slo.and_then(|slo| slo.judge(record));
        let is_success = record.outcome.is_success();
        self.findings.add(entry);
        self.models_by_proxy.add(entry);
        self.all.add(entry, slo_result);
        self.models.entry(entry.model(), is_success).add(entry, slo_result);
        if self.by != GroupKey::Model {
            let value = self.by.value(record);
            self.groups.entry(value.unwrap_or(UNKNOWN), is_success).add(entry, slo_result);
            self.has_seen_key |= value.is_some();
            if !self.has_seen_key {
                self.note_label_names(record);
            }
        }
    }

    fn note_label_names(&mut self, record: &Record) {
        let room = MAX_LABELS_OFFERED - self.label_names.len();
        self.label_names.extend(record.labels.keys().take(room).map(|name| shortened(name).into_owned()));
    }

    /// Whether the records had what the range and the key ask for.
    pub fn check(&self) -> Result<(), NoMatch> {
        if self.records_in_range == 0 {
            return Err(NoMatch::Range { logs: self.period_outside_range });
        }
        if self.by != GroupKey::Model && !self.has_seen_key {
            return Err(NoMatch::Key { key: self.by.clone(), labels: self.label_names.clone() });
        }
        Ok(())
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
            findings: self.findings.finish(Clock::for_period(all.period)),
            input,
            records_outside_range: self.records_outside_range,
            all,
            groups: if self.by == GroupKey::Model { models.clone() } else { report_each(self.groups) },
            models,
            proxy_sharing: self.models_by_proxy.finish(),
            by: self.by,
            analysis,
        }
    }
}
