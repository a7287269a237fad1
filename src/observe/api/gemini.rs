//! Gemini `generateContent` and `streamGenerateContent`.

use serde_json::json;

use super::spec::{Fields, PathFacts, PathRule, Prompt, SampleRequest, Spec};
use crate::observe::event::{Done, Event};
use crate::observe::field::Field::*;

const FIELDS: Fields = &[
    ("responseId", Id),
    ("modelVersion", Model),
    ("candidates", Marker),
    ("candidates[]", Choice),
    ("candidates[].index", Index),
    ("candidates[].finishReason", FinishReason),
    ("candidates[].content.parts[]", Part),
    ("candidates[].content.parts[].text", PartText),
    ("candidates[].content.parts[].thought", Thought),
    ("candidates[].content.parts[].functionCall", Opaque),
    ("candidates[].content.parts[].executableCode", Opaque),
    ("candidates[].content.parts[].inlineData", Opaque),
    ("promptFeedback.blockReason", FinishReason),
    ("usageMetadata.candidatesTokenCount", OutputTokens),
    ("usageMetadata.thoughtsTokenCount", ReasoningTokens),
    ("usageMetadata.promptTokenCount", InputTokens),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with(":streamGenerateContent"), PathRule::ends_with(":generateContent")],
    streamed: &[FIELDS],
    whole: &[FIELDS],
    interpret,
    read_path: |path| PathFacts {
        model: path.rsplit_once("/models/").and_then(|(_, rest)| rest.split(':').next()),
        stream: Some(path.ends_with(":streamGenerateContent")),
    },
    streams_as_json_array: true,
    key_headers: &[("x-goog-api-key", "")],
    model_lists: &["/v1beta/models", "/v1/models"],
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    event.done = Done::EachChoice;
    if event.model.starts_with(b"models/") {
        event.model.drain(.."models/".len());
    }
    // Unlike the other APIs' counts, this one leaves reasoning out.
    if let Some(thoughts) = event.usage.reasoning {
        event.usage.output = Some(event.usage.output.unwrap_or(0) + thoughts);
    }
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    let action = if prompt.stream { "streamGenerateContent" } else { "generateContent" };
    let body = json!({
        "contents": [{"role": "user", "parts": [{"text": prompt.text}]}],
        "generationConfig": {"maxOutputTokens": prompt.max_tokens},
    });
    let path = format!("/v1beta/models/{}:{action}", prompt.model_for_path());
    SampleRequest { path, query: prompt.stream.then_some("alt=sse"), body: Some(body) }
}
