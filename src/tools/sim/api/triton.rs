//! Triton's generate extension, with the vLLM backend. A clean end is its only done signal.

use serde_json::{Value, json};

use super::twin::{Api, PROMPT, Twin};
use crate::tools::sim::MODEL;
use crate::tools::sim::reply::Reply;
use crate::tools::sim::wire::Event;

pub(super) const TWIN: Twin = Twin {
    name: "triton",
    route: |call| {
        if !call.path.contains("/v2/models/") {
            return None;
        }
        call.by_path("/generate_stream", &Triton, true).or_else(|| call.by_path("/generate", &Triton, false))
    },
    example: |stream| {
        let action = if stream { "generate_stream" } else { "generate" };
        let body = json!({"text_input": PROMPT, "stream": stream, "return_num_output_tokens": true});
        (format!("/v2/models/{MODEL}/{action}"), body)
    },
};

struct Triton;

/// The count covers this output alone.
fn output(reply: &Reply, text: &str, tokens: u64) -> Value {
    let mut output = json!({"model_name": reply.request.model, "model_version": "1", "text_output": text});
    if reply.request.wants_usage {
        output["num_output_tokens"] = tokens.into();
    }
    output
}

impl Api for Triton {
    fn token(&self, reply: &Reply, text: &str) -> Event {
        output(reply, text, 1).into()
    }

    fn closing(&self, _: &Reply) -> Vec<Event> {
        Vec::new()
    }

    fn is_done_by_closing(&self) -> bool {
        true
    }

    fn whole(&self, reply: &Reply) -> Value {
        output(reply, &reply.text, reply.tokens)
    }

    fn error(&self, message: &str) -> Value {
        json!({"error": message})
    }
}
