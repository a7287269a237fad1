//! Speech to text. OpenAI streams events of its own, while vLLM and SGLang stream as on chat.

use serde_json::json;

use super::spec::{DoneSignal, FieldTable, PathRule, Prompt, SampleRequest, Spec};
use super::{chat, openai};
use crate::observe::event::{Done, Event, Repeats};
use crate::observe::field::{Field::*, OutputKind::Answer};
use crate::observe::framing::Framing;
use crate::observe::usage::Count;

const FIELDS: FieldTable = &[
    ("type", Kind),
    ("delta", Text(Answer)),
    ("text", Text(Answer)),
    ("usage.input_tokens", Tokens(Count::Input)),
    ("usage.output_tokens", Tokens(Count::Output)),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with("/audio/transcriptions"), PathRule::ends_with("/audio/translations")],
    takes_form: true,
    streamed: &[FIELDS, chat::DELTA, openai::FIELDS, openai::USAGE],
    whole: &[FIELDS, openai::FIELDS, openai::USAGE],
    interpret,
    done_signal: DoneSignal::Marker,
    other_framing,
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    event.error |= event.kind == b"error";
    if matches!(&event.kind[..], b"transcript.text.done" | b"transcription.done") {
        event.done = Done::Stream;
        event.repeats = Repeats::Reply;
        event.recognised = true;
    }
}

/// The response formats `text`, `srt` and `vtt`.
fn other_framing(media_type: &str) -> Option<Framing> {
    let types = ["text/plain", "text/vtt", "text/srt", "application/x-subrip"];
    types.iter().any(|known| media_type.eq_ignore_ascii_case(known)).then_some(Framing::Bytes)
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    prompt.post("/v1/audio/transcriptions", json!({"stream_include_usage": prompt.stream}))
}
