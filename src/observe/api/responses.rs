//! OpenAI Responses.

use serde_json::json;

use super::llamacpp;
use super::spec::{Fields, PathRule, Prompt, SampleRequest, Spec};
use crate::observe::event::{Done, Event};
use crate::observe::field::{Field::*, OutputKind, Timing::*};

/// A response object is a whole reply, and is also inside the events that open and close a stream.
macro_rules! response_fields {
    ($at:literal) => {
        &[
            (concat!($at, "id"), Id),
            (concat!($at, "model"), Model),
            (concat!($at, "error"), Error),
            (concat!($at, "incomplete_details.reason"), FinishReason),
            (concat!($at, "usage.output_tokens"), OutputTokens),
            (concat!($at, "usage.input_tokens"), InputTokens),
            (concat!($at, "usage.output_tokens_details.reasoning_tokens"), ReasoningTokens),
            // vLLM
            (concat!($at, "metrics.queue_time_ms"), Timing(QueueMs)),
            (concat!($at, "metrics.time_to_first_token_ms"), Timing(PrefillMs)),
            (concat!($at, "metrics.generation_time_ms"), Timing(DecodeMs)),
            (concat!($at, "metrics.mean_itl_ms"), Timing(ItlMs)),
        ]
    };
}

const EVENT: Fields = &[("type", Kind), ("delta", Text(OutputKind::Answer)), ("item.name", Text(OutputKind::Answer))];

const OUTPUT: Fields = &[
    ("status", Kind),
    ("output", Marker),
    ("output[].content[].text", Text(OutputKind::Answer)),
    ("output[].content[].refusal", Text(OutputKind::Answer)),
    ("output[].summary[].text", Text(OutputKind::Summary)),
    ("output[].name", Text(OutputKind::Answer)),
    ("output[].arguments", Text(OutputKind::Answer)),
    ("output[].input", Text(OutputKind::Answer)),
    ("output[].code", Text(OutputKind::Answer)),
    ("output[].action", Opaque),
    ("output[].result", Opaque),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with("/responses")],
    streamed: &[EVENT, response_fields!("response."), llamacpp::TIMINGS],
    whole: &[OUTPUT, response_fields!(""), llamacpp::TIMINGS],
    interpret,
    names_its_events: true,
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    // What is left is an event's type, or a whole reply's status.
    let kind = event.kind.strip_prefix(b"response.").unwrap_or(&event.kind);
    event.recognised |= kind.len() < event.kind.len();
    event.error |= matches!(kind, b"error" | b"failed" | b"cancelled");
    if matches!(kind, b"completed" | b"incomplete") {
        event.done = Done::Stream;
        if event.finish_reason.is_empty() {
            event.finish_reason.extend_from_slice(kind);
        }
    }
    if !event.streamed {
        return;
    }
    let output = match kind {
        b"reasoning_text.delta" | b"reasoning.delta" => Some(OutputKind::Reasoning),
        b"reasoning_summary_text.delta" => Some(OutputKind::Summary),
        b"output_text.delta"
        | b"refusal.delta"
        | b"output_item.added"
        | b"function_call_arguments.delta"
        | b"custom_tool_call_input.delta"
        | b"mcp_call_arguments.delta"
        | b"code_interpreter_call_code.delta"
        | b"shell_call_command.delta"
        | b"audio.transcript.delta" => Some(OutputKind::Answer),
        b"audio.delta" => return event.choice().mark_opaque(),
        // Each `*.done` event repeats what was streamed.
        _ => None,
    };
    event.choice().classify(output);
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    prompt.post("/v1/responses", json!({"input": prompt.text, "max_output_tokens": prompt.max_tokens}))
}
