//! OpenAI Responses.

use serde_json::{Value, json};

use super::openai;
use super::spec::{ApiSpec, PROMPT, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::request::MODEL;
use crate::tools::sim::wire::WireEvent;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "responses",
    route: |call| call.by_body("/responses", &Responses),
    example: |stream| ("/v1/responses".into(), json!({"model": MODEL, "input": PROMPT, "stream": stream})),
};

struct Responses;

fn response(reply: &Generation, status: &str, output: Value) -> Value {
    json!({
        "id": format!("resp_sim{}", reply.id),
        "object": "response",
        "created_at": reply.created_seconds(),
        "model": reply.request.model,
        "status": status,
        "output": output,
        "usage": null,
    })
}

fn item_id(reply: &Generation) -> String {
    format!("msg_{}", reply.id)
}

fn item(reply: &Generation, status: &str, content: Value) -> Value {
    json!({"id": item_id(reply), "type": "message", "role": "assistant", "status": status, "content": content})
}

fn finished_item(reply: &Generation) -> Value {
    item(reply, reply.reason("completed", "incomplete"), json!([part(reply)]))
}

fn part(reply: &Generation) -> Value {
    json!({"type": "output_text", "text": reply.text, "annotations": []})
}

fn part_event(reply: &Generation, name: &'static str, key: &str, value: Value) -> WireEvent {
    WireEvent::named(name, json!({"item_id": item_id(reply), "output_index": 0, "content_index": 0, key: value}))
}

impl SimApi for Responses {
    fn opening(&self, reply: &Generation) -> Vec<WireEvent> {
        let item = item(reply, "in_progress", json!([]));
        vec![
            WireEvent::named("response.created", json!({"response": response(reply, "in_progress", json!([]))})),
            WireEvent::named("response.output_item.added", json!({"output_index": 0, "item": item})),
            part_event(reply, "response.content_part.added", "part", part(reply)),
        ]
    }

    fn token(&self, reply: &Generation, text: &str) -> WireEvent {
        part_event(reply, "response.output_text.delta", "delta", text.into())
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        let done = reply.reason("response.completed", "response.incomplete");
        vec![
            part_event(reply, "response.output_text.done", "text", reply.text.as_str().into()),
            part_event(reply, "response.content_part.done", "part", part(reply)),
            WireEvent::named("response.output_item.done", json!({"output_index": 0, "item": finished_item(reply)})),
            WireEvent::named(done, json!({"response": self.whole(reply)})),
        ]
    }

    fn whole(&self, reply: &Generation) -> Value {
        let (input, output) = (reply.request.prompt_tokens, reply.tokens);
        let mut response = response(reply, reply.reason("completed", "incomplete"), json!([finished_item(reply)]));
        response["incomplete_details"] = reply.at_limit.then(|| json!({"reason": "max_output_tokens"})).into();
        response["usage"] = json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output});
        if let Some(cached) = reply.request.cached_tokens {
            response["usage"]["input_tokens_details"] = json!({"cached_tokens": cached});
        }
        openai::with_metrics(reply, response)
    }

    fn error(&self, message: &str) -> Value {
        openai::error(message)
    }

    fn failure(&self, message: &str) -> Vec<WireEvent> {
        vec![WireEvent::named("error", json!({"code": "server_error", "message": message}))]
    }
}
