//! Takes in the records of both runs, pairs their groups, and sets each pair side by side.
//!
//! Groups are paired by name. But if each run has one model, those two are paired whatever their names.

use std::collections::BTreeMap;

use serde::Serialize;

use super::difference::{Difference, Series, TAIL_RISK_95};
use super::gate::Gate;
use super::limit::{GateRule, RunFigure};
use super::load::{Load, Mismatch, MismatchKind, mismatches};
use super::sample::{GroupSample, RunPair, RunSample, RunTally, SampledRequest};
use crate::record::Record;
use crate::record::names::ByName;
use crate::support::text::counted;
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
            differences: figures.map(|figure| Series::of(pair, figure).difference(TAIL_RISK_95)).collect(),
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

impl RunSums {
    fn whole(&self) -> GroupSample<'_> {
        GroupSample { tally: self.all, requests: self.sample.requests().collect() }
    }

    fn part(&self, group: usize) -> GroupSample<'_> {
        GroupSample {
            tally: self.groups.get(&group).copied().unwrap_or_default(),
            requests: self.sample.requests().filter(|request| request.group == group).collect(),
        }
    }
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
        }
    }

    /// A prefill leg is left out, since its caller is counted where the reply is decoded.
    pub fn add(&mut self, side: Side, record: &Record) {
        if record.prefill_only {
            return;
        }
        let name = self.by.group(record);
        let group = *self
            .group_numbers
            .get_or_admit_from_log(&name, record.outcome.is_success())
            .get_or_insert(self.group_count);
        self.group_count = self.group_count.max(group + 1);
        let run = match side {
            Side::Baseline => &mut self.old,
            Side::New => &mut self.new,
        };
        let request = SampledRequest::new(record, group, self.analysis.slo);
        run.all.add(&request);
        run.groups.entry(group).or_default().add(&request);
        run.sample.add(request);
    }

    /// Only the gate, which needs no baseline for an SLO.
    pub fn gate(mut self, rules: &[GateRule], baseline_input: &InputStats, input: &InputStats) -> Gate {
        self.close(baseline_input, input);
        let (whole, groups) = self.pairs();
        Gate::judge(&whole, &groups, rules, &self.analysis)
    }

    /// With no `rules`, there is no gate.
    pub fn finish(mut self, rules: &[GateRule], baseline_input: InputStats, input: InputStats) -> BaselineReport {
        self.close(&baseline_input, &input);
        let (whole, groups) = self.pairs();
        let mut all = SideBySide::of(&whole, &self.analysis);
        all.warnings.extend(unmatched(&groups, &self.by));
        all.warnings.extend(shared_records(input.records_in_baseline));
        let compare = |pair: &RunPair| Some((pair.group.clone()?, SideBySide::of(pair, &self.analysis)));
        BaselineReport {
            v: VERSION,
            gate: (!rules.is_empty()).then(|| Gate::judge(&whole, &groups, rules, &self.analysis)),
            input,
            baseline_input,
            all,
            by: self.by.clone(),
            groups: groups.iter().filter_map(compare).collect(),
            baseline_model: self.renamed_model().and_then(|(old, _)| Some(self.names().get(&old)?.to_string())),
        }
    }

    fn close(&mut self, baseline_input: &InputStats, input: &InputStats) {
        for (run, input) in [(&mut self.old, baseline_input), (&mut self.new, input)] {
            run.all.damaged_records = input.lost_records();
            run.sample.sort_by_arrival();
        }
    }

    fn names(&self) -> BTreeMap<usize, &str> {
        self.group_numbers.iter().filter_map(|(name, &number)| Some((number?, name))).collect()
    }

    /// The whole runs, and their groups in order of name.
    fn pairs(&self) -> (RunPair<'_>, Vec<RunPair<'_>>) {
        let renamed = self.renamed_model();
        let mut groups = Vec::new();
        for (number, name) in self.names() {
            let old_number = match renamed {
                Some((old, new)) if number == new => old,
                Some((old, _)) if number == old => continue,
                _ => number,
            };
            groups.push(RunPair {
                group: Some(name.into()),
                old: self.old.part(old_number),
                new: self.new.part(number),
            });
        }
        groups.sort_by(|a, b| a.group.cmp(&b.group));
        (RunPair { group: None, old: self.old.whole(), new: self.new.whole() }, groups)
    }

    /// The numbers of the old and the new name, if each run has one model and they name it differently.
    fn renamed_model(&self) -> Option<(usize, usize)> {
        let (before, after) = (only_model(&self.old)?, only_model(&self.new)?);
        (self.by == GroupKey::Model && before != after).then_some((before, after))
    }
}

/// A name that the server always refused is probably a typo, so it counts only if no model answered.
fn only_model(run: &RunSums) -> Option<usize> {
    let mut models = run.groups.iter().filter(|(_, tally)| tally.answered() > 0 || run.all.answered() == 0);
    let (&number, _) = models.next()?;
    models.next().is_none().then_some(number)
}

fn shared_records(records: u64) -> Option<Mismatch> {
    let message =
        format!("The new logs repeat {} of the baseline, which count only there.", counted(records, "record"));
    (records > 0).then_some(Mismatch { kind: MismatchKind::SameLog, message })
}

fn unmatched(groups: &[RunPair], by: &GroupKey) -> Option<Mismatch> {
    let in_one_run = groups.iter().filter(|pair| pair.old.tally.requests == 0 || pair.new.tally.requests == 0);
    let names: Vec<&str> = in_one_run.filter_map(|pair| pair.group.as_deref()).collect();
    let message = format!("By {by}, these are in only one run: {}.", names.join(", "));
    (!names.is_empty()).then_some(Mismatch { kind: MismatchKind::Groups, message })
}
