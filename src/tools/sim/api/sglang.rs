//! SGLang's own API, in its default mode: every event repeats all the text so far.

use serde_json::{Value, json};

use super::openai;
use super::twin::{Api, DONE, PROMPT, Twin};
use crate::tools::sim::reply::Reply;
use crate::tools::sim::wire::Event;

pub(super) const TWIN: Twin = Twin {
    name: "sglang",
    route: |call| call.by_body("/generate", &Sglang),
    example: |stream| ("/generate".into(), json!({"text": PROMPT, "stream": stream})),
};

struct Sglang;

fn snapshot(reply: &Reply) -> Value {
    json!({
        "text": reply.text,
        "output_ids": (1..=reply.tokens).collect::<Vec<_>>(),
        "meta_info": {
            "id": format!("sim-{}", reply.id),
            "finish_reason": null,
            "prompt_tokens": reply.request.prompt_tokens,
            "completion_tokens": reply.tokens,
        },
    })
}

impl Api for Sglang {
    fn token(&self, reply: &Reply, _: &str) -> Event {
        snapshot(reply).into()
    }

    fn closing(&self, reply: &Reply) -> Vec<Event> {
        vec![self.whole(reply).into(), Event::text(DONE)]
    }

    fn whole(&self, reply: &Reply) -> Value {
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

    fn failure(&self, message: &str) -> Vec<Event> {
        openai::failure(message)
    }
}
