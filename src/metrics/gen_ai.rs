//! OpenTelemetry's GenAI conventions: their names for our APIs and outcomes, which spans use too, and their three
//! `gen_ai.server.*` histograms.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use super::catalog::Scope;
use super::family::{LabelSet, Series, SeriesValue};
use super::histogram::{AtomicHistogram, BucketLayout};
use super::key::SeriesKey;
use crate::observe::Api;
use crate::record::{Record, RequestClass, UNKNOWN_LABEL};
use crate::support::threads::lock;

/// `gen_ai.operation.name`. The conventions have none for rerank, classify or audio, which keep their own.
pub fn operation_name(api: Api) -> &'static str {
    use Api::*;
    match api {
        Chat | Responses | Messages | Ollama | Cohere => "chat",
        Completions | Tgi | Sglang | Llamacpp | Triton | Delta | Tokens => "text_completion",
        Gemini => "generate_content",
        Embeddings | Rerank | Classify | Transcription | Speech => api.name(),
    }
}

/// `gen_ai.provider.name`. A proxy sees whose API is spoken, and not who serves it.
pub fn provider_name(api: Api) -> &'static str {
    use Api::*;
    match api {
        Chat | Completions | Responses | Embeddings | Transcription | Speech => "openai",
        Messages => "anthropic",
        Gemini => "gcp.gen_ai",
        Ollama | Cohere | Tgi | Sglang | Llamacpp | Triton | Delta | Tokens | Rerank | Classify => api.name(),
    }
}

pub(super) struct GenAiSpec {
    pub name: &'static str,
    pub help: &'static str,
    pub scope: Scope,
    edges: &'static [f64],
    has_errors: bool,
    milliseconds: fn(&Record) -> Option<f64>,
}

/// These are kept only for OTLP, and no scrape has them. They can't be worked out from ours: our TTFT is counted at
/// once, even if the request then fails, and our E2EL leaves failures out.
///
/// Each has the edges that the conventions advise, and then more, since a long prompt or reply lies far beyond those.
pub(super) const GEN_AI_HISTOGRAMS: &[GenAiSpec] = &[
    GenAiSpec {
        name: "gen_ai.server.time_to_first_token",
        help: "Time to the first output of a successful request",
        scope: Scope::GENERATION,
        edges: &[
            0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0,
            80.0, 160.0, 640.0, 2560.0,
        ],
        has_errors: false,
        milliseconds: |record| record.ttft_ms,
    },
    GenAiSpec {
        name: "gen_ai.server.time_per_output_token",
        help: "Mean time between the output tokens of a successful request",
        scope: Scope::GENERATION,
        edges: &[0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5, 5.0, 10.0, 20.0, 80.0],
        has_errors: false,
        milliseconds: |record| record.itl_ms,
    },
    GenAiSpec {
        name: "gen_ai.server.request.duration",
        help: "Time to the last output of a request, or to its failure",
        scope: Scope::CALLERS,
        edges: &[
            0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92, 163.84, 327.68,
            655.36, 1310.72, 2621.44, 5242.88,
        ],
        has_errors: true,
        milliseconds: |record| Some(record.e2el_ms.unwrap_or(record.duration_ms)),
    },
];

static LAYOUTS: LazyLock<Vec<Arc<BucketLayout>>> =
    LazyLock::new(|| GEN_AI_HISTOGRAMS.iter().map(|spec| Arc::new(BucketLayout::new(spec.edges))).collect());

/// By the index in `GEN_AI_HISTOGRAMS`, and then by `error.type`.
#[derive(Debug, Default)]
pub(super) struct GenAiHistograms(Mutex<BTreeMap<(usize, Option<&'static str>), AtomicHistogram>>);

impl GenAiHistograms {
    pub fn add(&self, record: &Record) {
        // The conventions know only successes and the server's errors. Anything else would pass for one of those.
        if !record.outcome.is_success() && !record.is_failure() {
            return;
        }
        let error = record.is_failure().then(|| record.outcome.name());
        let mut histograms = lock(&self.0);
        for (index, spec) in GEN_AI_HISTOGRAMS.iter().enumerate() {
            if spec.scope.has(RequestClass::of(record))
                && (spec.has_errors || error.is_none())
                && let Some(ms) = (spec.milliseconds)(record)
            {
                let new = || AtomicHistogram::new(LAYOUTS[index].clone());
                histograms.entry((index, error)).or_insert_with(new).observe(ms / 1e3, record.trace_id.as_deref());
            }
        }
    }

    pub fn series(&self, index: usize, key: &SeriesKey) -> Vec<Series> {
        let histograms = lock(&self.0);
        let wanted = histograms.iter().filter(|((kept_index, _), _)| *kept_index == index);
        let series = wanted
            .map(|((_, error), histogram)| (attributes(key, *error), SeriesValue::Histogram(histogram.snapshot())));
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
    labels.push(("gen_ai.operation.name", operation_name(key.api).into()));
    labels.push(("gen_ai.provider.name", provider_name(key.api).into()));
    labels.extend(error.map(|error| ("error.type", error.into())));
    labels
}
