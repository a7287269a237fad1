//! Triton's generate extension, with the vLLM backend. A clean end is its only done signal.

use serde_json::{Value, json};

use super::spec::{ApiSpec, PROMPT, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::request::MODEL;
use crate::tools::sim::wire::WireEvent;

pub(super) const SPEC: ApiSpec = ApiSpec {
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
fn output(reply: &Generation, text: &str, tokens: u64) -> Value {
    let mut output = json!({"model_name": reply.request.model, "model_version": "1", "text_output": text});
    if reply.request.wants_usage {
        output["num_output_tokens"] = tokens.into();
    }
    output
}

impl SimApi for Triton {
    fn token(&self, reply: &Generation, text: &str) -> WireEvent {
        output(reply, text, 1).into()
    }

    fn closing(&self, _: &Generation) -> Vec<WireEvent> {
        Vec::new()
    }

    fn is_done_by_closing(&self) -> bool {
        true
    }

    fn whole(&self, reply: &Generation) -> Value {
        output(reply, &reply.text, reply.tokens)
    }

    fn error(&self, message: &str) -> Value {
        json!({"error": message})
    }
}
