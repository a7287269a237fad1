//! OpenAI completions.

use serde_json::{Value, json};

use super::openai;
use super::twin::{Api, PROMPT, Twin};
use crate::tools::sim::reply::Reply;
use crate::tools::sim::wire::Event;

pub(super) const TWIN: Twin = Twin {
    name: "completions",
    route: |call| call.by_body("/completions", &Completions),
    example: |stream| ("/v1/completions".into(), openai::example(json!({"prompt": PROMPT}), stream)),
};

struct Completions;

fn chunk(reply: &Reply, text: &str, finish_reason: Option<&str>) -> Value {
    let choices = json!([{"index": 0, "text": text, "finish_reason": finish_reason}]);
    openai::envelope(reply, "cmpl", "text_completion", choices)
}

impl Api for Completions {
    fn token(&self, reply: &Reply, text: &str) -> Event {
        chunk(reply, text, None).into()
    }

    fn closing(&self, reply: &Reply) -> Vec<Event> {
        openai::closing(reply, chunk(reply, "", Some(reply.reason("stop", "length"))))
    }

    fn whole(&self, reply: &Reply) -> Value {
        openai::with_usage(reply, chunk(reply, &reply.text, Some(reply.reason("stop", "length"))))
    }

    fn error(&self, message: &str) -> Value {
        openai::error(message)
    }

    fn failure(&self, message: &str) -> Vec<Event> {
        openai::failure(message)
    }
}
