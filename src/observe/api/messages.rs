//! Anthropic Messages.

use serde_json::json;

use super::llamacpp;
use super::spec::{FieldTable, PathRule, Prompt, RAW_PREDICT, STREAM_RAW_PREDICT, SampleRequest, Spec};
use crate::observe::event::{Done, Event, Pause, Repeats};
use crate::observe::field::{Field::*, OutputKind};
use crate::observe::usage::Count;

const ON_VERTEX: &str = "/publishers/anthropic/";

const USAGE: FieldTable = &[
    ("type", Kind),
    ("usage.output_tokens", Tokens(Count::Output)),
    ("usage.output_tokens_details.thinking_tokens", Tokens(Count::Reasoning)),
    ("usage.input_tokens", Tokens(Count::Input)),
    ("usage.cache_read_input_tokens", Tokens(Count::CacheRead)),
    ("usage.cache_creation_input_tokens", Tokens(Count::CacheWrite)),
    ("usage.iterations[]", Pass),
    ("usage.iterations[].type", PassType),
    ("usage.iterations[].output_tokens", PassTokens(Count::Output)),
    ("usage.iterations[].input_tokens", PassTokens(Count::Input)),
    ("usage.iterations[].cache_read_input_tokens", PassTokens(Count::CacheRead)),
    ("usage.iterations[].cache_creation_input_tokens", PassTokens(Count::CacheWrite)),
];

// `message.usage.output_tokens` is left out: it is a placeholder, not a count.
const EVENT: FieldTable = &[
    ("message", Marker),
    ("message.id", Id),
    ("message.model", Model),
    ("message.usage.input_tokens", Tokens(Count::Input)),
    ("message.usage.cache_read_input_tokens", Tokens(Count::CacheRead)),
    ("message.usage.cache_creation_input_tokens", Tokens(Count::CacheWrite)),
    // A call that the model's own code makes comes whole, in the opening event.
    ("message.content[].name", Opaque),
    ("message.content[].text", Opaque),
    ("message.stop_reason", FinishReason),
    ("content_block.type", PartType),
    ("content_block.name", Text(OutputKind::Answer)),
    ("content_block.text", Text(OutputKind::Answer)),
    ("content_block.thinking", Text(OutputKind::Reasoning)),
    ("delta.text", Text(OutputKind::Answer)),
    ("delta.partial_json", Text(OutputKind::Answer)),
    ("delta.thinking", Text(OutputKind::Reasoning)),
    ("delta.type", PartType),
    // The summary that compacts a conversation.
    ("delta.content", Opaque),
    ("delta.stop_reason", FinishReason),
];

const MESSAGE: FieldTable = &[
    ("id", Id),
    ("model", Model),
    ("stop_reason", FinishReason),
    ("content", Marker),
    ("content[].text", Text(OutputKind::Answer)),
    ("content[].thinking", Text(OutputKind::Reasoning)),
    ("content[].name", Opaque),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with("/v1/messages"), RAW_PREDICT.within(ON_VERTEX), STREAM_RAW_PREDICT.within(ON_VERTEX)],
    streamed: &[USAGE, EVENT, llamacpp::PROGRESS],
    whole: &[USAGE, MESSAGE],
    interpret,
    names_its_events: true,
    headers: &[("anthropic-version", "2023-06-01")],
    // Anthropic has a header of its own, but the servers that imitate it take a bearer token.
    key_headers: &[("authorization", "Bearer "), ("x-api-key", "")],
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    event.pause = match &event.part_type[..] {
        b"thinking" => Some(Pause::Reasoning),
        b"redacted_thinking" => Some(Pause::RedactedReasoning),
        b"compaction_delta" => Some(Pause::Tool),
        block if block.ends_with(b"_tool_result") => Some(Pause::Tool),
        _ => None,
    };
    if let Some(passes) = &event.passes {
        passes.include_in(&mut event.usage);
    }
    if event.finish_reason == b"compaction" {
        event.choice().mark_opaque();
        event.repeats = Repeats::Reply;
    }
    match &event.kind[..] {
        b"message_stop" => {
            event.done = Done::Stream;
            event.recognised = true;
        }
        b"ping" => event.recognised = true,
        b"error" => event.error = true,
        _ => {}
    }
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    prompt.post("/v1/messages", json!({"messages": prompt.as_messages(), "max_tokens": prompt.max_tokens}))
}
