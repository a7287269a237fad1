//! Cohere's chat API, version 2, which vLLM can serve too.

use serde_json::json;

use super::spec::{FieldTable, PathRule, Prompt, SampleRequest, Spec};
use crate::observe::event::{Done, Event};
use crate::observe::field::Field::*;
use crate::observe::field::OutputKind::{Answer, Reasoning};
use crate::observe::usage::Count;

// `usage.billed_units` is left out: it counts what is charged for, not what the model read and wrote.
const EVENT: FieldTable = &[
    ("id", Id),
    ("type", Kind),
    ("delta.message", Marker),
    ("delta.message.content.text", Text(Answer)),
    ("delta.message.content.thinking", Text(Reasoning)),
    ("delta.message.tool_plan", Text(Reasoning)),
    ("delta.message.tool_calls.function.name", Text(Answer)),
    ("delta.message.tool_calls.function.arguments", Text(Answer)),
    ("delta.finish_reason", FinishReason),
    ("delta.error", Error),
    ("delta.usage.tokens.input_tokens", Tokens(Count::Input)),
    ("delta.usage.cached_tokens", Tokens(Count::CachedInput)),
    ("delta.usage.tokens.output_tokens", Tokens(Count::Output)),
];

const WHOLE: FieldTable = &[
    ("id", Id),
    ("message.content[].text", Text(Answer)),
    ("message.content[].thinking", Text(Reasoning)),
    ("message.tool_plan", Text(Reasoning)),
    ("message.tool_calls[].function.name", Text(Answer)),
    ("message.tool_calls[].function.arguments", Text(Answer)),
    ("finish_reason", FinishReason),
    ("usage.tokens.input_tokens", Tokens(Count::Input)),
    ("usage.cached_tokens", Tokens(Count::CachedInput)),
    ("usage.tokens.output_tokens", Tokens(Count::Output)),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with("/v2/chat")],
    streamed: &[EVENT],
    whole: &[WHOLE],
    interpret,
    names_its_events: true,
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    if event.kind == b"message-end" {
        event.done = Done::Stream;
        event.recognised = true;
    }
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    prompt.post("/v2/chat", json!({"messages": prompt.as_messages(), "max_tokens": prompt.max_tokens}))
}
