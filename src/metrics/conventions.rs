//! The three `gen_ai.server.*` histograms. They are kept only for OTLP, and no scrape has them.
//!
//! They can't be worked out from ours: our TTFT is counted at once, even if the request then fails, and our E2EL
//! leaves failures out. They are kept beside ours so that the same limits and expiry bound them.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use super::exposition::{LabelSet, ScrapeStep, SeriesValue};
use super::gen_ai::{error_type, operation_name, provider_name};
use super::histogram::{AtomicHistogram, BucketLayout};
use super::key::SeriesKey;
use super::scope::Scope;
use crate::record::{Outcome, Record, RequestClass, UNKNOWN_LABEL};
use crate::support::sync::lock;

pub(super) struct ConventionSpec {
    pub name: &'static str,
    pub help: &'static str,
    pub scope: Scope,
    edges: &'static [f64],
    has_failures: bool,
    milliseconds: fn(&Record) -> Option<f64>,
}

pub(super) const CONVENTIONS: &[ConventionSpec] = &[
    ConventionSpec {
        name: "gen_ai.server.time_to_first_token",
        help: "Time to the first output of a successful request",
        scope: Scope::GENERATION,
        edges: &[0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0],
        has_failures: false,
        milliseconds: |record| record.ttft_ms,
    },
    ConventionSpec {
        name: "gen_ai.server.time_per_output_token",
        help: "Mean time between the output tokens of a successful request",
        scope: Scope::GENERATION,
        edges: &[0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5],
        has_failures: false,
        milliseconds: |record| record.itl_ms,
    },
    ConventionSpec {
        name: "gen_ai.server.request.duration",
        help: "Time to the last output of a request, or to its failure",
        scope: Scope::CALLERS,
        edges: &[0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92],
        has_failures: true,
        milliseconds: |record| Some(record.e2el_ms.unwrap_or(record.duration_ms)),
    },
];

static LAYOUTS: LazyLock<Vec<Arc<BucketLayout>>> =
    LazyLock::new(|| CONVENTIONS.iter().map(|spec| Arc::new(BucketLayout::new(spec.edges))).collect());

/// By the index in `CONVENTIONS`, and then by `error.type`.
#[derive(Debug, Default)]
pub(super) struct ConventionHistograms(Mutex<BTreeMap<(usize, Option<&'static str>), AtomicHistogram>>);

impl ConventionHistograms {
    pub fn add(&self, record: &Record) {
        // With no `error.type`, it would pass for a success.
        if record.outcome == Outcome::Unmeasured {
            return;
        }
        let error = error_type(record.outcome);
        let mut histograms = lock(&self.0);
        for (index, spec) in CONVENTIONS.iter().enumerate() {
            if spec.scope.has(RequestClass::of(record))
                && (spec.has_failures || error.is_none())
                && let Some(ms) = (spec.milliseconds)(record)
            {
                let new = || AtomicHistogram::new(LAYOUTS[index].clone());
                histograms.entry((index, error)).or_insert_with(new).observe(ms / 1e3, record.trace_id.as_deref());
            }
        }
    }

    pub fn series(&self, index: usize, key: &SeriesKey) -> Vec<ScrapeStep> {
        let histograms = lock(&self.0);
        let wanted = histograms.iter().filter(|((kept_index, _), _)| *kept_index == index);
        let series = wanted.map(|((_, error), histogram)| {
            ScrapeStep::Series(attributes(key, *error), SeriesValue::Histogram(histogram.snapshot()))
        });
        series.collect()
    }
}

/// `api` stays, as two APIs can share an operation and a provider.
fn attributes(key: &SeriesKey, error: Option<&'static str>) -> LabelSet {
    let mut labels = key.labels();
    labels.retain(|(name, _)| *name != "model");
    if &*key.model != UNKNOWN_LABEL {
        labels.push(("gen_ai.request.model", key.model.to_string().into()));
    }
    labels.push(("gen_ai.operation.name", operation_name(key.api.name()).into()));
    labels.push(("gen_ai.provider.name", provider_name(key.api.name()).into()));
    labels.extend(error.map(|error| ("error.type", error.into())));
    labels
}
