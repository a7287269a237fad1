//! vLLM's route that takes token ids and answers with token ids.

use serde_json::json;

use super::openai;
use super::spec::{DoneSignal, FieldTable, PathRule, Prompt, SampleRequest, Spec};
use crate::observe::event::Event;
use crate::observe::field::{Field::*, OutputKind::Answer};

const PATH: &str = "/inference/v1/generate";

// There is text only with `"output_mode":"text"`.
const FIELDS: FieldTable = &[("request_id", Id), ("choices[].text", Text(Answer))];
const TABLES: &[FieldTable] = &[openai::FIELDS, openai::USAGE, FIELDS];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with(PATH)],
    streamed: TABLES,
    whole: TABLES,
    interpret,
    done_signal: DoneSignal::Marker,
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    for choice in event.choices_mut() {
        if choice.token_ids > 0 && !choice.has_output() {
            choice.mark_opaque();
        }
    }
    openai::interpret(event);
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    // We don't have the model's tokenizer, but every vocabulary has the ids below 256.
    let mut body = json!({"token_ids": prompt.text.as_bytes(), "sampling_params": {"max_tokens": prompt.max_tokens}});
    openai::ask_for_usage(prompt, &mut body);
    prompt.post(PATH, body)
}
