//! One figure of both runs, and whether it changed.

use serde::Serialize;

use super::limit::{RunFigure, Statistic};
use super::noise::{Batches, Interval};
use super::sample::{GroupSample, OutcomeClass, SampledRequest};
use crate::diagnose::findings::mean;
use crate::record::{SloResult, percentile, round_ms, share};

/// The risk at each end of a 95% interval.
pub const TAIL_RISK_95: f64 = 0.025;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Worse,
    Better,
    WithinNoise,
    TooFewSamples,
}

/// In milliseconds, tokens a second, or a share from 0 to 1.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Difference {
    pub figure: RunFigure,
    pub baseline: Option<f64>,
    pub new: Option<f64>,
    pub baseline_samples: u64,
    pub new_samples: u64,
    pub samples_needed: u64,
    /// New less baseline.
    pub difference: Option<f64>,
    /// The ends of its interval. They are unknown with too few samples.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub change: Change,
}

impl Difference {
    /// Each end of the interval is wrong with the probability `risk`.
    pub fn between(old: &GroupSample, new: &GroupSample, figure: RunFigure, risk: f64) -> Self {
        // An embedding's latency can't be pooled with a generated reply's, so it counts only where there is none.
        let has_generation = old.requests.iter().chain(&new.requests).any(|request| request.is_generation);
        let old_values = old.series(|request| value(request, figure, has_generation));
        let new_values = new.series(|request| value(request, figure, has_generation));
        let mut result = Self {
            figure,
            baseline: estimate(old, &old_values, figure),
            new: estimate(new, &new_values, figure),
            baseline_samples: old_values.len() as u64,
            new_samples: new_values.len() as u64,
            samples_needed: figure.samples_needed(),
            difference: None,
            low: None,
            high: None,
            change: Change::TooFewSamples,
        };
        let Some((before, after)) = result.baseline.zip(result.new) else { return result };
        result.difference = rounded(after - before);
        if result.baseline_samples.min(result.new_samples) < result.samples_needed {
            return result;
        }

        let batches = Batches::new(&old_values, &new_values, risk);
        let Interval { low, high } = match figure {
            RunFigure::Of(_, Statistic::Mean) => batches.of_mean(),
            RunFigure::Of(_, Statistic::Percentile(percent)) => batches.of_percentile(percent as usize, before, after),
            _ => {
                let margin = batches.margin_of_share();
                Interval { low: after - before - margin, high: (after + margin).min(1.0) - before }
            }
        };
        // No figure falls below zero.
        result.low = rounded(low.max(-before));
        result.high = rounded(high);
        let has_risen = after > before && low > 0.0;
        let has_fallen = after < before && high < 0.0;
        result.change = if !has_risen && !has_fallen {
            Change::WithinNoise
        } else if has_risen == figure.is_better_higher() {
            Change::Better
        } else {
            Change::Worse
        };
        result
    }
}

fn value(request: &SampledRequest, figure: RunFigure, has_generation: bool) -> Option<f64> {
    match figure {
        RunFigure::Of(..) if has_generation && !request.is_generation => None,
        RunFigure::Of(quantity, _) => request.value(quantity),
        RunFigure::Failed => Some(f64::from(request.outcome? == OutcomeClass::Failed)),
        RunFigure::Cancelled => Some(f64::from(request.outcome? == OutcomeClass::Cancelled)),
        RunFigure::Goodput => Some(f64::from(request.slo_result? == SloResult::Good)),
    }
}

fn estimate(run: &GroupSample, values: &[f64], figure: RunFigure) -> Option<f64> {
    let values = values.iter().copied();
    match figure {
        RunFigure::Of(_, Statistic::Mean) => mean(values).map(round_ms),
        RunFigure::Of(_, Statistic::Percentile(percent)) => percentile(values, percent as usize),
        RunFigure::Failed => run.tally.share_of(run.tally.failed),
        RunFigure::Cancelled => run.tally.share_of(run.tally.cancelled),
        RunFigure::Goodput => run.tally.goodput.good_share,
    }
}

/// To six decimals, like a share. Adding zero takes the sign off a negative zero.
fn rounded(value: f64) -> Option<f64> {
    share(value, 1.0).filter(|value| value.is_finite()).map(|value| value + 0.0)
}
