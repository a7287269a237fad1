//! Sorts records into groups: one for each model, and one for all.

use std::collections::BTreeMap;

use serde::Serialize;

use super::group::{Group, GroupReport};
use super::options::Analysis;
use crate::tools::input::{InputStats, LogEntry};

/// The version of the JSON's shape. Keys may be added without changing it.
const REPORT_VERSION: u32 = 1;

/// Further names are pooled as `other`. Clients can send any name, so failed requests may bring in
/// only half of this many, and mistyped names can't crowd out those that the server accepts.
const MAX_MODELS: usize = 200;

#[derive(Debug, Serialize)]
pub struct Report {
    pub v: u32,
    pub input: InputStats,
    pub all: GroupReport,
    pub models: BTreeMap<String, GroupReport>,
}

pub struct ReportBuilder {
    analysis: Analysis,
    all: Group,
    models: BTreeMap<String, Group>,
}

impl ReportBuilder {
    pub fn new(analysis: Analysis) -> Self {
        Self { analysis, all: Group::default(), models: BTreeMap::new() }
    }

    pub fn add(&mut self, entry: &LogEntry) {
        let slo_result = self.analysis.slo.and_then(|slo| slo.judge(&entry.record));
        self.all.add(entry, slo_result);

        let limit = if entry.record.outcome.is_success() { MAX_MODELS } else { MAX_MODELS / 2 };
        let has_own_group = self.models.len() < limit || self.models.contains_key(entry.model());
        let name = if has_own_group { entry.model() } else { "other" };
        self.models.entry(name.into()).or_default().add(entry, slo_result);
    }

    pub fn finish(self, input: InputStats) -> Report {
        let models = self.models.into_iter().map(|(name, group)| (name, group.report(&self.analysis))).collect();
        Report { v: REPORT_VERSION, input, all: self.all.report(&self.analysis), models }
    }
}
