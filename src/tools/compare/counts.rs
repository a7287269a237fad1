//! How many requests the proxy saw, and how many the server should therefore have counted.
//!
//! An engine splits a request into sequences, one for each prompt and choice, and counts each as a request. So the
//! proxy's count is turned into sequences before the two are compared.
//!
//! For example, the proxy passed 10 requests. One had 3 choices, and another was cancelled. For vLLM, `expected` is
//! 9 + 2 = 11 and `accepted` is 12, so with none open, 11 to 12 are `explained`. If vLLM has `finished` 11 and `seen`
//! 12, the sides agree. Had it seen 13, one bypassed the proxy; had it finished 10, one went to another server.

use std::ops::RangeInclusive;

use super::engine::ServerKind;
use super::scrape::SeriesLabels;
use super::window::{ALL, Selection, SeriesFilter, is_any};
use crate::record::{Outcome, Workload};

/// Numbers of requests. Prefill legs are among them, since the server counts those like any other.
pub(super) struct ProxyCounts {
    pub ended: f64,
    /// Those that ended and that the server did not refuse, so that it may have counted them.
    pub accepted: RequestCounts,
    pub succeeded: RequestCounts,
    pub broken_off: f64,
    /// Those that the server timed a first token for, but the proxy could not.
    pub unstreamed: f64,
    /// Of generation alone, like the next two.
    pub completed: f64,
    pub with_usage: f64,
    pub with_tokens: f64,
    pub pooling: f64,
    pub pooling_with_usage: f64,
    /// Transcription and speech.
    pub audio: f64,
    pub prefill_legs: f64,
    /// At either end of the window. One side may have counted these, and the other not.
    pub open: f64,
    /// Their prompts times their choices.
    pub open_sequences: f64,
}

/// A number of requests, and the prompts and choices that they had beyond the first of each.
#[derive(Clone, Copy)]
pub(super) struct RequestCounts {
    pub requests: f64,
    pub further_prompts: f64,
    pub further_choices: f64,
    /// The prompts that had several choices, and so were forked.
    pub forked_prompts: f64,
}

impl RequestCounts {
    fn new(proxy: &Selection<'_>, keep: SeriesFilter<'_>) -> Self {
        let count = |name| proxy.count(name, keep);
        Self {
            requests: count("requests") + count("prefill_legs"),
            further_prompts: count("further_prompts"),
            further_choices: count("further_choices"),
            forked_prompts: count("forked_prompts"),
        }
    }
}

fn ended_as(labels: &SeriesLabels, outcome: Outcome) -> bool {
    is_any(labels, "outcome", &[outcome.name()])
}

fn is_accepted(labels: &SeriesLabels) -> bool {
    !ended_as(labels, Outcome::HttpError)
}

fn workload(labels: &SeriesLabels) -> Workload {
    labels.get("api").map_or(Workload::Generation, |api| Workload::of_api(api))
}

impl ProxyCounts {
    /// Whether any request may have had output tokens.
    pub fn has_generation(&self) -> bool {
        self.accepted.requests + self.open > self.pooling + self.audio + self.prefill_legs
    }

    pub fn new(proxy: &Selection<'_>) -> Self {
        let requests = |keep: SeriesFilter<'_>| proxy.count("requests", keep);
        let accepted_of = |wanted| requests(&|labels| is_accepted(labels) && workload(labels) == wanted);
        let counted = |source| proxy.count("token_counts", &|labels| is_any(labels, "source", &[source]));
        let accepted = RequestCounts::new(proxy, &is_accepted);
        let succeeded = RequestCounts::new(proxy, &|labels| {
            ended_as(labels, Outcome::Completed) || ended_as(labels, Outcome::Empty)
        });
        let prefill_legs = proxy.count("prefill_legs", &is_accepted);
        Self {
            ended: RequestCounts::new(proxy, ALL).requests,
            accepted,
            succeeded,
            broken_off: accepted.requests - succeeded.requests,
            unstreamed: prefill_legs + requests(&|labels| is_accepted(labels) && is_any(labels, "stream", &["false"])),
            completed: requests(&|labels| {
                ended_as(labels, Outcome::Completed) && workload(labels) == Workload::Generation
            }),
            with_usage: counted("usage"),
            with_tokens: counted("usage") + counted("tokenizer"),
            pooling: accepted_of(Workload::Pooling),
            pooling_with_usage: proxy.count("pooling_input_tokens_count", ALL),
            audio: accepted_of(Workload::Transcription) + accepted_of(Workload::Speech),
            prefill_legs,
            open: proxy.at_both_ends("requests_in_flight") + proxy.at_both_ends("other_requests_in_flight"),
            open_sequences: proxy.at_both_ends("sequences_in_flight"),
        }
    }
}

pub(super) struct SequenceCounts {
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
    /// The sequences that the server sent itself as it started. They are in none of the counts above.
    pub warm_up: f64,
}

impl SequenceCounts {
    /// `None` if the server does not count requests.
    pub fn new(engine: ServerKind, traffic: &ProxyCounts, server: &Selection<'_>) -> Option<Self> {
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
        let expected = count_sequences(engine, traffic.succeeded);
        let accepted = count_sequences(engine, traffic.accepted);
        let warm_up = (finished - accepted).min(most_warm_up(engine, traffic, server)).max(0.0);
        Some(Self {
            finished: finished - warm_up,
            seen: seen - warm_up,
            warm_up,
            expected,
            accepted,
            explained: expected - open..=accepted + open,
            has_split_requests: accepted > traffic.accepted.requests,
            has_several_choices: engine != ServerKind::Tgi && traffic.accepted.further_choices > 0.0,
        })
    }
}

pub(super) fn is_streamed(labels: &SeriesLabels) -> bool {
    is_any(labels, "is_streaming", &["true"])
}

/// As it starts, SGLang sends itself an unstreamed prompt for each data-parallel rank, and counts them like any other.
fn most_warm_up(engine: ServerKind, traffic: &ProxyCounts, server: &Selection<'_>) -> f64 {
    if engine != ServerKind::Sglang || server.window.before.is_some() {
        return 0.0;
    }
    let ranks = server.label_value_count("dp_rank").max(1) as f64;
    ranks.min(server.count("num_requests", &|labels| !is_streamed(labels)) - traffic.unstreamed)
}

fn count_sequences(engine: ServerKind, counts: RequestCounts) -> f64 {
    let prompts = counts.requests + counts.further_prompts;
    match engine {
        // TGI gives one choice, however many are asked for.
        ServerKind::Tgi => prompts,
        ServerKind::Vllm | ServerKind::Llamacpp => prompts + counts.further_choices,
        // Before it samples several choices, SGLang sends itself the prompt alone, to fill its cache.
        ServerKind::Sglang => prompts + counts.further_choices + counts.forked_prompts,
    }
}
