//! Triton's generate extension, with the vLLM backend. A clean end is its only done signal.

use serde_json::{Value, json};

use super::Api;
use crate::tools::sim::reply::Reply;
use crate::tools::sim::wire::Event;

pub(in crate::tools::sim) struct Triton;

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
