//! A minimal teaching protocol: `{"delta":"text"}` events, then `[DONE]`.

use serde_json::{Value, json};

use super::spec::{ApiSpec, DONE, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::wire::WireEvent;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "delta",
    route: |call| call.by_path("/stream", &Delta, true),
    example: |_| ("/stream".into(), Value::Null),
};

struct Delta;

impl SimApi for Delta {
    fn opening(&self, reply: &Generation) -> Vec<WireEvent> {
        vec![json!({"role": "assistant"}).into(), self.token(reply, "")]
    }

    fn token(&self, _: &Generation, text: &str) -> WireEvent {
        json!({"delta": text}).into()
    }

    fn closing(&self, _: &Generation) -> Vec<WireEvent> {
        vec![WireEvent::text(DONE)]
    }

    fn whole(&self, reply: &Generation) -> Value {
        json!({"delta": reply.text})
    }

    fn error(&self, message: &str) -> Value {
        json!({"error": message})
    }

    fn stream_headers(&self) -> Vec<(&'static str, String)> {
        vec![("connection", "close".into())]
    }
}
