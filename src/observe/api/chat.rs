//! OpenAI chat completions.

use serde_json::json;

use super::spec::{DoneSignal, Fields, PathRule, Prompt, SampleRequest, Spec};
use super::{llamacpp, openai};
use crate::observe::field::{Field::*, OutputKind::Answer};

/// A stream's `delta` and a whole reply's `message` have the same fields.
macro_rules! message_fields {
    ($at:literal) => {
        &[
            (concat!($at, ".content"), Text(Answer)),
            (concat!($at, ".content[].text"), Text(Answer)),
            (concat!($at, ".refusal"), Text(Answer)),
            (concat!($at, ".reasoning"), Reasoning { spelling: 0 }),
            (concat!($at, ".reasoning_content"), Reasoning { spelling: 1 }),
            (concat!($at, ".reasoning_details[].text"), Reasoning { spelling: 2 }),
            (concat!($at, ".reasoning_details[].summary"), Reasoning { spelling: 2 }),
            (concat!($at, ".thinking_blocks[].thinking"), Reasoning { spelling: 3 }),
            (concat!($at, ".tool_calls[].function.name"), Text(Answer)),
            (concat!($at, ".tool_calls[].function.arguments"), Text(Answer)),
            (concat!($at, ".tool_calls[].custom.name"), Text(Answer)),
            (concat!($at, ".tool_calls[].custom.input"), Text(Answer)),
            (concat!($at, ".function_call.name"), Text(Answer)),
            (concat!($at, ".function_call.arguments"), Text(Answer)),
            (concat!($at, ".audio.transcript"), Text(Answer)),
            (concat!($at, ".audio.data"), Opaque),
            (concat!($at, ".images"), Opaque),
        ]
    };
}

const DELTA: Fields = message_fields!("choices[].delta");
const MESSAGE: Fields = message_fields!("choices[].message");

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with("/chat/completions")],
    streamed: &[openai::FIELDS, llamacpp::TIMINGS, DELTA],
    whole: &[openai::FIELDS, llamacpp::TIMINGS, MESSAGE],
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
