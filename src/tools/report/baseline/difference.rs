//! One figure of both runs, and whether it changed.

use serde::Serialize;

use super::limit::{RunFigure, Setback, Statistic};
use super::noise::{Batches, Interval, margin_of_share};
use super::sample::{GroupSample, RunPair, SampledRequest};
use crate::record::{SloResult, share};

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

/// What each request of both runs adds to one figure, in order of arrival. For a share, that is 0 or 1.
#[derive(Debug)]
pub struct Series {
    figure: RunFigure,
    pub old: Vec<f64>,
    pub new: Vec<f64>,
    before: Option<f64>,
    after: Option<f64>,
}

impl Series {
    pub fn of(pair: &RunPair, figure: RunFigure) -> Self {
        let has_generation = pair.has_generation();
        let old = pair.old.series(|request| value(request, figure, has_generation));
        let new = pair.new.series(|request| value(request, figure, has_generation));
        Self { figure, before: estimate(&pair.old, &old, figure), after: estimate(&pair.new, &new, figure), old, new }
    }

    pub fn margin_of_share(&self, risk: f64) -> Option<f64> {
        let (before, after) = self.before.zip(self.after)?;
        let has_samples = !self.old.is_empty() && !self.new.is_empty();
        has_samples.then(|| margin_of_share(&self.old, self.new.len(), before, after, risk))
    }

    /// For runs with too few samples for the figure itself: whether those few are worse beyond their noise.
    pub fn is_plainly_worse(&self, risk: f64) -> bool {
        let interval = if self.figure.is_share() {
            self.interval_of_share(risk)
        } else {
            Batches::of_few(&self.old, &self.new, risk).map(|batches| batches.of_mean())
        };
        interval.is_some_and(|Interval { low, high }| self.figure.worsening(low).min(self.figure.worsening(high)) > 0.0)
    }

    fn interval_of_share(&self, risk: f64) -> Option<Interval> {
        let (before, after, margin) = (self.before?, self.after?, self.margin_of_share(risk)?);
        Some(Interval { low: after - before - margin, high: (after + margin).min(1.0) - before })
    }

    fn interval(&self, risk: f64) -> Option<Interval> {
        let RunFigure::Of(_, statistic) = self.figure else { return self.interval_of_share(risk) };
        let batches = Batches::new(&self.old, &self.new, risk);
        Some(match statistic {
            Statistic::Mean => batches.of_mean(),
            Statistic::Percentile(percent) => batches.of_percentile(percent as usize, self.before?, self.after?),
        })
    }

    /// Each end of the interval is wrong with the probability `risk`.
    pub fn difference(&self, risk: f64) -> Difference {
        let figure = self.figure;
        let mut result = Difference {
            figure,
            baseline: self.before,
            new: self.after,
            baseline_samples: self.old.len() as u64,
            new_samples: self.new.len() as u64,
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

        let Some(Interval { low, high }) = self.interval(risk) else { return result };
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
        RunFigure::Share(setback) => {
            let counts = setback == Setback::Unreadable || request.setback != Some(Setback::Unreadable);
            counts.then(|| f64::from(request.setback == Some(setback)))
        }
        RunFigure::Goodput => Some(f64::from(request.slo_result? == SloResult::Good)),
    }
}

fn estimate(run: &GroupSample, values: &[f64], figure: RunFigure) -> Option<f64> {
    match figure {
        RunFigure::Of(_, statistic) => statistic.of(values),
        RunFigure::Share(setback) => run.tally.share_of(setback),
        RunFigure::Goodput => run.tally.goodput.good_share,
    }
}

/// To six decimals, like a share. Adding zero takes the sign off a negative zero.
fn rounded(value: f64) -> Option<f64> {
    share(value, 1.0).filter(|value| value.is_finite()).map(|value| value + 0.0)
}
