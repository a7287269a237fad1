//! One quantity, as observed and as reported.

use serde::Serialize;

use super::window::Histogram;
use crate::record::round_ms;
use crate::tools::report::share;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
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
}

impl Quantity {
    pub fn is_count(self) -> bool {
        matches!(self, Self::Requests | Self::InputTokens | Self::OutputTokens)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub quantity: Quantity,
    pub observed: Option<f64>,
    pub reported: Option<f64>,
    /// Observed minus reported, only where the two measure the same thing over the same requests.
    pub difference: Option<f64>,
    /// How many samples each mean is of.
    pub observed_samples: Option<u64>,
    pub reported_samples: Option<u64>,
    pub buckets: Vec<Bucket>,
    pub notes: Vec<&'static str>,
}

/// The share of each side's samples at or below an edge that both histograms have.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bucket {
    pub le_ms: f64,
    pub observed_share: f64,
    pub reported_share: f64,
}

impl Row {
    pub(super) fn totals(quantity: Quantity, observed: Option<f64>, reported: Option<f64>) -> Self {
        let (observed, reported) = (observed.map(round_ms), reported.map(round_ms));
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

    /// Means are exact, where a server's buckets are too coarse for quantiles.
    pub(super) fn means(quantity: Quantity, observed: Option<Histogram>, reported: Option<Histogram>) -> Self {
        let reported_samples = reported.as_ref().map(|reported| reported.count as u64);
        let (ours, theirs) = (observed.unwrap_or_default(), reported.unwrap_or_default());
        let mean = |histogram: &Histogram| (histogram.count > 0.0).then(|| histogram.seconds * 1e3 / histogram.count);
        let bucket = |&(le, within): &(f64, f64)| {
            let &(_, reported) = theirs.buckets.iter().find(|(edge, _)| *edge == le)?;
            let (observed_share, reported_share) = (share(within, ours.count)?, share(reported, theirs.count)?);
            Some(Bucket { le_ms: round_ms(le * 1e3), observed_share, reported_share })
        };
        Self {
            observed_samples: Some(ours.count as u64),
            reported_samples,
            buckets: ours.buckets.iter().filter_map(bucket).collect(),
            ..Self::totals(quantity, mean(&ours), mean(&theirs))
        }
    }

    pub(super) fn withhold_difference(&mut self) {
        (self.difference, self.buckets) = (None, Vec::new());
    }

    pub(super) fn note(mut self, note: &'static str) -> Self {
        self.notes.push(note);
        self
    }

    pub(super) fn unlike_if(mut self, is_unlike: bool, why: &'static str) -> Self {
        if is_unlike {
            self.withhold_difference();
            self.notes.push(why);
        }
        self
    }

    pub(super) fn unlike(self, why: &'static str) -> Self {
        self.unlike_if(true, why)
    }
}
