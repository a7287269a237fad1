//! Cohere's chat API, version 2.

use serde_json::{Value, json};

use super::spec::{ApiSpec, PROMPT, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::request::MODEL;
use crate::tools::sim::wire::WireEvent;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "cohere",
    route: |call| call.by_body("/v2/chat", &Cohere),
    example: |stream| {
        let messages = json!([{"role": "user", "content": PROMPT}]);
        ("/v2/chat".into(), json!({"model": MODEL, "messages": messages, "stream": stream}))
    },
};

struct Cohere;

fn content(name: &'static str, content: Value) -> WireEvent {
    WireEvent::named(name, json!({"index": 0, "delta": {"message": {"content": content}}}))
}

fn ending(reply: &Generation) -> Value {
    let tokens = json!({"input_tokens": reply.request.prompt_tokens, "output_tokens": reply.tokens});
    let mut usage = json!({"tokens": tokens});
    if let Some(cached) = reply.request.cached_tokens {
        usage["cached_tokens"] = cached.into();
    }
    json!({"finish_reason": reply.reason("COMPLETE", "MAX_TOKENS"), "usage": usage})
}

impl SimApi for Cohere {
    fn opening(&self, reply: &Generation) -> Vec<WireEvent> {
        let start = json!({"id": format!("sim-{}", reply.id), "delta": {"message": {"role": "assistant"}}});
        vec![WireEvent::named("message-start", start), content("content-start", json!({"type": "text", "text": ""}))]
    }

    fn token(&self, _: &Generation, text: &str) -> WireEvent {
        content("content-delta", json!({"text": text}))
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        vec![
            WireEvent::named("content-end", json!({"index": 0})),
            WireEvent::named("message-end", json!({"delta": ending(reply)})),
        ]
    }

    fn whole(&self, reply: &Generation) -> Value {
        let mut whole = ending(reply);
        whole["id"] = format!("sim-{}", reply.id).into();
        whole["message"] = json!({"role": "assistant", "content": [{"type": "text", "text": reply.text}]});
        whole
    }

    fn error(&self, message: &str) -> Value {
        json!({"finish_reason": "ERROR", "error": message})
    }

    fn failure(&self, message: &str) -> Vec<WireEvent> {
        vec![WireEvent::named("message-end", json!({"delta": self.error(message)}))]
    }
}
