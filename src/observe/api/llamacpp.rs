//! llama.cpp's `/completion` and `/infill`, and the `timings` and `prompt_progress` that it adds to other APIs.

use serde_json::json;

use super::spec::{FieldTable, PathRule, Prompt, SampleRequest, Spec};
use crate::observe::event::{Done, Event};
use crate::observe::field::{self, Field::*, OutputKind::Answer, Timing::*};
use crate::observe::usage::{Count, Covers};

pub(super) const FIELDS: FieldTable = &[
    ("model", Model),
    ("index", Index),
    ("content", Text(Answer)),
    ("tokens[]", TokenId),
    ("stop", Flag(field::Flag::Last)),
    ("stop_type", FinishReason),
    ("tokens_predicted", Tokens(Count::Output)),
    ("tokens_evaluated", Tokens(Count::Input)),
];

pub(super) const TIMINGS: FieldTable = &[
    ("timings.prompt_ms", Timing(PrefillMs)),
    ("timings.predicted_ms", Timing(DecodeMs)),
    ("timings.predicted_n", Timing(DecodedTokens)),
    ("timings.prompt_n", Timing(PromptTokens)),
    ("timings.cache_n", Timing(CachedPromptTokens)),
];

pub(super) const PROGRESS: FieldTable = &[("prompt_progress.processed", Progress)];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with("/completion"), PathRule::ends_with("/infill")],
    prompt_keys: &["prompt"],
    streamed: &[FIELDS, TIMINGS, PROGRESS],
    whole: &[FIELDS, TIMINGS],
    interpret,
    model_lists: &[],
    sample,
    ..Spec::USUAL
};

pub(super) fn interpret(event: &mut Event) {
    let is_cut_short = !event.streamed && event.has(field::Flag::NotLast);
    event.done = if is_cut_short { Done::Unfinished } else { Done::EachChoice };
    event.choice().finished = event.has(field::Flag::Last);
    event.ids_may_be_output = true;
    event.usage.covers = Covers::Choice;
    usage_from_timings(event);
}

/// `timings` holds the server's own counts, and comes whether or not the client asked for usage.
pub(super) fn usage_from_timings(event: &mut Event) {
    let count = |timing| event.timing(timing).map(|count| count as u64);
    let output = count(DecodedTokens);
    let input = count(PromptTokens).map(|fresh| fresh + count(CachedPromptTokens).unwrap_or(0));
    // `tokens_cached` is no count of hits: it is what the slot holds after the reply.
    event.usage.cached_input = event.usage.cached_input.or(count(CachedPromptTokens));
    event.usage.output = event.usage.output.or(output);
    event.usage.input = event.usage.input.or(input);
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    if prompt.path_ends_with("/infill") {
        prompt.post("/infill", json!({"input_prefix": prompt.text, "input_suffix": "", "n_predict": prompt.max_tokens}))
    } else {
        prompt.post("/completion", json!({"prompt": prompt.text, "n_predict": prompt.max_tokens}))
    }
}
