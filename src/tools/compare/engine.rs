//! The engines whose metrics are compared, and how to tell them by their metrics' names.
//!
//! A wrapper may change what comes before each name: Ray adds `ray_`, and NIM drops `vllm:`. So the prefix is found in the
//! scrape. It is whatever ends in an engine's name, or nothing at all where vLLM's metrics stand bare.

use std::cmp::Reverse;

use serde::Serialize;
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use super::scrape::ScrapedMetrics;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumIter, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
pub enum ServerKind {
    #[strum(serialize = "vLLM")]
    Vllm,
    #[strum(serialize = "SGLang")]
    Sglang,
    #[strum(serialize = "TGI")]
    Tgi,
    #[strum(serialize = "llama.cpp")]
    Llamacpp,
}

impl ServerKind {
    pub fn title(self) -> &'static str {
        self.into()
    }

    /// What the engine itself puts before each name.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Vllm => "vllm_",
            Self::Sglang => "sglang_",
            Self::Tgi => "tgi_",
            Self::Llamacpp => "llamacpp_",
        }
    }

    /// The label that names the model. TGI and llama.cpp serve one model, and have none.
    pub(super) fn model_label(self) -> Option<&'static str> {
        matches!(self, Self::Vllm | Self::Sglang).then_some(MODEL_LABEL)
    }
}

const MODEL_LABEL: &str = "model_name";

/// The engines' plain counters that are compared, without their prefix.
pub(super) const ENGINE_COUNTERS: [&str; 13] = [
    "request_success",
    "num_requests",
    "prompt_tokens",
    "generation_tokens",
    "tokens_predicted",
    "tokens_predicted_seconds",
    "prompt_tokens_cached",
    "cached_tokens",
    "prefix_cache_hits",
    "prefix_cache_queries",
    "external_prefix_cache_hits",
    "gpu_prefix_cache_hits",
    "gpu_prefix_cache_queries",
];

/// Any one of these names could be another program's, so it takes a whole row. The second is there before any request.
const BARE_VLLM: [&[&str]; 2] = [
    &["request_success", "prompt_tokens", "generation_tokens", "time_to_first_token_seconds_count"],
    &["num_requests_running", "num_requests_waiting", "gpu_cache_usage_perc"],
];

/// The engine whose metrics these are, and what comes before each of their names.
pub(super) fn find(metrics: &ScrapedMetrics) -> Option<(ServerKind, String)> {
    let named = metrics
        .keys()
        .flat_map(|name| ServerKind::iter().filter_map(|engine| Some((engine, prefix_in(name, engine)?))));
    let is_by_model = |name: &&str| {
        metrics.get(*name).is_some_and(|series| series.keys().any(|labels| labels.contains_key(MODEL_LABEL)))
    };
    let bare = BARE_VLLM.iter().any(|names| names.iter().all(is_by_model)).then_some((ServerKind::Vllm, ""));

    // A wrapper's own metrics may have the engine's name in them too.
    let counters =
        |prefix| ENGINE_COUNTERS.iter().filter(|name| metrics.contains_key(&format!("{prefix}{name}"))).count();
    let best = named.chain(bare).min_by_key(|&(_, prefix)| (Reverse(counters(prefix)), prefix.len()));
    best.map(|(engine, prefix)| (engine, prefix.into()))
}

/// The start of `name`, up to and with the engine's own prefix.
fn prefix_in(name: &str, engine: ServerKind) -> Option<&str> {
    let start = name.find(engine.prefix())?;
    (start == 0 || name[..start].ends_with('_')).then(|| &name[..start + engine.prefix().len()])
}
