//! The one table of groups, with the worst first.
//!
//! Its rows are the groups of `--by`. Without that, they are the models, the values of each label and the instances, so
//! that a reader need not guess which key shows the trouble.

use std::collections::BTreeMap;

use serde::Serialize;

use super::builder::MAX_GROUPS;
use super::counts::{CacheUse, Goodput, Interruptions, PrefillSums};
use super::options::GroupKey;
use super::reuse::{Reuse, ReuseSums};
use super::service::Service;
use crate::record::names::{ByName, shortened};
use crate::record::{Record, RequestClass, SloResult, Stats};
use crate::support::text::UNKNOWN;

const MAX_LABELS: usize = 8;

#[derive(Debug, Serialize)]
pub struct OverviewRow {
    pub by: GroupKey,
    pub name: String,
    pub requests: u64,
    pub failed: u64,
    pub abandoned: u64,
    pub ttft_ms: Stats,
    pub itl_ms: Stats,
    /// Of generation, unless the group has only other kinds of request.
    pub e2el_ms: Stats,
    pub cache: Option<CacheUse>,
    pub reuse: Option<Reuse>,
    pub interruptions: Option<Interruptions>,
    pub slo: Option<Goodput>,
}

impl OverviewRow {
    /// A request that got no answer is slower than any. So where those are over 5%, they are the 95th percentile.
    fn badness(&self) -> (f64, f64) {
        let unanswered = (self.failed + self.abandoned) as f64 / self.requests as f64;
        (if unanswered > 0.05 { unanswered } else { 0.0 }, self.e2el_ms.p95.unwrap_or(0.0))
    }
}

#[derive(Debug)]
pub struct Overview {
    chosen_key: Option<GroupKey>,
    groups: BTreeMap<GroupKey, ByName<RowSums>>,
}

impl Overview {
    pub fn new(chosen_key: Option<GroupKey>) -> Self {
        let keys = chosen_key.clone().map_or(vec![GroupKey::Model, GroupKey::Instance], |key| vec![key]);
        Self { chosen_key, groups: keys.into_iter().map(|key| (key, ByName::new(MAX_GROUPS))).collect() }
    }

    pub fn is_key_chosen(&self) -> bool {
        self.chosen_key.is_some()
    }

    pub fn add(&mut self, record: &Record, slo_result: Option<SloResult>) {
        let is_key_chosen = self.is_key_chosen();
        if !is_key_chosen {
            self.admit_labels(record);
        }
        for (key, groups) in &mut self.groups {
            // A label has no rows until a record has it, so a row for those without would depend on their order.
            if !is_key_chosen && matches!(key, GroupKey::Label(name) if !record.labels.contains_key(name)) {
                continue;
            }
            groups.get_or_admit_from_log(&key.group(record), record.outcome.is_success()).add(record, slo_result);
        }
    }

    fn admit_labels(&mut self, record: &Record) {
        for name in record.labels.keys() {
            let labels = self.groups.keys().filter(|key| matches!(key, GroupKey::Label(_))).count();
            if labels < MAX_LABELS {
                self.groups.entry(GroupKey::Label(shortened(name).into())).or_insert_with(|| ByName::new(MAX_GROUPS));
            }
        }
    }

    pub fn finish(self) -> Vec<OverviewRow> {
        let mut rows = Vec::new();
        for (key, groups) in self.groups {
            let groups = groups.into_map();
            let says_nothing = groups.len() == 1 && groups.contains_key(UNKNOWN) && key == GroupKey::Instance;
            if !says_nothing {
                rows.extend(groups.into_iter().map(|(name, sums)| sums.row(key.clone(), name)));
            }
        }
        rows.sort_by(|a, b| {
            let (a, b) = (a.badness(), b.badness());
            b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1))
        });
        rows
    }
}

#[derive(Debug, Default)]
struct RowSums {
    service: Service,
    prefill: PrefillSums,
    reuse: ReuseSums,
    goodput: Goodput,
}

impl RowSums {
    fn add(&mut self, record: &Record, slo_result: Option<SloResult>) {
        self.service.add(record);
        self.goodput.add(slo_result);
        if RequestClass::of(record) == RequestClass::Generation {
            self.prefill.add(record);
            self.reuse.add(record);
        }
    }

    fn row(self, by: GroupKey, name: String) -> OverviewRow {
        let Service { requests, failed, abandoned, ttft_ms, itl_ms, e2el_ms, other_e2el_ms } = self.service;
        OverviewRow {
            by,
            name,
            requests,
            failed,
            abandoned,
            ttft_ms: ttft_ms.stats(),
            itl_ms: itl_ms.stats(),
            e2el_ms: if e2el_ms.count() > 0 { e2el_ms.stats() } else { other_e2el_ms.stats() },
            cache: self.prefill.cache(),
            reuse: self.reuse.report(),
            interruptions: self.prefill.interruptions(),
            slo: (self.goodput.judged() > 0).then_some(self.goodput),
        }
    }
}
