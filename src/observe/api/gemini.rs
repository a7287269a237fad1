//! Gemini `generateContent` and `streamGenerateContent`.

use serde_json::json;

use super::spec::{FieldTable, PathFacts, PathRule, Prompt, SampleRequest, Spec, model_in_path};
use crate::observe::event::{Done, Event};
use crate::observe::field::{self, Field::*};
use crate::observe::usage::Count;

const FIELDS: FieldTable = &[
    ("responseId", Id),
    ("modelVersion", Model),
    ("createTime", Flag(field::Flag::Vertex)),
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
    ("candidates[].content.parts[].fileData", Opaque),
    ("candidates[].content.parts[].toolCall", Opaque),
    ("candidates[].content.parts[].toolResponse", ToolResult),
    ("candidates[].content.parts[].codeExecutionResult", ToolResult),
    ("promptFeedback.blockReason", FinishReason),
    ("usageMetadata.candidatesTokenCount", Tokens(Count::Output)),
    ("usageMetadata.thoughtsTokenCount", Tokens(Count::Reasoning)),
    ("usageMetadata.promptTokenCount", Tokens(Count::Input)),
    ("usageMetadata.cachedContentTokenCount", Tokens(Count::CachedInput)),
    ("usageMetadata.toolUsePromptTokenCount", Tokens(Count::ToolResults)),
    ("usageMetadata.totalTokenCount", Tokens(Count::Total)),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with(":streamGenerateContent"), PathRule::ends_with(":generateContent")],
    streamed: &[FIELDS],
    whole: &[FIELDS],
    interpret,
    read_path: |path| PathFacts { model: model_in_path(path), stream: Some(path.ends_with(":streamGenerateContent")) },
    streams_as_json_array: true,
    key_headers: &[("x-goog-api-key", "")],
    model_lists: &["/v1beta/models", "/v1/models"],
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    event.done = Done::EachChoice;
    event.error |= is_number_of_failure(event);
    event.recognised |= event.usage.output.or(event.usage.reasoning).is_some();
    if event.model.starts_with(b"models/") {
        event.model.drain(.."models/".len());
    }
    event.usage.omits_cache_miss = event.choices().iter().all(|choice| choice.finished);
    // Unlike the other APIs' counts, this one leaves reasoning out, unless the total shows otherwise.
    let usage = &mut event.usage;
    let without_thoughts = [usage.input, usage.tool_results, usage.output].into_iter().flatten().sum();
    if let Some(thoughts) = usage.reasoning
        && usage.total != Some(without_thoughts)
    {
        usage.output = Some(usage.output.unwrap_or(0) + thoughts);
    }
}

/// A finish reason may come as its number, and Vertex AI numbers them differently. These are a malformed call, an
/// unexpected call, too many calls (which Vertex lacks) and a missing image.
fn is_number_of_failure(event: &Event) -> bool {
    if event.has(field::Flag::Vertex) {
        matches!(&event.finish_reason[..], b"9" | b"15" | b"16")
    } else {
        matches!(&event.finish_reason[..], b"10" | b"12" | b"13" | b"16")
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
