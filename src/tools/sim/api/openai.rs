//! What the OpenAI-style APIs share, as vLLM serves them.

use serde_json::{Value, json};

use super::spec::DONE;
use crate::tools::sim::reply::{Generation, ms};
use crate::tools::sim::request::MODEL;
use crate::tools::sim::wire::WireEvent;

pub(super) fn envelope(reply: &Generation, id_prefix: &str, object: &str, choices: Value) -> Value {
    json!({
        "id": format!("{id_prefix}-{}", reply.id),
        "object": object,
        "created": reply.created_seconds(),
        "model": reply.request.model,
        "choices": choices,
    })
}

pub(super) fn with_usage(reply: &Generation, mut envelope: Value) -> Value {
    let (input, output) = (reply.request.prompt_tokens, reply.tokens);
    envelope["usage"] = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
    if let Some(cached) = reply.request.cached_tokens {
        envelope["usage"]["prompt_tokens_details"] = json!({"cached_tokens": cached});
    }
    with_metrics(reply, envelope)
}

/// vLLM's time to the first token leaves out the queue.
pub(super) fn with_metrics(reply: &Generation, mut object: Value) -> Value {
    if let Some(timings) = reply.timings {
        object["metrics"] = json!({
            "queue_time_ms": ms(timings.queue),
            "time_to_first_token_ms": ms(timings.prefill),
            "generation_time_ms": ms(timings.decode),
            "mean_itl_ms": reply.token_interval().map(ms),
        });
    }
    object
}

/// The finish chunk, then a chunk with no choices for usage if that was asked for, then `[DONE]`.
pub(super) fn closing(reply: &Generation, finish: Value) -> Vec<WireEvent> {
    let usage = reply.request.wants_usage.then(|| {
        let mut chunk = with_usage(reply, finish.clone());
        chunk["choices"] = json!([]);
        chunk.into()
    });
    [Some(finish.into()), usage, Some(WireEvent::text(DONE))].into_iter().flatten().collect()
}

pub(super) fn error(message: &str) -> Value {
    json!({"error": {"message": message, "type": "server_error", "code": 503}})
}

/// vLLM and SGLang send `[DONE]` even after an error.
pub(super) fn failure(message: &str) -> Vec<WireEvent> {
    vec![error(message).into(), WireEvent::text(DONE)]
}

/// Makes `body` a request that asks for usage.
pub(super) fn example(mut body: Value, stream: bool) -> Value {
    body["model"] = MODEL.into();
    body["stream"] = stream.into();
    if stream {
        body["stream_options"] = json!({"include_usage": true});
    }
    body
}
