//! What kinds of request the proxy saw, and how many of each.

use super::scrape::SeriesLabels;
use super::window::{ALL, Selection, SeriesFilter, is_any};
use crate::record::{Outcome, Workload};

/// Numbers of requests. Prefill legs are among them, since the server counts those like any other.
pub(super) struct Traffic {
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

/// Some requests, and what they held besides one prompt and one choice each.
#[derive(Clone, Copy)]
pub(super) struct RequestCounts {
    pub requests: f64,
    pub further_prompts: f64,
    pub further_choices: f64,
    /// The prompts that had several choices.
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

impl Traffic {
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
