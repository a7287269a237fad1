//! Text Generation Inference's `/generate` and `/generate_stream`.

use serde_json::json;

use super::spec::{FieldTable, INVOCATIONS, PathFacts, PathRule, Prompt, SampleRequest, Spec};
use crate::observe::event::{Done, Event};
use crate::observe::field::{self, Field::*, OutputKind::Answer};
use crate::observe::usage::Count;

const DETAILS: FieldTable = &[
    ("details.finish_reason", FinishReason),
    ("details.generated_tokens", Tokens(Count::Output)),
    ("details.input_length", Tokens(Count::Input)),
];

const EVENT: FieldTable = &[
    // A count of the tokens so far, not the number of a choice.
    ("index", Tokens(Count::Output)),
    ("token.text", Text(Answer)),
    ("token.special", Flag(field::Flag::Special)),
    // Null until the last event, where it repeats all the text.
    ("generated_text", Flag(field::Flag::Last)),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[
        PathRule::ends_with("/generate_stream"),
        PathRule::ends_with("/generate").if_body_has("inputs"),
        // TEI takes `inputs` on these two paths as well, so that key says nothing.
        INVOCATIONS.if_body_has("parameters"),
        PathRule::ROOT.if_body_has("parameters"),
    ],
    streamed: &[DETAILS, EVENT],
    whole: &[DETAILS, &[("generated_text", Text(Answer))]],
    interpret,
    read_path: |path| PathFacts { model: None, stream: path.ends_with("_stream").then_some(true) },
    model_lists: &[],
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    if event.has(field::Flag::Special) {
        event.choice().classify(None);
    }
    if event.has(field::Flag::Last) {
        event.done = Done::Stream;
    }
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    let path = if prompt.stream { "/generate_stream" } else { "/generate" };
    prompt.post(
        path,
        json!({"inputs": prompt.text, "parameters": {"max_new_tokens": prompt.max_tokens, "details": true}}),
    )
}
