//! Ollama's `/api/chat` and `/api/generate`.

use serde_json::json;

use super::spec::{FieldTable, PathRule, Prompt, SampleRequest, Spec};
use crate::observe::event::{Done, Event};
use crate::observe::field::{self, Field::*, OutputKind, Timing::*};
use crate::observe::refusal::ErrorDetail::Code;
use crate::observe::usage::Count;

const FIELDS: FieldTable = &[
    ("model", Model),
    ("message.content", Text(OutputKind::Answer)),
    ("message.thinking", Text(OutputKind::Reasoning)),
    ("message.tool_calls", Opaque),
    ("response", Text(OutputKind::Answer)),
    ("thinking", Text(OutputKind::Reasoning)),
    ("tool_calls", Opaque),
    ("image", Opaque),
    // The steps of an image that are done.
    ("completed", Progress),
    ("done", Flag(field::Flag::Last)),
    ("done_reason", FinishReason),
    ("status", ErrorDetail(Code)),
    ("eval_count", Tokens(Count::Output)),
    ("prompt_eval_count", Tokens(Count::Input)),
    ("prompt_eval_cached_count", Tokens(Count::CachedInput)),
    ("total_duration", Timing(TotalNanoseconds)),
    ("load_duration", Timing(LoadNanoseconds)),
    ("prompt_eval_duration", Timing(PrefillNanoseconds)),
    ("eval_duration", Timing(DecodeNanoseconds)),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with("/api/chat"), PathRule::ends_with("/api/generate")],
    streamed: &[FIELDS],
    whole: &[FIELDS],
    interpret,
    streams_by_default: true,
    streams_as_lines: true,
    model_lists: &["/api/tags", "/v1/models"],
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    if event.has(field::Flag::Last) {
        event.done = Done::Stream;
    } else if !event.streamed && event.has(field::Flag::NotLast) {
        event.done = Done::Unfinished;
    }
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    let options = json!({"num_predict": prompt.max_tokens});
    if prompt.path_ends_with("/generate") {
        prompt.post("/api/generate", json!({"prompt": prompt.text, "options": options}))
    } else {
        prompt.post("/api/chat", json!({"messages": prompt.as_messages(), "options": options}))
    }
}
