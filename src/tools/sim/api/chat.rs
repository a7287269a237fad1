//! OpenAI chat completions.

use serde_json::{Value, json};

use super::openai;
use super::spec::{ApiSpec, PROMPT, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::wire::WireEvent;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "chat",
    route: |call| call.by_body("/chat/completions", &Chat),
    example: |stream| {
        (
            "/v1/chat/completions".into(),
            openai::example(json!({"messages": [{"role": "user", "content": PROMPT}]}), stream),
        )
    },
};

struct Chat;

fn chunk(reply: &Generation, delta: Value, finish_reason: Option<&str>) -> Value {
    let choices = json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]);
    openai::envelope(reply, "chatcmpl", "chat.completion.chunk", choices)
}

impl SimApi for Chat {
    fn opening(&self, reply: &Generation) -> Vec<WireEvent> {
        vec![chunk(reply, json!({"role": "assistant", "content": ""}), None).into()]
    }

    fn token(&self, reply: &Generation, text: &str) -> WireEvent {
        chunk(reply, json!({"content": text}), None).into()
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        openai::closing(reply, chunk(reply, json!({}), Some(reply.reason("stop", "length"))))
    }

    fn whole(&self, reply: &Generation) -> Value {
        let message = json!({"role": "assistant", "content": reply.text});
        let choices = json!([{"index": 0, "message": message, "finish_reason": reply.reason("stop", "length")}]);
        openai::with_usage(reply, openai::envelope(reply, "chatcmpl", "chat.completion", choices))
    }

    fn error(&self, message: &str) -> Value {
        openai::error(message)
    }

    fn failure(&self, message: &str) -> Vec<WireEvent> {
        openai::failure(message)
    }
}
