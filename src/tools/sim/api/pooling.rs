//! What embeddings, rerank and classify share, as vLLM serves them: a list of results, and never a stream.

use serde_json::{Value, json};

use super::openai;
use super::spec::{Call, Routed, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::wire::WireEvent;

pub(super) struct Pooling {
    /// The key of the list.
    pub list: &'static str,
    /// The result for the input with this index.
    pub result: fn(usize) -> Value,
}

impl Pooling {
    pub fn route<'a>(&'static self, call: &Call<'a>, suffix: &str) -> Option<Routed<'a>> {
        Some(Routed { stream: false, ..call.by_body(suffix, self)? })
    }
}

impl SimApi for Pooling {
    fn is_one_pass(&self) -> bool {
        true
    }

    fn token(&self, reply: &Generation, _: &str) -> WireEvent {
        self.whole(reply).into()
    }

    fn closing(&self, _: &Generation) -> Vec<WireEvent> {
        Vec::new()
    }

    fn whole(&self, reply: &Generation) -> Value {
        let results = if reply.tokens == 0 { 0 } else { reply.request.inputs };
        let tokens = reply.request.prompt_tokens;
        json!({
            "id": format!("pool-{}", reply.id),
            "model": reply.request.model,
            self.list: (0..results).map(self.result).collect::<Value>(),
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        })
    }

    fn error(&self, message: &str) -> Value {
        openai::error(message)
    }
}
