//! Text to speech. The reply is raw audio, or events that hold it in base64.

use serde_json::json;

use super::spec::{FieldTable, PathRule, Prompt, SampleRequest, Spec, count_in};
use crate::observe::event::{Done, Event};
use crate::observe::field::Field::*;
use crate::observe::framing::Framing;
use crate::observe::usage::{Count, Usage};

const FIELDS: FieldTable = &[
    ("type", Kind),
    ("audio", Opaque),
    ("usage.input_tokens", Tokens(Count::Input)),
    ("usage.output_tokens", Tokens(Count::Output)),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with("/audio/speech")],
    streamed: &[FIELDS],
    whole: &[FIELDS],
    interpret,
    names_its_events: true,
    other_framing,
    header_usage: |header| {
        Usage::of(count_in(header, "x-vllm-omni-input-tokens"), count_in(header, "x-vllm-omni-output-tokens"))
    },
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    event.error |= event.kind.ends_with(b"error");
    if event.kind == b"speech.audio.done" {
        event.done = Done::Stream;
        event.recognised = true;
    }
}

fn other_framing(media_type: &str) -> Option<Framing> {
    let media_type = media_type.to_ascii_lowercase();
    let is_audio =
        media_type.starts_with("audio/") || matches!(&*media_type, "application/octet-stream" | "application/ogg");
    is_audio.then_some(Framing::Audio)
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    let mut body = json!({"input": prompt.text, "voice": "alloy", "response_format": "pcm"});
    if prompt.stream {
        body["stream_format"] = "audio".into();
    }
    prompt.post_with_model("/v1/audio/speech", body)
}
