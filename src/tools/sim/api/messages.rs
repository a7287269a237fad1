//! Anthropic Messages.

use serde_json::{Value, json};

use super::spec::{ApiSpec, PROMPT, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::request::MODEL;
use crate::tools::sim::wire::WireEvent;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "messages",
    route: |call| call.by_body("/v1/messages", &Messages),
    example: |stream| {
        let messages = json!([{"role": "user", "content": PROMPT}]);
        ("/v1/messages".into(), json!({"model": MODEL, "messages": messages, "max_tokens": 32, "stream": stream}))
    },
};

struct Messages;

fn message(reply: &Generation, content: Value, stop_reason: Option<&str>, output_tokens: u64) -> Value {
    let mut usage = json!({"input_tokens": reply.request.uncached_tokens(), "output_tokens": output_tokens});
    if let Some(cached) = reply.request.cached_tokens {
        usage["cache_read_input_tokens"] = cached.into();
    }
    json!({
        "id": format!("msg_{}", reply.id),
        "type": "message",
        "role": "assistant",
        "model": reply.request.model,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": usage,
    })
}

impl SimApi for Messages {
    fn opening(&self, reply: &Generation) -> Vec<WireEvent> {
        vec![
            // The count of 1 is a stub, as it is on the real service.
            WireEvent::named("message_start", json!({"message": message(reply, json!([]), None, 1)})),
            WireEvent::named("content_block_start", json!({"index": 0, "content_block": {"type": "text", "text": ""}})),
            WireEvent::named("ping", json!({})),
        ]
    }

    fn opens_with_usage(&self) -> bool {
        true
    }

    fn token(&self, _: &Generation, text: &str) -> WireEvent {
        WireEvent::named("content_block_delta", json!({"index": 0, "delta": {"type": "text_delta", "text": text}}))
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        let delta = json!({"stop_reason": reply.reason("end_turn", "max_tokens"), "stop_sequence": null});
        vec![
            WireEvent::named("content_block_stop", json!({"index": 0})),
            WireEvent::named("message_delta", json!({"delta": delta, "usage": {"output_tokens": reply.tokens}})),
            WireEvent::named("message_stop", json!({})),
        ]
    }

    fn whole(&self, reply: &Generation) -> Value {
        let content = json!([{"type": "text", "text": reply.text}]);
        message(reply, content, Some(reply.reason("end_turn", "max_tokens")), reply.tokens)
    }

    fn error(&self, message: &str) -> Value {
        json!({"type": "error", "error": {"type": "overloaded_error", "message": message}})
    }

    fn failure(&self, message: &str) -> Vec<WireEvent> {
        vec![WireEvent::named("error", self.error(message))]
    }
}
