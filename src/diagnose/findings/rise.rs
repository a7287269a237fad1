//! The stretches in which one model's TTFT stood above its earlier level by more than noise.
//!
//! A model's sample of up to 8,192 streams is cut where its level changes. A stretch is a rise if its TTFT is 1.5 times
//! that of the streams before it. That takes six streams on each side, or more if TTFT varies, so a log that is slow from
//! its start has no rise. One with no known cause must be 2.5 times.
//!
//! A few much slower streams hardly move the level. So the slowest of every 20 are searched too, which takes 240 streams.

use std::ops::Range;

use serde::Serialize;

use super::causes::{BEYOND_MACHINE_NOISE, BeforeAndAfter, NOTABLE, RiseCause};
use super::conditions::Conditions;
use super::sample::StreamSample;
use super::segments::segments;
use crate::record::{Period, percentile};

/// Nobody notices less, however large a factor it is.
const MIN_ADDED_MS: f64 = 20.0;
const MAX_WARM_UP: usize = 3;
/// Under steady load, chance makes queues that last fewer requests than this.
const LASTING_QUEUE: f64 = 500.0;
/// The slowest of this many streams in a row stands for their p95.
pub const TAIL_OF: usize = 20;

#[derive(Clone, Debug, Serialize)]
pub struct Rise {
    pub model: String,
    #[serde(flatten)]
    pub period: Period,
    /// Whether only the slowest streams got slower. `before` and `after` then describe the slowest in every 20.
    pub tail_only: bool,
    pub before: Conditions,
    pub after: Conditions,
    #[serde(skip)]
    pub causes: Vec<RiseCause>,
    /// What it added to all its requests' TTFT together.
    #[serde(skip)]
    pub added_ms: f64,
    /// The share of their streaming time that they lost to other requests' prefill.
    #[serde(skip)]
    pub interrupted_share: f64,
}

/// `samples` are in order of arrival, and each stands for `weight` streams.
pub fn rises(model: &str, samples: &[StreamSample], weight: f64) -> Vec<Rise> {
    let samples = without_warm_up(samples);
    let mut rises = level_rises(model, samples, weight);

    // A few much slower streams hardly move the level of all, so the slowest are searched as a series of their own.
    let slowest = |block: &[StreamSample]| block.iter().copied().max_by(|a, b| a.ttft_ms.total_cmp(&b.ttft_ms));
    let tail: Vec<StreamSample> = samples.chunks_exact(TAIL_OF).filter_map(slowest).collect();
    let mut tail_rises = level_rises(model, &tail, weight);
    tail_rises.retain(|of_tail| !rises.iter().any(|of_all| of_all.period.overlaps(of_tail.period)));
    rises.extend(tail_rises.into_iter().map(|rise| Rise { tail_only: true, ..rise }));
    rises
}

fn level_rises(model: &str, samples: &[StreamSample], weight: f64) -> Vec<Rise> {
    let levels: Vec<f64> = samples.iter().map(|sample| sample.ttft_ms.max(1.0).ln()).collect();
    let mut segments = segments(&levels).into_iter().peekable();
    let mut baseline: Vec<StreamSample> = Vec::new();
    let mut rises = Vec::new();
    while let Some(mut range) = segments.next() {
        let causes_in = |stretch| BeforeAndAfter::of_rise(&baseline, stretch).map(|change| change.causes());
        if let Some(causes) = causes_in(&samples[range.clone()]) {
            // Segments in a row that rose for the same reasons are one incident.
            let is_alike = |next: &Range<usize>| causes_in(&samples[next.clone()]).as_ref() == Some(&causes);
            while let Some(next) = segments.next_if(is_alike) {
                range.end = next.end;
            }
        }
        let stretch = &samples[range];
        if let Some(rise) = judge(model, &baseline, stretch, samples.len(), weight) {
            rises.push(rise);
            continue;
        }
        // A log may begin with a warm-up or an incident, which is no level to compare with.
        if stretch.len() >= baseline.len() && BeforeAndAfter::of_rise(stretch, &baseline).is_some() {
            baseline.clear();
        }
        baseline.extend(stretch);
    }
    rises
}

/// The first requests find every cache cold. In a short baseline, their TTFT would pass for noise that hides a rise.
fn without_warm_up(samples: &[StreamSample]) -> &[StreamSample] {
    let next = samples.iter().skip(MAX_WARM_UP).take(2 * MAX_WARM_UP);
    let slowest_ms = next.map(|sample| sample.ttft_ms).fold(0.0, f64::max);
    let last_slow = samples.iter().take(MAX_WARM_UP).rposition(|sample| sample.ttft_ms > 2.0 * slowest_ms);
    &samples[last_slow.map_or(0, |index| index + 1)..]
}

fn judge(model: &str, baseline: &[StreamSample], stretch: &[StreamSample], all: usize, weight: f64) -> Option<Rise> {
    let change = BeforeAndAfter::of_rise(baseline, stretch)?;
    let BeforeAndAfter { before, after, ttft, .. } = change;
    let added_ms = after.ttft_mean_ms? - before.ttft_mean_ms?;
    // The longer the log, the more stretches have a chance to look slow.
    let errors = 3.4 + 0.35 * (all as f64).ln();
    if ttft.at_least(errors) <= 1.0 || added_ms < MIN_ADDED_MS {
        return None;
    }

    let causes = change.causes();
    let requests = stretch.len() as f64 * weight;
    let stands_out = match causes[..] {
        [] => ttft.at_least(3.0) >= BEYOND_MACHINE_NOISE,
        [RiseCause::Queueing] => {
            requests >= LASTING_QUEUE
                || change.has_surge()
                || (stretch.len() * 10 >= all && is_a_new_load(baseline, stretch))
        }
        _ => true,
    };
    if !stands_out {
        return None;
    }
    let sum = |value: fn(&StreamSample) -> f64| stretch.iter().map(value).sum::<f64>();
    Some(Rise {
        model: model.into(),
        period: Period { start: stretch.first()?.wait.start, end: stretch.last()?.wait.end },
        tail_only: false,
        before,
        after,
        causes,
        added_ms: added_ms * requests,
        interrupted_share: sum(|sample| sample.interrupted_ms) / sum(|sample| sample.streaming_ms).max(1.0),
    })
}

/// Whether notably more requests were open than had been before.
fn is_a_new_load(baseline: &[StreamSample], stretch: &[StreamSample]) -> bool {
    let open = |samples: &[StreamSample], percent| {
        percentile(samples.iter().map(|sample| sample.concurrency), percent).unwrap_or(0.0)
    };
    // The first requests of a new load find free slots, and so fall in the baseline.
    let earlier = &baseline[..baseline.len().saturating_sub(3)];
    let most = open(earlier, 100);
    // A load that varied before will vary more by chance, and one that was held will not.
    let factor = if open(earlier, 50) == most { NOTABLE } else { 2.5 };
    open(stretch, 80) >= (factor * most).max(most + 2.0)
}
