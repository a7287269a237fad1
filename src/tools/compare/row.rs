//! One quantity, as observed and as reported.

use serde::Serialize;

use super::window::ScrapedHistogram;
use crate::record::{round_ms, share};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Requests,
    InputTokens,
    OutputTokens,
    TtftMs,
    TtftInRepliesMs,
    ItlMs,
    ItlInRepliesMs,
    EventGapMs,
    GeneratingMs,
    E2elMs,
    CachedTokens,
    /// From 0 to 1.
    CachedShare,
}

impl Figure {
    pub fn is_count(self) -> bool {
        matches!(self, Self::Requests | Self::InputTokens | Self::OutputTokens | Self::CachedTokens)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub quantity: Figure,
    pub observed: Option<f64>,
    pub reported: Option<f64>,
    /// Observed minus reported, only where the two measure the same thing over the same requests.
    pub difference: Option<f64>,
    /// How many samples each mean is of.
    pub observed_samples: Option<u64>,
    pub reported_samples: Option<u64>,
    pub buckets: Vec<SharedEdge>,
    pub notes: Vec<&'static str>,
}

/// The share of each side's samples at or below an edge that both histograms have.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SharedEdge {
    pub le_ms: f64,
    pub observed_share: f64,
    pub reported_share: f64,
}

impl Row {
    pub(super) fn totals(quantity: Figure, observed: Option<f64>, reported: Option<f64>) -> Self {
        let observed = observed.map(round_ms);
        let reported = reported.map(round_ms);
        Self {
            quantity,
            observed,
            reported,
            difference: observed.zip(reported).map(|(observed, reported)| round_ms(observed - reported)),
            observed_samples: None,
            reported_samples: None,
            buckets: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// A server's buckets are too coarse to compare quantiles, but a histogram's mean is exact.
    pub(super) fn means(
        quantity: Figure,
        observed: Option<ScrapedHistogram>,
        reported: Option<ScrapedHistogram>,
    ) -> Self {
        let reported_samples = reported.as_ref().map(|reported| reported.count as u64);
        let ours = observed.unwrap_or_default();
        let theirs = reported.unwrap_or_default();
        let mean =
            |histogram: &ScrapedHistogram| (histogram.count > 0.0).then(|| histogram.seconds * 1e3 / histogram.count);
        let bucket = |&(le, within): &(f64, f64)| {
            let &(_, reported) = theirs.buckets.iter().find(|(edge, _)| *edge == le)?;
            let observed_share = share(within, ours.count)?;
            let reported_share = share(reported, theirs.count)?;
            Some(SharedEdge { le_ms: round_ms(le * 1e3), observed_share, reported_share })
        };
        Self {
            observed_samples: Some(ours.count as u64),
            reported_samples,
            buckets: ours.buckets.iter().filter_map(bucket).collect(),
            ..Self::totals(quantity, mean(&ours), mean(&theirs))
        }
    }

    pub(super) fn sample_counts_differ(&self) -> bool {
        self.reported_samples.is_some() && self.observed_samples != self.reported_samples
    }

    /// Two scrapes of a busy replica are never taken at the same moment, so their counts differ a little anyway.
    pub(super) fn sample_counts_differ_widely(&self) -> bool {
        let Some((observed, reported)) = self.observed_samples.zip(self.reported_samples) else { return false };
        observed.abs_diff(reported) > observed / 100
    }

    pub(super) fn withhold_difference(&mut self) {
        self.difference = None;
        self.buckets.clear();
    }

    pub(super) fn note(mut self, note: &'static str) -> Self {
        self.notes.push(note);
        self
    }

    /// Where the two sides do not measure the same thing, a note takes the place of their difference.
    pub(super) fn incomparable_if(mut self, is_incomparable: bool, why: &'static str) -> Self {
        if is_incomparable {
            self.withhold_difference();
            self.notes.push(why);
        }
        self
    }

    pub(super) fn incomparable(self, why: &'static str) -> Self {
        self.incomparable_if(true, why)
    }
}
