//! What OpenAI's chat and completions APIs share, on every server that imitates them.

use serde_json::{Value, json};

use super::llamacpp;
use super::spec::{FieldTable, Prompt};
use crate::observe::event::{self, Event};
use crate::observe::field::{self, Field::*, Timing::*};
use crate::observe::refusal::ErrorDetail::Code;
use crate::observe::usage::{Count, Covers};

macro_rules! usage_fields {
    ($($at:literal),*) => {
        &[$(
            (concat!($at, ".completion_tokens"), Tokens(Count::Output)),
            (concat!($at, ".prompt_tokens"), Tokens(Count::Input)),
            (concat!($at, ".total_tokens"), Tokens(Count::Total)),
            (concat!($at, ".reasoning_tokens"), Tokens(Count::Reasoning)),
            (concat!($at, ".completion_tokens_details.reasoning_tokens"), Tokens(Count::Reasoning)),
            (concat!($at, ".completion_tokens_details.audio_tokens"), Tokens(Count::MediaOutput)),
            (concat!($at, ".completion_tokens_details.image_tokens"), Tokens(Count::MediaOutput)),
            (concat!($at, ".prompt_tokens_details.cached_tokens"), Tokens(Count::CachedInput)),
            (concat!($at, ".cached_tokens"), Tokens(Count::CachedInput)),
            (concat!($at, ".prompt_cache_hit_tokens"), Tokens(Count::CachedInput)),
            (concat!($at, ".cache_read_input_tokens"), Tokens(Count::CachedInput)),
            (concat!($at, ".cache_creation_input_tokens"), Tokens(Count::WrittenInput)),
            (concat!($at, ".prompt_tokens_details.cache_write_tokens"), Tokens(Count::WrittenInput)),
            (concat!($at, ".prompt_tokens_details.audio_tokens"), Tokens(Count::AudioInput)),
        )*]
    };
}

/// Groq has it under a key of its own, and Moonshot inside the choice.
pub(super) const USAGE: FieldTable = usage_fields!("usage", "x_groq.usage", "choices[].usage");

pub(super) const FIELDS: FieldTable = &[
    ("id", Id),
    ("model", Model),
    ("object", Kind),
    ("choices", Marker),
    ("choices[]", Choice),
    ("choices[].index", Index),
    ("choices[].finish_reason", FinishReason),
    ("choices[].error", Error),
    ("choices[].error.code", ErrorDetail(Code)),
    ("choices[].token_ids[]", TokenId),
    ("x_groq.error", Error),
    // vLLM
    ("metrics.queue_time_ms", Timing(QueueMs)),
    ("metrics.time_to_first_token_ms", Timing(PrefillMs)),
    ("metrics.generation_time_ms", Timing(DecodeMs)),
    ("metrics.mean_itl_ms", Timing(ItlMs)),
    // vLLM-Omni
    ("modality", Modality),
    // SGLang, unstreamed
    ("choices[].meta_info.queue_time", Timing(QueueSeconds)),
    ("choices[].meta_info.first_token_latency", Timing(TtftSeconds)),
    ("choices[].meta_info.e2e_latency", Timing(TotalSeconds)),
    ("choices[].meta_info.decode_throughput", Timing(DecodeRate)),
    // Dynamo
    ("nvext.timing.prefill_wait_time_ms", Timing(QueueMs)),
    ("nvext.timing.ttft_ms", Timing(TtftMs)),
    ("nvext.timing.total_time_ms", Timing(TotalMs)),
    // TensorRT-LLM, in an event after `[DONE]`
    ("Server-Timing", ServerTiming),
    ("server-timing", ServerTiming),
];

pub(super) fn interpret(event: &mut Event) {
    event.error |= event.kind == b"error";
    event.is_anonymous =
        event.id.is_empty() && event.model.is_empty() && event.kind.is_empty() && !event.has(field::Flag::HasIndex);
    if event.streamed && !matches!(&event.modality[..], b"" | b"text") {
        event.choices_mut().iter_mut().for_each(event::Choice::reread_as_media);
    }
    event.usage.include_surplus();
    // A server that does not detokenize sends only ids, which may be reasoning or answer. The id that stops a
    // reply never has text.
    let stop_token = u64::from(matches!(&event.finish_reason[..], b"stop" | b"tool_calls" | b"function_call"));
    event.usage.token_ids = event.choices().iter().map(|choice| choice.token_ids).sum();
    for choice in event.choices_mut() {
        let without_text = if choice.finished { stop_token } else { 0 };
        choice.opaque |= choice.token_ids > without_text && !choice.has_output();
    }

    let is_llamacpp = event.timing(DecodedTokens).is_some();
    llamacpp::usage_from_timings(event);
    match event.choices() {
        // llama.cpp reports each choice by itself, and of a whole reply only the first.
        [_, _, ..] if is_llamacpp => event.usage.output = None,
        _ if !event.streamed => {}
        [choice] if is_llamacpp && choice.finished => event.usage.covers = Covers::FinishedChoice,
        [] if is_llamacpp => event.usage.covers = Covers::FinishedChoice,
        [_] => event.usage.covers = Covers::Choice,
        _ => {}
    }
}

/// A stream has usage only if the request asks for it.
pub(super) fn ask_for_usage(prompt: &Prompt<'_>, body: &mut Value) {
    if prompt.stream {
        body["stream_options"] = json!({"include_usage": true});
    }
}
