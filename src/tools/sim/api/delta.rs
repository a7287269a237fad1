//! A minimal teaching protocol: `{"delta":"text"}` events, then `[DONE]`.

use serde_json::{Value, json};

use super::twin::{Api, DONE, Twin};
use crate::tools::sim::reply::Reply;
use crate::tools::sim::wire::Event;

pub(super) const TWIN: Twin = Twin {
    name: "delta",
    route: |call| call.by_path("/stream", &Delta, true),
    example: |_| ("/stream".into(), Value::Null),
};

struct Delta;

impl Api for Delta {
    fn opening(&self, reply: &Reply) -> Vec<Event> {
        vec![json!({"role": "assistant"}).into(), self.token(reply, "")]
    }

    fn token(&self, _: &Reply, text: &str) -> Event {
        json!({"delta": text}).into()
    }

    fn closing(&self, _: &Reply) -> Vec<Event> {
        vec![Event::text(DONE)]
    }

    fn whole(&self, reply: &Reply) -> Value {
        json!({"delta": reply.text})
    }

    fn error(&self, message: &str) -> Value {
        json!({"error": message})
    }

    fn stream_headers(&self) -> Vec<(&'static str, String)> {
        vec![("connection", "close".into())]
    }
}
