//! SGLang's own API, in its default mode: every event repeats all the text so far.

use serde_json::{Value, json};

use super::openai;
use super::spec::{ApiSpec, DONE, PROMPT, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::wire::WireEvent;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "sglang",
    route: |call| call.by_body("/generate", &Sglang),
    example: |stream| ("/generate".into(), json!({"text": PROMPT, "stream": stream})),
};

struct Sglang;

fn snapshot(reply: &Generation) -> Value {
    json!({
        "text": reply.text,
        "output_ids": (1..=reply.tokens).collect::<Vec<_>>(),
        "meta_info": {
            "id": format!("sim-{}", reply.id),
            "finish_reason": null,
            "prompt_tokens": reply.request.prompt_tokens,
            "cached_tokens": reply.request.cached_tokens.unwrap_or(0),
            "completion_tokens": reply.tokens,
        },
    })
}

impl SimApi for Sglang {
    fn token(&self, reply: &Generation, _: &str) -> WireEvent {
        snapshot(reply).into()
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        vec![self.whole(reply).into(), WireEvent::text(DONE)]
    }

    fn whole(&self, reply: &Generation) -> Value {
        let mut snapshot = snapshot(reply);
        let meta = &mut snapshot["meta_info"];
        meta["finish_reason"] = json!({"type": reply.reason("stop", "length")});
        if let Some(timings) = reply.timings {
            meta["e2e_latency"] = timings.total().as_secs_f64().into();
            meta["queue_time"] = timings.queue.as_secs_f64().into();
            meta["first_token_latency"] = (timings.queue + timings.prefill).as_secs_f64().into();
            meta["decode_throughput"] = reply.token_interval().map(|interval| interval.as_secs_f64().recip()).into();
        }
        snapshot
    }

    fn error(&self, message: &str) -> Value {
        openai::error(message)
    }

    fn failure(&self, message: &str) -> Vec<WireEvent> {
        openai::failure(message)
    }
}
