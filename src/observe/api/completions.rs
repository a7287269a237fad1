//! OpenAI completions.

use serde_json::json;

use super::spec::{DoneSignal, Fields, PathRule, Prompt, SampleRequest, Spec};
use super::{llamacpp, openai};
use crate::observe::event::Event;
use crate::observe::field::{Field::*, Flag, OutputKind::Answer};

const FIELDS: Fields = &[("choices[].text", Text(Answer))];
const TABLES: &[Fields] = &[openai::FIELDS, FIELDS, llamacpp::FIELDS, llamacpp::TIMINGS];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with("/completions")],
    streamed: TABLES,
    whole: TABLES,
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
