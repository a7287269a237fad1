//! OpenAI chat completions.

use serde_json::json;

use super::spec::{
    DoneSignal, FieldTable, INVOCATIONS, PathRule, Prompt, RAW_PREDICT, STREAM_RAW_PREDICT, SampleRequest, Spec,
};
use super::{llamacpp, openai};
use crate::observe::field::Field::*;
use crate::observe::field::OutputKind::{Answer, Reasoning, Summary};

/// A stream's `delta` and a whole reply's `message` have the same fields.
macro_rules! message_fields {
    ($at:literal) => {
        &[
            (concat!($at, ".content"), Text(Answer)),
            (concat!($at, ".content[]"), Part),
            (concat!($at, ".content[].type"), PartType),
            (concat!($at, ".content[].text"), PartText),
            (concat!($at, ".content[].refusal"), PartText),
            (concat!($at, ".content[].image_url"), Media),
            (concat!($at, ".refusal"), Text(Answer)),
            (concat!($at, ".reasoning"), Spelling(Reasoning, 0)),
            (concat!($at, ".reasoning_content"), Spelling(Reasoning, 1)),
            (concat!($at, ".reasoning_details[].text"), Spelling(Reasoning, 2)),
            (concat!($at, ".reasoning_details[].summary"), Spelling(Summary, 2)),
            (concat!($at, ".thinking_blocks[].thinking"), Spelling(Reasoning, 3)),
            (concat!($at, ".content[].thinking"), Spelling(Reasoning, 4)),
            (concat!($at, ".content[].thinking[].text"), Spelling(Reasoning, 4)),
            (concat!($at, ".content[].summary[].text"), Spelling(Reasoning, 4)),
            (concat!($at, ".tool_calls[].function.name"), Text(Answer)),
            (concat!($at, ".tool_calls[].function.arguments"), Text(Answer)),
            (concat!($at, ".tool_calls[].custom.name"), Text(Answer)),
            (concat!($at, ".tool_calls[].custom.input"), Text(Answer)),
            (concat!($at, ".function_call.name"), Text(Answer)),
            (concat!($at, ".function_call.arguments"), Text(Answer)),
            (concat!($at, ".audio.transcript"), Text(Answer)),
            (concat!($at, ".audio.data"), Media),
            (concat!($at, ".images"), Media),
            (concat!($at, ".executed_tools"), Opaque),
        ]
    };
}

pub(super) const DELTA: FieldTable = message_fields!("choices[].delta");
pub(super) const MESSAGE: FieldTable = message_fields!("choices[].message");

pub(super) static SPEC: Spec = Spec {
    paths: &[
        PathRule::ends_with("/chat/completions"),
        PathRule::ends_with("/chat/completions/batch"),
        INVOCATIONS.if_body_has("messages"),
        RAW_PREDICT.if_body_has("messages"),
        STREAM_RAW_PREDICT.if_body_has("messages"),
    ],
    streamed: &[DELTA, openai::FIELDS, openai::USAGE, llamacpp::TIMINGS, llamacpp::PROGRESS],
    whole: &[MESSAGE, openai::FIELDS, openai::USAGE, llamacpp::TIMINGS],
    interpret: openai::interpret,
    done_signal: DoneSignal::Marker,
    sample,
    ..Spec::USUAL
};

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    let mut body = json!({"messages": prompt.as_messages(), "max_tokens": prompt.max_tokens});
    openai::ask_for_usage(prompt, &mut body);
    prompt.post("/v1/chat/completions", body)
}
