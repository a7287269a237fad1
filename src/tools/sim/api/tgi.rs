//! Text Generation Inference's own API. Every event is one token, so a natural stop costs one more.

use serde_json::{Value, json};

use super::spec::{ApiSpec, PROMPT, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::wire::WireEvent;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "tgi",
    route: |call| match call.body.get("inputs") {
        Some(_) if call.path.ends_with("/generate") => call.by_path("/generate", &Tgi, false),
        _ => call.by_path("/generate_stream", &Tgi, true),
    },
    example: |stream| {
        let path = if stream { "/generate_stream" } else { "/generate" };
        (path.into(), json!({"inputs": PROMPT, "parameters": {"details": true}}))
    },
};

struct Tgi;

const END_OF_SEQUENCE: &str = "</s>";

fn generated_tokens(reply: &Generation) -> u64 {
    reply.tokens + u64::from(!reply.at_limit)
}

fn details(reply: &Generation) -> Option<Value> {
    reply.request.wants_usage.then(|| {
        json!({
            "finish_reason": reply.reason("eos_token", "length"),
            "generated_tokens": generated_tokens(reply),
            "input_length": reply.request.prompt_tokens,
        })
    })
}

fn event(reply: &Generation, index: u64, text: &str, last: bool) -> WireEvent {
    let event = json!({
        "index": index,
        "token": {"id": index, "text": text, "logprob": -0.5, "special": text == END_OF_SEQUENCE},
        "generated_text": last.then_some(&reply.text),
        "details": if last { details(reply) } else { None },
    });
    event.into()
}

impl SimApi for Tgi {
    fn token(&self, reply: &Generation, text: &str) -> WireEvent {
        event(reply, reply.tokens, text, reply.at_limit)
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        if reply.at_limit { Vec::new() } else { vec![event(reply, generated_tokens(reply), END_OF_SEQUENCE, true)] }
    }

    fn whole(&self, reply: &Generation) -> Value {
        json!({"generated_text": reply.text, "details": details(reply)})
    }

    fn error(&self, message: &str) -> Value {
        json!({"error": message, "error_type": "generation"})
    }

    fn whole_headers(&self, reply: &Generation) -> Vec<(&'static str, String)> {
        let mut headers = vec![
            ("x-prompt-tokens", reply.request.prompt_tokens.to_string()),
            ("x-generated-tokens", generated_tokens(reply).to_string()),
        ];
        if let Some(timings) = reply.timings {
            let times = [
                ("x-total-time", timings.total()),
                ("x-queue-time", timings.queue),
                ("x-inference-time", timings.prefill + timings.decode),
            ];
            headers.extend(times.map(|(name, time)| (name, time.as_millis().to_string())));
        }
        headers
    }
}
