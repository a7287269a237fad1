//! llama.cpp's own API.

use serde_json::{Value, json};

use super::openai;
use super::spec::{ApiSpec, PROMPT, SimApi};
use crate::tools::sim::reply::{Generation, ms};
use crate::tools::sim::wire::WireEvent;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "llamacpp",
    route: |call| call.by_body("/completion", &Llamacpp).or_else(|| call.by_body("/infill", &Llamacpp)),
    example: |stream| ("/completion".into(), json!({"prompt": PROMPT, "stream": stream})),
};

struct Llamacpp;

fn chunk(reply: &Generation, content: &str, stop: bool) -> Value {
    json!({
        "index": 0,
        "content": content,
        "stop": stop,
        "tokens_predicted": reply.tokens,
        "tokens_evaluated": reply.request.prompt_tokens,
    })
}

fn last_chunk(reply: &Generation, content: &str) -> Value {
    let mut chunk = chunk(reply, content, true);
    chunk["model"] = reply.request.model.as_str().into();
    chunk["stop_type"] = reply.reason("eos", "limit").into();
    // llama.cpp's clock starts when the request gets a slot, so the queue shows nowhere.
    if let Some(timings) = reply.timings {
        chunk["timings"] = json!({
            "cache_n": reply.request.cached_tokens.unwrap_or(0),
            "prompt_n": reply.request.uncached_tokens(),
            "prompt_ms": ms(timings.prefill),
            "predicted_n": reply.tokens,
            "predicted_ms": ms(timings.decode),
        });
    }
    chunk
}

impl SimApi for Llamacpp {
    fn token(&self, reply: &Generation, text: &str) -> WireEvent {
        chunk(reply, text, false).into()
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        vec![last_chunk(reply, "").into()]
    }

    fn whole(&self, reply: &Generation) -> Value {
        last_chunk(reply, &reply.text)
    }

    fn error(&self, message: &str) -> Value {
        openai::error(message)
    }
}
