//! Gemini.

use serde_json::{Value, json};

use super::Api;
use crate::tools::sim::reply::Reply;
use crate::tools::sim::wire::{Event, Framing};

pub(in crate::tools::sim) enum Gemini {
    Sse,
    /// Without `?alt=sse`, the stream is one JSON array.
    Array,
}

fn chunk(reply: &Reply, text: &str) -> Value {
    json!({
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}],
        "modelVersion": reply.request.model,
        "responseId": format!("sim-{}", reply.id),
    })
}

fn last_chunk(reply: &Reply, text: &str) -> Value {
    let (input, output) = (reply.request.prompt_tokens, reply.tokens);
    let mut chunk = chunk(reply, text);
    chunk["candidates"][0]["finishReason"] = reply.reason("STOP", "MAX_TOKENS").into();
    chunk["usageMetadata"] =
        json!({"promptTokenCount": input, "candidatesTokenCount": output, "totalTokenCount": input + output});
    chunk
}

impl Api for Gemini {
    fn framing(&self) -> Framing {
        match self {
            Self::Sse => Framing::Sse { line_end: "\r\n" },
            Self::Array => Framing::JsonArray,
        }
    }

    fn opening(&self, reply: &Reply) -> Vec<Event> {
        vec![self.token(reply, "")]
    }

    fn token(&self, reply: &Reply, text: &str) -> Event {
        chunk(reply, text).into()
    }

    fn closing(&self, reply: &Reply) -> Vec<Event> {
        vec![last_chunk(reply, "").into()]
    }

    fn is_done_by_closing(&self) -> bool {
        true
    }

    fn whole(&self, reply: &Reply) -> Value {
        last_chunk(reply, &reply.text)
    }

    fn error(&self, message: &str) -> Value {
        json!({"error": {"code": 503, "message": message, "status": "UNAVAILABLE"}})
    }
}
