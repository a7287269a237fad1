//! Sets the server's count of requests beside the proxy's.
//!
//! An engine splits a request into sequences, and counts each as a request. So the proxy's count is turned
//! into the engine's unit before the two are compared.
//!
//! For example, the proxy passed 10 requests. One had 3 choices, and another was cancelled. For vLLM, `expected` is
//! 9 + 2 = 11 and `accepted` is 12, so with none open, 11 to 12 are `explained`. If vLLM has `finished` 11 and `seen`
//! 12, the sides agree. Had it seen 13, one bypassed the proxy; had it finished 10, one went to another server.

use std::ops::RangeInclusive;

use super::engine::ServerKind;
use super::traffic::{RequestCounts, Traffic};
use super::window::{ALL, Selection, is_any};

pub(super) struct Census {
    /// The sequences that the server finished without an error. SGLang's may include aborted ones.
    pub finished: f64,
    /// At least this many sequences reached the server, finished or not.
    pub seen: f64,
    /// The sequences of the proxy's successful requests.
    pub expected: f64,
    /// The sequences of all the proxy's requests that the server did not refuse.
    pub accepted: f64,
    /// The counts that the proxy's traffic can account for.
    pub explained: RangeInclusive<f64>,
    /// Whether some request is known to have been several sequences.
    pub has_split_requests: bool,
    pub has_several_choices: bool,
}

impl Census {
    /// `None` if the server does not count requests.
    pub fn new(engine: ServerKind, traffic: &Traffic, server: &Selection<'_>) -> Option<Self> {
        let is_failure = |labels: &_| is_any(labels, "finished_reason", &["abort", "error"]);
        let finished = match engine {
            ServerKind::Vllm | ServerKind::Tgi => server.growth("request_success", &|labels| !is_failure(labels))?,
            ServerKind::Sglang => server.growth("num_requests", ALL)?,
            ServerKind::Llamacpp => return None,
        };
        let mut seen = finished;
        if engine == ServerKind::Vllm {
            // A sequence whose client left is not among vLLM's finished ones, but it has a TTFT. Without
            // this count, each such request could hide one that bypassed the proxy.
            let started = server.count("time_to_first_token_seconds_count", ALL);
            seen = finished.max(started - server.count("request_success", &is_failure));
        }

        let mut open = traffic.open_sequences;
        if engine == ServerKind::Sglang {
            // Each forked prompt has at least one further choice, so there are no more of them than this.
            open += open - traffic.open;
        }
        let expected = sequences(engine, traffic.succeeded);
        let accepted = sequences(engine, traffic.accepted);
        Some(Self {
            finished,
            seen,
            expected,
            accepted,
            explained: expected - open..=accepted + open,
            has_split_requests: accepted > traffic.accepted.requests,
            has_several_choices: engine != ServerKind::Tgi && traffic.accepted.further_choices > 0.0,
        })
    }
}

fn sequences(engine: ServerKind, counts: RequestCounts) -> f64 {
    let prompts = counts.requests + counts.further_prompts;
    match engine {
        // TGI gives one choice, however many are asked for.
        ServerKind::Tgi => prompts,
        ServerKind::Vllm | ServerKind::Llamacpp => prompts + counts.further_choices,
        // Before it samples several choices, SGLang sends itself the prompt alone, to fill its cache.
        ServerKind::Sglang => prompts + counts.further_choices + counts.forked_prompts,
    }
}
