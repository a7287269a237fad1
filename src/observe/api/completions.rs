//! OpenAI completions.

use serde_json::json;

use super::spec::{
    DoneSignal, FieldTable, INVOCATIONS, PathRule, Prompt, RAW_PREDICT, STREAM_RAW_PREDICT, SampleRequest, Spec,
};
use super::{chat, llamacpp, openai};
use crate::observe::event::Event;
use crate::observe::field::{Field::*, Flag, OutputKind::Answer};

/// Mistral answers here in the format of chat, and Together in both formats at once.
const TEXT: FieldTable = &[
    ("choices[].text", Spelling(Answer, 0)),
    ("choices[].delta.content", Spelling(Answer, 1)),
    ("choices[].message.content", Spelling(Answer, 1)),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[
        PathRule::ends_with("/completions"),
        INVOCATIONS.if_body_has("prompt"),
        RAW_PREDICT.if_body_has("prompt"),
        STREAM_RAW_PREDICT.if_body_has("prompt"),
    ],
    prompt_keys: &["prompt"],
    streamed: &[
        openai::FIELDS,
        openai::USAGE,
        chat::DELTA,
        TEXT,
        llamacpp::FIELDS,
        llamacpp::TIMINGS,
        llamacpp::PROGRESS,
    ],
    whole: &[openai::FIELDS, openai::USAGE, chat::MESSAGE, TEXT, llamacpp::FIELDS, llamacpp::TIMINGS],
    interpret,
    done_signal: DoneSignal::Marker,
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    // llama.cpp answers `/completions`, without `/v1`, in its own format.
    if event.has(Flag::Last) {
        llamacpp::interpret(event);
    } else {
        openai::interpret(event);
    }
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    let mut body = json!({"prompt": prompt.text, "max_tokens": prompt.max_tokens});
    openai::ask_for_usage(prompt, &mut body);
    prompt.post("/v1/completions", body)
}
