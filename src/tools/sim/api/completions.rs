//! OpenAI completions.

use serde_json::{Value, json};

use super::openai;
use super::spec::{ApiSpec, PROMPT, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::wire::WireEvent;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "completions",
    route: |call| call.by_body("/completions", &Completions),
    example: |stream| ("/v1/completions".into(), openai::example(json!({"prompt": PROMPT}), stream)),
};

struct Completions;

fn chunk(reply: &Generation, text: &str, finish_reason: Option<&str>) -> Value {
    let choices = json!([{"index": 0, "text": text, "finish_reason": finish_reason}]);
    openai::envelope(reply, "cmpl", "text_completion", choices)
}

impl SimApi for Completions {
    fn token(&self, reply: &Generation, text: &str) -> WireEvent {
        chunk(reply, text, None).into()
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        openai::closing(reply, chunk(reply, "", Some(reply.reason("stop", "length"))))
    }

    fn whole(&self, reply: &Generation) -> Value {
        openai::with_usage(reply, chunk(reply, &reply.text, Some(reply.reason("stop", "length"))))
    }

    fn error(&self, message: &str) -> Value {
        openai::error(message)
    }

    fn failure(&self, message: &str) -> Vec<WireEvent> {
        openai::failure(message)
    }
}
