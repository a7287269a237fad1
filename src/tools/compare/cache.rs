//! How much of the input each side says came from the prefix cache.

use super::engine::ServerKind;
use super::window::{ALL, Selection};
use crate::record::share;

#[derive(Clone, Copy, Default)]
pub(super) struct CacheHits {
    pub tokens: Option<f64>,
    pub share: Option<f64>,
    pub note: Option<&'static str>,
}

impl CacheHits {
    fn of(cached: f64, input: f64) -> Self {
        Self { tokens: Some(cached), share: share(cached, input), note: None }
    }

    /// `None` unless a reply said how much was cached.
    pub fn observed(proxy: &Selection<'_>) -> Option<Self> {
        let input = proxy.growth("cache_reported_input_tokens", ALL).filter(|&input| input > 0.0)?;
        Some(Self::of(proxy.count("cached_input_tokens", ALL), input))
    }

    /// `None` if the server has no such counter. `input` is its count of input tokens, cached ones included.
    pub fn reported(engine: ServerKind, server: &Selection<'_>, input: Option<f64>) -> Option<Self> {
        let of_input = |cached| Some(Self::of(cached, input?));
        match engine {
            ServerKind::Vllm | ServerKind::Llamacpp => {
                server.growth("prompt_tokens_cached", ALL).and_then(of_input).or_else(|| Self::by_lookups(server))
            }
            // SGLang's counter appears with its first hit.
            ServerKind::Sglang => of_input(server.count("cached_tokens", ALL)),
            ServerKind::Tgi => None,
        }
    }

    /// An older vLLM counts only its cache's lookups. Under Ray, a counter is missing while it is 0.
    fn by_lookups(server: &Selection<'_>) -> Option<Self> {
        const LOOKUPS: &str = "This vLLM counts lookups in its cache, and may look a waiting prompt up more than once.";
        if let Some(queries) = server.growth("prefix_cache_queries", ALL) {
            let hits = server.count("prefix_cache_hits", ALL) + server.count("external_prefix_cache_hits", ALL);
            return Some(Self { note: Some(LOOKUPS), ..Self::of(hits, queries) });
        }
        // Under these still older names, some versions count blocks. That leaves only the share.
        let queries = server.growth("gpu_prefix_cache_queries", ALL)?;
        let share = share(server.count("gpu_prefix_cache_hits", ALL), queries);
        Some(Self { tokens: None, share, note: Some(LOOKUPS) })
    }
}

/// How to get the proxy's figure, where the replies lack it.
pub(super) fn advice(engine: ServerKind) -> &'static str {
    match engine {
        ServerKind::Vllm => {
            "No reply said how much was cached. For the proxy's figure, start vLLM with \
             --enable-prompt-tokens-details, and for streams also --enable-force-include-usage."
        }
        ServerKind::Sglang => {
            "No reply said how much was cached. For the proxy's figure, start SGLang with --enable-cache-report, and \
             for streams also --stream-response-default-include-usage."
        }
        ServerKind::Tgi | ServerKind::Llamacpp => "No reply said how much was cached.",
    }
}
