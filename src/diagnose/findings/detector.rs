//! The one detector: in which stretches does a series stand higher than chance would put it?
//!
//! It finds the stretch that best divides the series into a high part and the rest, and keeps that if the evidence
//! outweighs the number of places that were tried. Then it sets the stretch aside and looks again.

use std::ops::Range;

use super::statistics::mean;

/// A stretch needs this many values, and as many to compare with.
pub const MIN_LENGTH: usize = 5;
const MAX_STRETCHES: usize = 6;
/// However steady a series has been, it is taken to vary by 5%.
const MIN_VARIANCE: f64 = 0.05 * 0.05;

#[derive(Clone, Copy, Debug)]
pub enum Series {
    /// Logarithms of times. A stretch must be this many times the rest.
    Times(f64),
    /// Logarithms of times over those of peers. A stretch must be this many times theirs, and may be the whole series.
    Ratios(f64),
    /// 1 for a request that something befell, and else 0.
    Events,
}

#[derive(Clone, Debug)]
pub struct Stretch {
    pub range: Range<usize>,
    /// The logarithm of how much likelier the values are with it than without.
    pub evidence: f64,
}

/// The evidence that chance seldom gives anywhere among this many values.
pub fn beyond_chance(values: usize) -> f64 {
    (values.max(1) as f64).ln() + 5.0
}

/// The clearest comes first. `tried` counts the values of all the series that are searched for the same thing.
pub fn stretches(values: &[f64], series: Series, tried: usize) -> Vec<Stretch> {
    let mut left: Vec<usize> = (0..values.len()).collect();
    let mut found = Vec::new();
    while found.len() < MAX_STRETCHES {
        let rest: Vec<f64> = left.iter().map(|&index| values[index]).collect();
        let Some((range, gain)) = Scan::new(&rest, series).best() else { break };
        let evidence = gain / noise(&rest, &range, series);
        if evidence < beyond_chance(tried) {
            break;
        }
        found.push(Stretch { range: left[range.start]..left[range.end - 1] + 1, evidence });
        left.drain(range);
    }
    found
}

/// The evidence that `events` among `count` came more often than at this rate.
pub fn evidence_above(rate: f64, events: f64, count: f64) -> f64 {
    let at_that_rate = events * rate.ln() + (count - events) * (1.0 - rate).ln();
    if events > rate * count { likelihood(events, count) - at_that_rate } else { 0.0 }
}

/// The logarithm of the chance of just these events, at their own rate.
fn likelihood(events: f64, count: f64) -> f64 {
    let term = |part: f64| if part > 0.0 { part * (part / count).ln() } else { 0.0 };
    term(events) + term(count - events)
}

/// The variance about the two levels. Neighbours that are alike say less than strangers would, and so widen it.
fn noise(values: &[f64], high: &Range<usize>, series: Series) -> f64 {
    if matches!(series, Series::Events) {
        return 1.0;
    }
    let inside = mean(values[high.clone()].iter().copied()).unwrap_or(0.0);
    let outside = mean(values[..high.start].iter().chain(&values[high.end..]).copied()).unwrap_or(0.0);
    let level = |index| if high.contains(&index) { inside } else { outside };
    let errors: Vec<f64> = values.iter().enumerate().map(|(index, value)| value - level(index)).collect();
    let variance = errors.iter().map(|error| error * error).sum::<f64>() / (errors.len() - 2) as f64 + MIN_VARIANCE;
    let covariance = mean(errors.windows(2).map(|pair| pair[0] * pair[1])).unwrap_or(0.0);
    let likeness = (covariance / variance).clamp(0.0, 0.8);
    variance * (1.0 + likeness) / (1.0 - likeness)
}

struct Scan {
    /// Of the values before each index.
    sums: Vec<f64>,
    series: Series,
}

impl Scan {
    fn new(values: &[f64], series: Series) -> Self {
        let mut sums = vec![0.0];
        for value in values {
            sums.push(sums[sums.len() - 1] + value);
        }
        Self { sums, series }
    }

    /// It tries a grid of lengths and places, and then moves each end of the best. So its time is linear.
    fn best(&self) -> Option<(Range<usize>, f64)> {
        let count = self.sums.len() - 1;
        let lengths = std::iter::successors(Some(MIN_LENGTH), |length| Some(length + length / 4));
        let places = |length: usize| {
            let starts = (0..count - length).step_by(length.div_ceil(6)).chain([count - length]);
            starts.map(move |start| start..start + length)
        };
        let (mut range, _) = self.best_of(lengths.take_while(|&length| length <= count).flat_map(places))?;
        for _ in 0..2 {
            (range, _) = self.best_of((0..range.end).map(|start| start..range.end))?;
            (range, _) = self.best_of((range.start..count).map(|last| range.start..last + 1))?;
        }
        self.best_of([range].into_iter())
    }

    fn best_of(&self, ranges: impl Iterator<Item = Range<usize>>) -> Option<(Range<usize>, f64)> {
        ranges.filter_map(|range| Some((range.clone(), self.gain(range)?))).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The evidence for a stretch, before noise is allowed for.
    fn gain(&self, range: Range<usize>) -> Option<f64> {
        let (all, total) = ((self.sums.len() - 1) as f64, self.sums[self.sums.len() - 1]);
        let (count, sum) = (range.len() as f64, self.sums[range.end] - self.sums[range.start]);
        if range.len() < MIN_LENGTH {
            return None;
        }
        let rise = || (all - count >= MIN_LENGTH as f64).then(|| sum / count - (total - sum) / (all - count));
        match self.series {
            Series::Times(factor) => {
                rise().filter(|&rise| rise >= factor.ln()).map(|rise| rise * rise * count * (all - count) / all / 2.0)
            }
            Series::Ratios(factor) => (sum / count >= factor.ln()).then(|| sum * sum / count / 2.0),
            Series::Events => (rise()? > 0.0)
                .then(|| likelihood(sum, count) + likelihood(total - sum, all - count) - likelihood(total, all)),
        }
    }
}
