//! Triton's generate extension. It has no done signal but the end of the body.

use serde_json::json;

use super::spec::{DoneSignal, FieldTable, PathFacts, PathRule, Prompt, SampleRequest, Spec, segment_after};
use crate::observe::event::Event;
use crate::observe::field::{Field::*, OutputKind::Answer};
use crate::observe::usage::{Count, Covers};

const MODELS: &str = "/v2/models/";

const FIELDS: FieldTable = &[
    ("model_name", Model),
    ("text_output", Text(Answer)),
    ("text_output[]", TextOfNextChoice),
    // Sent by the vLLM backend on request.
    ("finish_reason", FinishReason),
    ("finish_reason[]", FinishReason),
    ("num_output_tokens", Tokens(Count::Output)),
    ("num_output_tokens[]", MoreOutputTokens),
    ("num_input_tokens", Tokens(Count::Input)),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with("/generate_stream").within(MODELS), PathRule::ends_with("/generate").within(MODELS)],
    streamed: &[FIELDS],
    whole: &[FIELDS],
    interpret,
    read_path: |path| PathFacts { model: segment_after(MODELS, path), stream: Some(path.ends_with("_stream")) },
    echoes_by_default: true,
    done_signal: DoneSignal::CleanEnd,
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    event.usage.covers = Covers::Event;
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    let action = if prompt.stream { "generate_stream" } else { "generate" };
    // These are the inputs of the vLLM backend.
    let body = json!({
        "text_input": prompt.text,
        "stream": prompt.stream,
        "parameters": {"max_tokens": prompt.max_tokens},
        "exclude_input_in_output": true,
        "return_num_output_tokens": true,
    });
    SampleRequest { path: format!("{MODELS}{}/{action}", prompt.model_for_path()), query: None, body: Some(body) }
}
