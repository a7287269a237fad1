//! One limit, held against the whole run or one group.

use serde::Serialize;

use super::difference::{Change, Difference, Series, TAIL_RISK_95};
use super::gate::{GateResult, RunPart};
use super::limit::{GateLimit, MIN_SAMPLES, Quantity, RunFigure, Setback, Tolerance};
use super::load::is_lighter;
use super::noise::{margin_of_share, mean};
use super::sample::{RunPair, SampledRequest};
use super::stretch::Stretch;
use crate::support::text::percent;

/// Unless it is named, a setback's share may rise only as far as chance takes it this often,
const CHANCE: f64 = 0.01;
/// and in the whole run no further than this, however noisy.
const MAX_SETBACK_RISE: f64 = 0.05;
/// The risk that noise alone fails one of those limits.
const RISK_OF_DEFAULT: f64 = 0.002;

/// The worse, the less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckResult {
    Failed,
    /// So many requests could not be read, or lack the figure, that the rest don't speak for the run.
    TooManyUnknown,
    /// The new run had shorter prompts or replies, so its speed proves nothing.
    LighterWork,
    /// Many requests met a setback, and only a baseline could show that this is usual.
    NeedsBaseline,
    /// Beyond the limit, but not beyond the noise.
    WithinNoise,
    TooFewSamples,
    /// Too few samples, in a group that is excused for that.
    SmallGroup,
    WithinLimit,
}

impl CheckResult {
    pub fn for_gate(self) -> GateResult {
        match self {
            Self::Failed => GateResult::Failed,
            Self::SmallGroup | Self::WithinLimit => GateResult::Passed,
            _ => GateResult::NotJudged,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct GateCheck {
    pub limit: String,
    pub is_default: bool,
    pub group: Option<String>,
    pub result: CheckResult,
    #[serde(flatten)]
    pub difference: Difference,
    /// The part of the run that is beyond the limit, if the run as a whole does not fail.
    pub stretch: Option<Stretch>,
    #[serde(skip)]
    pub tolerance: Tolerance,
}

impl GateCheck {
    pub(super) fn of_limit(part: RunPart, limit: &GateLimit, risk: f64) -> Self {
        let series = Series::of(part.pair, limit.figure);
        let difference = series.difference(risk);
        let mut result = judge(part, &series, &difference, limit);
        let mut stretch = None;
        if matches!(result, CheckResult::WithinLimit | CheckResult::WithinNoise) {
            stretch = Stretch::beyond(limit, &series, risk);
        }
        if let Some(stretch) = stretch {
            result = if stretch.is_within_noise { CheckResult::WithinNoise } else { CheckResult::Failed };
        }
        let is_of_speed = !matches!(limit.figure, RunFigure::Share(_));
        if result == CheckResult::WithinLimit
            && is_of_speed
            && is_lighter(part.pair, RISK_OF_DEFAULT * part.share_of_risk)
        {
            result = CheckResult::LighterWork;
        }
        let group = part.pair.group.clone();
        Self {
            limit: limit.text.clone(),
            is_default: false,
            group,
            result,
            difference,
            stretch,
            tolerance: limit.tolerance,
        }
    }

    pub(super) fn of_default(part: RunPart, setback: Setback) -> Self {
        let figure = RunFigure::Share(setback);
        let by_chance = Series::of(part.pair, figure).margin_of_share(CHANCE * part.share_of_risk).unwrap_or(0.0);
        // In a group, a few requests make several points.
        let allowed = by_chance.min(if part.pair.group.is_none() { MAX_SETBACK_RISE } else { 1.0 });
        let text = format!("{figure}=+{}", percent(allowed));
        let limit = GateLimit { figure, tolerance: Tolerance::Absolute(allowed), text };
        Self { is_default: true, ..Self::of_limit(part, &limit, RISK_OF_DEFAULT * part.share_of_risk) }
    }

    /// The share itself is held to the limit, which is looser if the SLO's target is.
    pub(super) fn without_baseline(part: RunPart, setback: Setback, slo_target: f64) -> Self {
        let figure = RunFigure::Share(setback);
        let allowed = (1.0 - slo_target).clamp(MAX_SETBACK_RISE, 0.5);
        let difference = Series::of(part.pair, figure).difference(RISK_OF_DEFAULT);
        let result = match difference.new {
            share if share <= Some(allowed) => CheckResult::WithinLimit,
            _ if part.is_small && difference.new_samples < MIN_SAMPLES => CheckResult::SmallGroup,
            _ if setback == Setback::Unreadable => CheckResult::TooManyUnknown,
            _ => CheckResult::NeedsBaseline,
        };
        Self {
            limit: format!("{figure}=+{}", percent(allowed)),
            is_default: true,
            group: part.pair.group.clone(),
            result,
            difference,
            stretch: None,
            tolerance: Tolerance::Absolute(allowed),
        }
    }
}

fn judge(part: RunPart, series: &Series, difference: &Difference, limit: &GateLimit) -> CheckResult {
    let is_beyond = difference.baseline.zip(difference.new).is_some_and(|(old, new)| limit.is_exceeded(old, new));
    match difference.change {
        Change::TooFewSamples => {
            let could_be_judged = difference.baseline_samples >= difference.samples_needed;
            let is_plainly_worse = is_beyond && series.is_plainly_worse(TAIL_RISK_95 * part.share_of_risk);
            let is_excused = part.is_small && !could_be_judged && !is_plainly_worse;
            if is_excused { CheckResult::SmallGroup } else { CheckResult::TooFewSamples }
        }
        _ if is_beyond && is_for_want_of_figures(part.pair, limit) => CheckResult::TooManyUnknown,
        Change::Worse if is_beyond => CheckResult::Failed,
        _ if is_too_often_unknown(part, difference) => CheckResult::TooManyUnknown,
        _ if is_beyond => CheckResult::WithinNoise,
        _ => CheckResult::WithinLimit,
    }
}

/// What could not be measured is never good, but it is no proof of a worse server either.
fn is_for_want_of_figures(pair: &RunPair, limit: &GateLimit) -> bool {
    match limit.figure {
        RunFigure::Share(Setback::Unreadable) => true,
        RunFigure::Goodput => {
            let (old, new) = (pair.old.tally.goodput, pair.new.tally.goodput);
            !limit.is_exceeded(old.good_share.unwrap_or(0.0), new.best_possible_share())
        }
        _ => false,
    }
}

fn is_too_often_unknown(part: RunPart, difference: &Difference) -> bool {
    match difference.figure {
        RunFigure::Share(Setback::Unreadable) => difference.baseline >= Some(0.5) || difference.new >= Some(0.5),
        RunFigure::Of(quantity, _) => is_lacking_more_often(part.pair, quantity, RISK_OF_DEFAULT * part.share_of_risk),
        _ => false,
    }
}

/// Not every answer has every figure, so the baseline says how many may lack it.
fn is_lacking_more_often(pair: &RunPair, quantity: Quantity, risk: f64) -> bool {
    let has_generation = pair.has_generation();
    let lacks = |request: &SampledRequest| {
        let counts = request.setback.is_none() && request.is_generation == has_generation;
        counts.then(|| f64::from(request.value(quantity).is_none()))
    };
    let (old, new) = (pair.old.series(lacks), pair.new.series(lacks));
    if old.is_empty() || new.is_empty() {
        return false;
    }
    let (before, after) = (mean(&old), mean(&new));
    after - before > margin_of_share(&old, new.len(), before, after, risk)
}
