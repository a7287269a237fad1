//! How many requests each side counted.

use super::engine::ServerKind;
use super::window::{ALL, Selection, SeriesFilter, is_any};
use crate::record::Outcome;

/// Numbers of requests, as the proxy saw them.
pub(super) struct Traffic {
    pub ended: f64,
    /// Those that ended and that the server did not refuse, so that it may have counted them.
    pub accepted: f64,
    pub succeeded: f64,
    pub completed: f64,
    pub broken_off: f64,
    pub unstreamed: f64,
    pub with_usage: f64,
    pub with_tokens: f64,
    /// At either end of the window. One side may have counted these, and the other not.
    pub open: f64,
}

impl Traffic {
    pub fn new(proxy: &Selection<'_>) -> Self {
        // A series appears only with its first request, so a missing one means none.
        let requests = |keep: SeriesFilter<'_>| proxy.growth("requests", keep).unwrap_or(0.0);
        let ending = |outcome: Outcome| requests(&|labels| is_any(labels, "outcome", &[outcome.name()]));
        let counted =
            |source| proxy.growth("token_counts", &|labels| is_any(labels, "source", &[source])).unwrap_or(0.0);
        let ended = requests(ALL);
        let completed = ending(Outcome::Completed);
        let accepted = ended - ending(Outcome::HttpError);
        let succeeded = completed + ending(Outcome::Empty);
        Self {
            ended,
            accepted,
            succeeded,
            completed,
            broken_off: accepted - succeeded,
            unstreamed: requests(&|labels| {
                is_any(labels, "stream", &["false"]) && is_any(labels, "outcome", &[Outcome::Completed.name()])
            }),
            with_usage: counted("usage"),
            with_tokens: counted("usage") + counted("tokenizer"),
            open: proxy.at_both_ends("requests_in_flight"),
        }
    }
}

/// How many requests the server finished, for whatever reason.
pub(super) fn finished_requests(engine: ServerKind, server: &Selection<'_>) -> Option<f64> {
    match engine {
        ServerKind::Vllm => Some(server.growth("request_success", ALL)? - further_choices(server)),
        ServerKind::Tgi => server.growth("request_success", ALL),
        ServerKind::Sglang => server.growth("num_requests", ALL),
        ServerKind::Llamacpp => None,
    }
}

/// vLLM counts each choice of a request with n > 1 as a finished request. This is how many too many that gives.
pub(super) fn further_choices(vllm: &Selection<'_>) -> f64 {
    let growth = |name| vllm.growth(name, ALL).unwrap_or(0.0);
    growth("request_params_n_sum") - growth("request_params_n_count")
}
