//! OpenAI Responses.

use memchr::memmem;
use serde_json::json;

use super::llamacpp;
use super::spec::{FieldTable, INVOCATIONS, PathRule, Prompt, SampleRequest, Spec};
use crate::observe::event::{Done, Event, Pause, Repeats};
use crate::observe::field::{Field::*, OutputKind, Timing::*};
use crate::observe::refusal::ErrorDetail::Code;
use crate::observe::usage::Count;
use crate::observe::words;

/// A response object is a whole reply, and is also inside the events that open and close a stream.
macro_rules! response_fields {
    ($at:literal) => {
        &[
            (concat!($at, "id"), Id),
            (concat!($at, "model"), Model),
            (concat!($at, "status"), Status),
            (concat!($at, "error"), Error),
            (concat!($at, "error.code"), ErrorDetail(Code)),
            (concat!($at, "error.type"), ErrorDetail(Code)),
            (concat!($at, "output"), Marker),
            (concat!($at, "output[]"), Part),
            (concat!($at, "output[].type"), PartType),
            (concat!($at, "incomplete_details.reason"), FinishReason),
            (concat!($at, "usage.output_tokens"), Tokens(Count::Output)),
            (concat!($at, "usage.input_tokens"), Tokens(Count::Input)),
            (concat!($at, "usage.output_tokens_details.reasoning_tokens"), Tokens(Count::Reasoning)),
            (concat!($at, "usage.output_tokens_details.audio_tokens"), Tokens(Count::MediaOutput)),
            (concat!($at, "usage.total_tokens"), Tokens(Count::Total)),
            (concat!($at, "usage.input_tokens_details.cached_tokens"), Tokens(Count::CachedInput)),
            (concat!($at, "usage.input_tokens_details.cache_write_tokens"), Tokens(Count::WrittenInput)),
            // vLLM
            (concat!($at, "metrics.queue_time_ms"), Timing(QueueMs)),
            (concat!($at, "metrics.time_to_first_token_ms"), Timing(PrefillMs)),
            (concat!($at, "metrics.generation_time_ms"), Timing(DecodeMs)),
            (concat!($at, "metrics.mean_itl_ms"), Timing(ItlMs)),
        ]
    };
}

const EVENT: FieldTable = &[
    ("type", Kind),
    ("delta", Text(OutputKind::Answer)),
    ("output_index", ItemIndex),
    ("item", Part),
    ("item.type", PartType),
    ("item.name", PartText),
    // These nearly always repeat the deltas, so their text is not kept.
    ("item.content[].text", Opaque),
    ("item.content[].refusal", Opaque),
    ("response.output[].content[].text", Opaque),
    ("response.output[].content[].refusal", Opaque),
];

const OUTPUT: FieldTable = &[
    ("output[].content[].text", PartText),
    ("output[].content[].refusal", PartText),
    ("output[].summary[].text", Text(OutputKind::Summary)),
    ("output[].name", PartText),
    ("output[].arguments", PartText),
    ("output[].input", PartText),
    ("output[].code", PartText),
    ("output[].action", Opaque),
    ("output[].result", Opaque),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[
        PathRule::ends_with("/responses"),
        PathRule::ends_with("/responses/compact"),
        // Embeddings have an `input` too.
        INVOCATIONS.whenever_body_has("input[].role"),
        INVOCATIONS.whenever_body_has("instructions"),
        INVOCATIONS.whenever_body_has("previous_response_id"),
    ],
    streamed: &[EVENT, response_fields!("response."), llamacpp::TIMINGS, llamacpp::PROGRESS],
    whole: &[OUTPUT, response_fields!(""), llamacpp::TIMINGS],
    interpret,
    names_its_events: true,
    sample,
    ..Spec::USUAL
};

/// The id in `GET /responses/ID?stream=true`, which reads a stream again. Without `stream`, it is only a poll.
pub fn resumed_response<'a>(path: &'a str, query: &str) -> Option<&'a str> {
    let (before, id) = path.trim_end_matches('/').rsplit_once('/')?;
    let asks_for_stream = |pair: &str| pair.eq_ignore_ascii_case("stream=true") || pair == "stream=1";
    // A parameter in the path is a mistyped query, and may be a key. Base64 has `=` only at its end.
    let is_id = id.trim_end_matches('=').bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    (before.ends_with("/responses") && is_id && query.split('&').any(asks_for_stream)).then_some(id)
}

fn interpret(event: &mut Event) {
    event.usage.include_surplus();
    // Up to 0.33, Ollama says 0 whatever its cache held, and no reply tells its version.
    if event.usage.cached_input == Some(0) && is_ollamas_id(&event.id) {
        event.usage.cached_input = None;
    }
    // Some servers end every stream with `response.completed`, so only the status tells how it went.
    event.error |= words::means_failure(&event.status);
    if event.streamed {
        return interpret_streamed(event);
    }
    match &event.status[..] {
        b"queued" | b"in_progress" => event.done = Done::Queued,
        b"completed" => finish(event, b"completed"),
        b"incomplete" => finish(event, b"incomplete"),
        _ => {}
    }
}

/// Ollama numbers its responses below a million. Other servers' ids are far longer.
fn is_ollamas_id(id: &[u8]) -> bool {
    id.strip_prefix(b"resp_").is_some_and(|number| number.len() <= 6 && number.iter().all(u8::is_ascii_digit))
}

fn interpret_streamed(event: &mut Event) {
    let kind = event.kind.strip_prefix(b"response.").unwrap_or(&event.kind);
    event.recognised |= kind.len() < event.kind.len();
    event.error |= matches!(kind, b"error" | b"failed" | b"cancelled");
    match kind {
        b"output_text.delta" => {}
        b"output_item.added" => {
            event.opens_item = true;
            if event.choice().opaque {
                event.pause = pause_of_item(&event.part_type);
            }
            classify_item(event);
            // Its summary is written between this event and the one that closes it.
            if words::is_compaction(&event.part_type) {
                event.choice().classify(None);
            }
        }
        b"compaction.compacting" => event.reports_work = true,
        // A tool call that has no deltas, such as a click, is whole only here.
        b"output_item.done" => {
            event.repeats = Repeats::Item;
            event.pause = pause_of_item(&event.part_type);
            classify_item(event);
            let choice = event.choice();
            choice.opaque = choice.has_output();
        }
        b"completed" | b"incomplete" => {
            let is_incomplete = kind == b"incomplete" || event.status == b"incomplete";
            event.repeats = Repeats::Reply;
            finish(event, if is_incomplete { b"incomplete" } else { b"completed" });
            if matches!(&event.status[..], b"queued" | b"in_progress") {
                event.done = Done::Unfinished;
                event.finish_reason.clone_from(&event.status);
            }
        }
        _ if kind.ends_with(b"audio.delta") => {
            let choice = event.choice();
            choice.reread_as_media();
            choice.mark_media();
        }
        _ if kind.ends_with(b".partial_image") => {
            event.pause = Some(Pause::Tool);
            event.choice().mark_opaque();
        }
        _ => {
            let output = kind.strip_suffix(b".delta").and_then(kind_of_delta);
            event.choice().classify(output);
        }
    }
}

/// Each new tool brings a delta of its own, so every delta is output unless it is what a tool answered.
fn kind_of_delta(name: &[u8]) -> Option<OutputKind> {
    if name.starts_with(b"reasoning_summary") {
        Some(OutputKind::Summary)
    } else if words::is_reasoning(name) {
        Some(OutputKind::Reasoning)
    } else if memmem::find(name, b"_output").is_some() {
        None
    } else {
        Some(OutputKind::Answer)
    }
}

/// The caller runs its own functions after the reply. Any other tool may have run before its item closed.
fn pause_of_item(item_type: &[u8]) -> Option<Pause> {
    match item_type {
        b"function_call" | b"custom_tool_call" => None,
        _ if words::is_reasoning(item_type) => Some(Pause::Reasoning),
        _ if words::is_compaction(item_type) => Some(Pause::Compaction),
        _ if words::is_tool_call(item_type) || item_type.ends_with(b"_output") => Some(Pause::Tool),
        _ => None,
    }
}

fn classify_item(event: &mut Event) {
    if words::is_reasoning(&event.part_type) {
        event.choice().classify(Some(OutputKind::Reasoning));
    } else if event.part_type.ends_with(b"_output") {
        event.choice().classify(None);
    }
}

fn finish(event: &mut Event, status: &[u8]) {
    event.done = Done::Stream;
    if event.finish_reason.is_empty() {
        event.finish_reason.extend_from_slice(status);
    }
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    prompt.post("/v1/responses", json!({"input": prompt.text, "max_output_tokens": prompt.max_tokens}))
}
