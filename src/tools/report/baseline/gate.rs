//! Whether the new run passes `--fail-on`.
//!
//! It fails if the whole run or one group is worse beyond both a limit and the noise. It also fails, with no allowance
//! for noise, if the SLO is missed, if over half of its requests failed, or if failures rose as in an outage.
//!
//! It is not judged if the whole run has too few samples for a limit, or if a figure is beyond its limit and twice as bad,
//! yet within the noise. Otherwise it passes.
//!
//! All limits and groups share a 2.5% risk of a false alarm, so each one that is added widens the others' intervals.

use serde::Serialize;

use super::difference::{Change, Difference, TAIL_RISK_95};
use super::limit::{GateLimit, GateRule, MIN_SAMPLES, RunFigure, Tolerance};
use super::sample::{GroupSample, RunTally};
use crate::tools::report::options::Analysis;

/// The chance that noise alone fails any of the given limits. We aim at one false alarm in 20 runs at most. The noise
/// is itself only an estimate, so this and the next together take about half of that.
const RISK_OF_LIMITS: f64 = TAIL_RISK_95;
const RISK_OF_DEFAULTS: f64 = 0.002;
/// Requests that fail or are given up leave the others faster, so these shares always have a limit.
const DEFAULT_LIMITS: [RunFigure; 2] = [RunFigure::Failed, RunFigure::Cancelled];
const DEFAULT_POINTS: f64 = 5.0;
/// A rise in the failed share is an outage from this size, and from this many standard errors.
const OUTAGE_SHARE: f64 = 0.1;
const OUTAGE_ERRORS: f64 = 4.0;

/// The worse, the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GateResult {
    Passed,
    NotJudged,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckResult {
    Failed,
    TooFewSamples,
    /// Beyond the limit and twice as bad, but not beyond the noise.
    TooNoisy,
    /// Beyond the limit, but not beyond the noise.
    WithinNoise,
    WithinLimit,
}

/// One limit, in one group or in all.
#[derive(Debug, Serialize)]
pub struct GateCheck {
    pub limit: String,
    pub is_default: bool,
    pub group: Option<String>,
    pub result: CheckResult,
    #[serde(flatten)]
    pub difference: Difference,
    #[serde(skip)]
    pub tolerance: Tolerance,
}

#[derive(Debug, Serialize)]
pub struct SloCheck {
    pub result: GateResult,
    pub target: f64,
    pub good_share: Option<f64>,
    pub samples: u64,
    pub samples_needed: u64,
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub result: GateResult,
    /// Over half of the new run's requests failed.
    pub mostly_failed: bool,
    pub slo: Option<SloCheck>,
    pub checks: Vec<GateCheck>,
}

/// Both runs' parts of one group, or with no name, both whole runs.
#[derive(Debug)]
pub struct RunPair<'a> {
    pub group: Option<String>,
    pub old: GroupSample<'a>,
    pub new: GroupSample<'a>,
}

impl Gate {
    pub fn without_baseline(new: &RunTally, analysis: &Analysis) -> Self {
        Self::judge(new, analysis, Vec::new())
    }

    pub(super) fn with_baseline(new: &RunTally, analysis: &Analysis, rules: &[GateRule], pairs: &[&RunPair]) -> Self {
        let mut limits = Vec::new();
        for rule in rules {
            if let GateRule::Limit(limit) = rule {
                limits.push(limit.clone());
            }
        }
        let mut checks = check_all(&limits, pairs, false);
        if !limits.is_empty() {
            checks.extend(check_all(&defaults_beside(&limits), pairs, true));
        }
        Self::judge(new, analysis, checks)
    }

    fn judge(new: &RunTally, analysis: &Analysis, checks: Vec<GateCheck>) -> Self {
        let mostly_failed = 2 * new.failed > new.measured();
        let slo = analysis.slo.map(|_| check_slo(new, analysis.slo_target));
        let mut result = slo.as_ref().map_or(GateResult::Passed, |slo| slo.result);
        // Real traffic nearly always has some rare group, so only the whole run must be large enough.
        let is_too_short =
            checks.iter().any(|check| check.result == CheckResult::TooFewSamples && check.group.is_none());
        if is_too_short || checks.iter().any(|check| check.result == CheckResult::TooNoisy) {
            result = result.max(GateResult::NotJudged);
        }
        if mostly_failed || checks.iter().any(|check| check.result == CheckResult::Failed) {
            result = GateResult::Failed;
        }
        Self { result, mostly_failed, slo, checks }
    }
}

fn defaults_beside(limits: &[GateLimit]) -> Vec<GateLimit> {
    let missing = DEFAULT_LIMITS.into_iter().filter(|&figure| limits.iter().all(|limit| limit.figure != figure));
    let tolerance = Tolerance::Absolute(DEFAULT_POINTS / 100.0);
    missing.map(|figure| GateLimit { figure, tolerance, text: format!("{figure}=+{DEFAULT_POINTS}%") }).collect()
}

fn check_slo(new: &RunTally, target: f64) -> SloCheck {
    let samples = new.goodput.judged();
    let good_share = new.goodput.good_share;
    let result = if samples < MIN_SAMPLES {
        GateResult::NotJudged
    } else if good_share < Some(target) {
        GateResult::Failed
    } else {
        GateResult::Passed
    };
    SloCheck { result, target, good_share, samples, samples_needed: MIN_SAMPLES }
}

fn check_all(limits: &[GateLimit], pairs: &[&RunPair], is_default: bool) -> Vec<GateCheck> {
    // Every check is another chance of a false alarm, so they share the risk (Bonferroni's correction). Half of it
    // goes to the whole run, so that many groups can't hide a regression of them all.
    let groups = pairs.iter().filter(|pair| pair.group.is_some() && can_be_judged(pair)).count();
    let risk_of_limit = if is_default { RISK_OF_DEFAULTS } else { RISK_OF_LIMITS } / limits.len() as f64;
    let mut checks = Vec::new();
    for pair in pairs {
        let risk = match (groups, &pair.group) {
            (0, _) => risk_of_limit,
            (_, None) => risk_of_limit / 2.0,
            (_, Some(_)) => risk_of_limit / 2.0 / groups as f64,
        };
        for limit in limits {
            let difference = Difference::between(&pair.old, &pair.new, limit.figure, risk);
            checks.push(GateCheck {
                limit: limit.text.clone(),
                is_default,
                group: pair.group.clone(),
                result: check(&difference, limit.tolerance),
                difference,
                tolerance: limit.tolerance,
            });
        }
    }
    checks
}

fn can_be_judged(pair: &RunPair) -> bool {
    pair.old.requests.len().min(pair.new.requests.len()) as u64 >= MIN_SAMPLES
}

fn check(difference: &Difference, tolerance: Tolerance) -> CheckResult {
    let Some((baseline, rise)) = difference.baseline.zip(difference.difference) else {
        return CheckResult::TooFewSamples;
    };
    let worsening = if difference.figure.is_better_higher() { -rise } else { rise };
    let allowed = match tolerance {
        Tolerance::Relative(share) => share * baseline,
        Tolerance::Absolute(amount) => amount,
    };
    match difference.change {
        Change::TooFewSamples => CheckResult::TooFewSamples,
        _ if worsening <= allowed => CheckResult::WithinLimit,
        Change::Worse => CheckResult::Failed,
        _ if is_outage(difference, baseline, rise) => CheckResult::Failed,
        _ if is_twice_as_bad(difference.figure, baseline, baseline + rise) => CheckResult::TooNoisy,
        Change::Better | Change::WithinNoise => CheckResult::WithinNoise,
    }
}

/// Such a figure is no pass, even if the noise could explain it.
fn is_twice_as_bad(figure: RunFigure, old: f64, new: f64) -> bool {
    !figure.is_share() && old.max(new) >= 2.0 * old.min(new)
}

/// Failures that come all at once are a single event, which the noise always explains. A large one must not pass,
/// so here each request counts by itself.
fn is_outage(difference: &Difference, baseline: f64, rise: f64) -> bool {
    if difference.figure != RunFigure::Failed || rise < OUTAGE_SHARE {
        return false;
    }
    let share = baseline + rise / 2.0;
    let weight = 1.0 / difference.baseline_samples as f64 + 1.0 / difference.new_samples as f64;
    rise > OUTAGE_ERRORS * (share * (1.0 - share) * weight).sqrt()
}
