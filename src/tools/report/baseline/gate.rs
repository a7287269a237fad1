//! Whether the new run passes `--fail-on`.
//!
//! Each limit is checked in the whole run and in each group. A check passes if it had enough samples and the measured
//! change is within the limit. It fails if the change is beyond both the limit and the noise. Anything else is not
//! judged. The gate's result is that of its worst check.
//!
//! A request that gets no answer leaves the others faster. So each `Setback` has a limit even if none is named.
//!
//! Real traffic nearly always has some rare group, which would never have enough samples. So a small group may lack
//! them, unless it is gone or the few that it has are plainly worse.

use serde::Serialize;
use strum::IntoEnumIterator;

use super::check::GateCheck;
use super::difference::TAIL_RISK_95;
use super::limit::{GateLimit, GateRule, MIN_SAMPLES, RunFigure, Setback};
use super::sample::RunPair;
use super::slo::SloCheck;
use super::unanswered::Unanswered;
use crate::tools::report::options::Analysis;

/// A group is small if it has too few requests for any figure, or less than this share of its run.
const SMALL_SHARE: f64 = 0.05;
/// A group that should have had this many requests is hardly ever absent by chance.
const EXPECTED_REQUESTS: f64 = 5.0;

/// The worse, the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GateResult {
    Passed,
    NotJudged,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub result: GateResult,
    /// Over half of the new run's requests failed.
    pub mostly_failed: bool,
    /// The groups that the baseline served, and the new run has no request of.
    pub missing_groups: Vec<String>,
    pub unanswered: Vec<Unanswered>,
    pub slo: Option<SloCheck>,
    pub slo_of_groups: Vec<SloCheck>,
    pub checks: Vec<GateCheck>,
}

/// The whole run or one group, as the gate weighs it.
#[derive(Clone, Copy, Debug)]
pub struct RunPart<'a> {
    pub pair: &'a RunPair<'a>,
    pub is_small: bool,
    /// Every check is another chance of a false alarm, so the parts share the risk (Bonferroni's correction).
    pub share_of_risk: f64,
}

impl Gate {
    pub(super) fn judge(whole: &RunPair, groups: &[RunPair], rules: &[GateRule], analysis: &Analysis) -> Self {
        // A single group has the same requests as the whole run, so it is not checked twice.
        let groups = if groups.len() > 1 { groups } else { &[] };
        let (missing, present): (Vec<_>, Vec<_>) = groups.iter().partition(|group| is_missing(group, whole));
        // Half of the risk goes to the whole run, so that many groups can't hide a regression of them all.
        let share_of_risk = if groups.is_empty() { 1.0 } else { 0.5 };
        let mut parts = vec![RunPart { pair: whole, is_small: false, share_of_risk }];
        let share_of_risk = 0.5 / groups.len() as f64;
        parts.extend(present.into_iter().map(|pair| RunPart { pair, is_small: is_small(pair, whole), share_of_risk }));

        let has_baseline = whole.old.tally.requests > 0;
        let checks = check_all(&parts, rules, has_baseline, analysis);
        let judged_by_slo = parts[1..].iter().filter(|part| part.pair.new.tally.goodput.judged() > 0);
        let mut gate = Self {
            result: GateResult::Passed,
            mostly_failed: whole.new.tally.share_of(Setback::Failed) > Some(0.5),
            missing_groups: missing.iter().filter_map(|pair| pair.group.clone()).collect(),
            unanswered: parts.iter().copied().filter_map(Unanswered::find).collect(),
            slo: analysis.slo.map(|_| SloCheck::of(parts[0], analysis.slo_target)),
            slo_of_groups: judged_by_slo.map(|&part| SloCheck::of(part, analysis.slo_target)).collect(),
            checks,
        };
        gate.result = gate.worst_result();
        gate
    }

    fn worst_result(&self) -> GateResult {
        let of_limits = self.checks.iter().map(|check| check.result.for_gate());
        let of_slo = self.slo.iter().chain(&self.slo_of_groups).filter(|slo| !slo.is_excused).map(|slo| slo.result);
        of_limits
            .chain(of_slo)
            .chain((!self.missing_groups.is_empty()).then_some(GateResult::NotJudged))
            .chain((!self.unanswered.is_empty()).then_some(GateResult::NotJudged))
            .chain(self.mostly_failed.then_some(GateResult::Failed))
            .fold(GateResult::Passed, GateResult::max)
    }
}

fn check_all(parts: &[RunPart], rules: &[GateRule], has_baseline: bool, analysis: &Analysis) -> Vec<GateCheck> {
    let limits: Vec<&GateLimit> = rules.iter().filter_map(GateRule::limit).collect();
    let is_named = |&setback: &Setback| limits.iter().any(|limit| limit.figure == RunFigure::Share(setback));
    let mut checks = Vec::new();
    for &part in parts {
        let risk = TAIL_RISK_95 * part.share_of_risk / limits.len() as f64;
        let applying = limits.iter().filter(|limit| applies(limit.figure, part.pair));
        checks.extend(applying.map(|limit| GateCheck::of_limit(part, limit, risk)));
        for setback in Setback::iter().filter(|setback| !is_named(setback)) {
            if has_baseline {
                checks.push(GateCheck::of_default(part, setback));
            } else if setback != Setback::Failed {
                // The SLO itself counts the failures.
                checks.push(GateCheck::without_baseline(part, setback, analysis.slo_target));
            }
        }
    }
    checks
}

/// No number of requests would give an embedding model a TTFT, so that limit is not held against it.
fn applies(figure: RunFigure, pair: &RunPair) -> bool {
    let mut requests = pair.old.requests.iter().chain(&pair.new.requests);
    match figure {
        _ if pair.group.is_none() => true,
        RunFigure::Of(quantity, _) => requests.any(|request| request.should_have(quantity)),
        RunFigure::Goodput => requests.any(|request| request.slo_result.is_some()),
        RunFigure::Share(_) => true,
    }
}

fn is_small(group: &RunPair, whole: &RunPair) -> bool {
    let is_few = |requests: u64, all: u64| requests < MIN_SAMPLES || (requests as f64) < SMALL_SHARE * all as f64;
    is_few(group.old.tally.requests, whole.old.tally.requests)
        && is_few(group.new.tally.requests, whole.new.tally.requests)
}

fn is_missing(group: &RunPair, whole: &RunPair) -> bool {
    // A shorter run may well lack a rare group. A longer one says no more of how common the group is.
    let scale = (whole.new.tally.requests as f64 / whole.old.tally.requests as f64).min(1.0);
    group.new.tally.requests == 0 && group.old.tally.answered() as f64 * scale >= EXPECTED_REQUESTS
}
