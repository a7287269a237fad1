//! Gemini.

use serde_json::{Value, json};

use super::spec::{ApiSpec, PROMPT, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::request::MODEL;
use crate::tools::sim::wire::{WireEvent, WireFormat};

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "gemini",
    route: |call| {
        let wants_sse = call.query.split('&').any(|pair| pair == "alt=sse");
        let streaming = if wants_sse { &Gemini::Sse } else { &Gemini::Array };
        call.by_path(":streamGenerateContent", streaming, true)
            .or_else(|| call.by_path(":generateContent", &Gemini::Sse, false))
    },
    example: |stream| example(if stream { "streamGenerateContent?alt=sse" } else { "generateContent" }),
};

pub(super) const ARRAY_SPEC: ApiSpec = ApiSpec {
    name: "gemini-array",
    example: |stream| example(if stream { "streamGenerateContent" } else { "generateContent" }),
    ..SPEC
};

fn example(action: &str) -> (String, Value) {
    (format!("/v1beta/models/{MODEL}:{action}"), json!({"contents": [{"parts": [{"text": PROMPT}]}]}))
}

enum Gemini {
    Sse,
    /// Without `?alt=sse`, the stream is one JSON array.
    Array,
}

fn chunk(reply: &Generation, text: &str) -> Value {
    json!({
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}],
        "modelVersion": reply.request.model,
        "responseId": format!("sim-{}", reply.id),
    })
}

fn last_chunk(reply: &Generation, text: &str) -> Value {
    let (input, output) = (reply.request.prompt_tokens, reply.tokens);
    let mut chunk = chunk(reply, text);
    chunk["candidates"][0]["finishReason"] = reply.reason("STOP", "MAX_TOKENS").into();
    chunk["usageMetadata"] =
        json!({"promptTokenCount": input, "candidatesTokenCount": output, "totalTokenCount": input + output});
    if let Some(cached) = reply.request.cached_tokens {
        chunk["usageMetadata"]["cachedContentTokenCount"] = cached.into();
    }
    chunk
}

impl SimApi for Gemini {
    fn framing(&self) -> WireFormat {
        match self {
            Self::Sse => WireFormat::Sse { line_end: "\r\n" },
            Self::Array => WireFormat::JsonArray,
        }
    }

    fn opening(&self, reply: &Generation) -> Vec<WireEvent> {
        vec![self.token(reply, "")]
    }

    fn token(&self, reply: &Generation, text: &str) -> WireEvent {
        chunk(reply, text).into()
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        vec![last_chunk(reply, "").into()]
    }

    fn is_done_by_closing(&self) -> bool {
        true
    }

    fn whole(&self, reply: &Generation) -> Value {
        last_chunk(reply, &reply.text)
    }

    fn error(&self, message: &str) -> Value {
        json!({"error": {"code": 503, "message": message, "status": "UNAVAILABLE"}})
    }
}
