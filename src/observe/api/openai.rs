//! What OpenAI's chat and completions APIs share, on every server that imitates them.

use serde_json::{Value, json};

use super::llamacpp;
use super::spec::{Fields, Prompt};
use crate::observe::event::{Covers, Event};
use crate::observe::field::{Field::*, Timing::*};

pub(super) const FIELDS: Fields = &[
    ("id", Id),
    ("model", Model),
    ("object", Kind),
    ("choices", Marker),
    ("choices[]", Choice),
    ("choices[].index", Index),
    ("choices[].finish_reason", FinishReason),
    ("usage.completion_tokens", OutputTokens),
    ("usage.prompt_tokens", InputTokens),
    ("usage.reasoning_tokens", ReasoningTokens),
    ("usage.completion_tokens_details.reasoning_tokens", ReasoningTokens),
    // vLLM
    ("metrics.queue_time_ms", Timing(QueueMs)),
    ("metrics.time_to_first_token_ms", Timing(PrefillMs)),
    ("metrics.generation_time_ms", Timing(DecodeMs)),
    ("metrics.mean_itl_ms", Timing(ItlMs)),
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
    event.error |= event.kind == b"error" || matches!(&event.finish_reason[..], b"abort" | b"error");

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
