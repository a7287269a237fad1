//! vLLM's route for token ids.

use serde_json::{Value, json};

use super::openai;
use super::spec::{ApiSpec, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::wire::WireEvent;

const PATH: &str = "/inference/v1/generate";

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "tokens",
    route: |call| {
        let wants_text = call.body["output_mode"] == "text";
        call.by_body(PATH, if wants_text { &TokenIds { with_text: true } } else { &TokenIds { with_text: false } })
    },
    example: |stream| {
        let body = json!({"token_ids": [1, 2, 3], "sampling_params": {}, "output_mode": "text"});
        (PATH.into(), openai::example(body, stream))
    },
};

struct TokenIds {
    with_text: bool,
}

impl TokenIds {
    fn chunk(&self, reply: &Generation, ids: Vec<u64>, text: &str, finish_reason: Option<&str>) -> Value {
        let mut choice = json!({"index": 0, "token_ids": ids, "finish_reason": finish_reason});
        if self.with_text {
            choice["text"] = text.into();
        }
        json!({"request_id": format!("tokens-{}", reply.id), "choices": [choice]})
    }
}

impl SimApi for TokenIds {
    fn token(&self, reply: &Generation, text: &str) -> WireEvent {
        self.chunk(reply, vec![reply.tokens], text, None).into()
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        openai::closing(reply, self.chunk(reply, Vec::new(), "", Some(reply.reason("stop", "length"))))
    }

    fn whole(&self, reply: &Generation) -> Value {
        let ids = (1..=reply.tokens).collect();
        openai::with_usage(reply, self.chunk(reply, ids, &reply.text, Some(reply.reason("stop", "length"))))
    }

    fn error(&self, message: &str) -> Value {
        openai::error(message)
    }

    fn failure(&self, message: &str) -> Vec<WireEvent> {
        openai::failure(message)
    }
}
