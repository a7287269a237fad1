//! Takes in the records of both runs, pairs their groups, and sets each pair side by side.
//!
//! Groups are paired by name. But if each run has one model, those two are paired whatever their names.

use std::collections::BTreeMap;

use serde::Serialize;

use super::difference::{Difference, TAIL_RISK_95};
use super::gate::{Gate, RunPair};
use super::limit::{GateRule, RunFigure};
use super::load::{Load, Mismatch, MismatchKind, mismatches};
use super::sample::{GroupSample, RunSample, RunTally, SampledRequest};
use crate::record::Record;
use crate::record::names::ByName;
use crate::support::text::UNKNOWN;
use crate::tools::input::InputStats;
use crate::tools::report::options::{Analysis, GroupKey};

#[derive(Debug, Serialize)]
pub struct BaselineReport {
    pub v: u32,
    pub gate: Option<Gate>,
    pub input: InputStats,
    pub baseline_input: InputStats,
    pub all: SideBySide,
    pub by: GroupKey,
    pub groups: BTreeMap<String, SideBySide>,
    /// The baseline's name for the one model, if the new run has another.
    pub baseline_model: Option<String>,
}

/// One group, or all of them.
#[derive(Debug, Serialize)]
pub struct SideBySide {
    pub warnings: Vec<Mismatch>,
    pub baseline: Load,
    pub new: Load,
    pub differences: Vec<Difference>,
}

impl SideBySide {
    pub(super) fn of(pair: &RunPair, analysis: &Analysis) -> Self {
        let figures = RunFigure::all().filter(|&figure| figure != RunFigure::Goodput || analysis.slo.is_some());
        Self {
            warnings: mismatches(&pair.old, &pair.new),
            baseline: Load::of(&pair.old),
            new: Load::of(&pair.new),
            differences: figures
                .map(|figure| Difference::between(&pair.old, &pair.new, figure, TAIL_RISK_95))
                .collect(),
        }
    }
}

/// The version of the JSON's shape. Keys may be added without changing it.
const VERSION: u32 = 1;
const MAX_GROUPS: usize = 250;

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Baseline,
    New,
}

#[derive(Debug, Default)]
struct RunSums {
    all: RunTally,
    /// By the group's number.
    groups: BTreeMap<usize, RunTally>,
    sample: RunSample,
}

#[derive(Debug)]
pub struct Runs {
    analysis: Analysis,
    by: GroupKey,
    /// Both runs share these, so that `other` pools the same names in each.
    group_numbers: ByName<Option<usize>>,
    group_count: usize,
    old: RunSums,
    new: RunSums,
    warnings: Vec<Mismatch>,
}

impl Runs {
    pub fn new(analysis: Analysis, by: GroupKey) -> Self {
        Self {
            analysis,
            by,
            group_numbers: ByName::new(MAX_GROUPS),
            group_count: 0,
            old: RunSums::default(),
            new: RunSums::default(),
            warnings: Vec::new(),
        }
    }

    pub fn add(&mut self, side: Side, record: &Record) {
        if record.prefill_only {
            return;
        }
        let name = self.by.value(record).unwrap_or(UNKNOWN);
        let group = *self
            .group_numbers
            .get_or_admit_from_log(name, record.outcome.is_success())
            .get_or_insert(self.group_count);
        self.group_count = self.group_count.max(group + 1);
        let run = match side {
            Side::Baseline => &mut self.old,
            Side::New => &mut self.new,
        };
        let slo = self.analysis.slo;
        run.all.add(record, slo);
        run.groups.entry(group).or_default().add(record, slo);
        run.sample.add(SampledRequest::new(record, group, slo));
    }

    pub fn warn_of_shared_log(&mut self, name: &str) {
        let message = format!("{name} is in both runs, which hides their differences.");
        self.warnings.push(Mismatch { kind: MismatchKind::SameLog, message });
    }

    /// With no `rules`, there is no gate.
    pub fn finish(mut self, rules: &[GateRule], baseline_input: InputStats, input: InputStats) -> BaselineReport {
        let old_sample = std::mem::take(&mut self.old.sample).in_order_of_arrival();
        let new_sample = std::mem::take(&mut self.new.sample).in_order_of_arrival();
        let all = RunPair {
            group: None,
            old: GroupSample { tally: self.old.all, requests: old_sample.iter().collect() },
            new: GroupSample { tally: self.new.all, requests: new_sample.iter().collect() },
        };

        let numbers = self.group_numbers.into_map().into_iter();
        let names: BTreeMap<usize, String> = numbers.filter_map(|(name, number)| Some((number?, name))).collect();
        let renamed = if self.by == GroupKey::Model { renamed_model(&self.old, &self.new) } else { None };
        let mut groups = Vec::new();
        for (&number, name) in &names {
            let old_number = match renamed {
                Some((old, new)) if number == new => old,
                Some((old, _)) if number == old => continue,
                _ => number,
            };
            let old = part(&self.old, &old_sample, old_number);
            groups.push(RunPair { group: Some(name.clone()), old, new: part(&self.new, &new_sample, number) });
        }
        groups.sort_by(|a, b| a.group.cmp(&b.group));

        let mut gated = vec![&all];
        // A single group has the same requests as the whole run, so it is not checked twice.
        if groups.len() > 1 {
            gated.extend(&groups);
        }
        let mut whole = SideBySide::of(&all, &self.analysis);
        whole.warnings.extend(unmatched(&groups, &self.by));
        whole.warnings.extend(self.warnings);
        let compare = |pair: &RunPair| Some((pair.group.clone()?, SideBySide::of(pair, &self.analysis)));
        BaselineReport {
            v: VERSION,
            gate: (!rules.is_empty()).then(|| Gate::with_baseline(&self.new.all, &self.analysis, rules, &gated)),
            input,
            baseline_input,
            all: whole,
            by: self.by,
            groups: groups.iter().filter_map(compare).collect(),
            baseline_model: renamed.and_then(|(old, _)| names.get(&old).cloned()),
        }
    }
}

fn part<'a>(run: &RunSums, sample: &'a [SampledRequest], group: usize) -> GroupSample<'a> {
    GroupSample {
        tally: run.groups.get(&group).copied().unwrap_or_default(),
        requests: sample.iter().filter(|request| request.group == group).collect(),
    }
}

/// The numbers of the old and the new name, if each run has one model and they name it differently.
fn renamed_model(old: &RunSums, new: &RunSums) -> Option<(usize, usize)> {
    let (before, after) = (only_model(old)?, only_model(new)?);
    (before != after).then_some((before, after))
}

/// A name that the server always refused is probably a typo, so it counts only if no model answered.
fn only_model(run: &RunSums) -> Option<usize> {
    let mut models = run.groups.iter().filter(|(_, tally)| tally.succeeded > 0 || run.all.succeeded == 0);
    let (&number, _) = models.next()?;
    models.next().is_none().then_some(number)
}

fn unmatched(groups: &[RunPair], by: &GroupKey) -> Option<Mismatch> {
    let in_one_run = groups.iter().filter(|pair| pair.old.tally.requests == 0 || pair.new.tally.requests == 0);
    let names: Vec<&str> = in_one_run.filter_map(|pair| pair.group.as_deref()).collect();
    let message = format!("By {by}, these are in only one run: {}.", names.join(", "));
    (!names.is_empty()).then_some(Mismatch { kind: MismatchKind::Groups, message })
}
