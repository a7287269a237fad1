//! Ollama's own API.

use std::time::Duration;

use serde_json::{Value, json};

use super::spec::{ApiSpec, PROMPT, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::request::MODEL;
use crate::tools::sim::wire::{WireEvent, WireFormat};

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "ollama",
    route: |call| call.by_body("/api/chat", &Ollama::Chat).or_else(|| call.by_body("/api/generate", &Ollama::Generate)),
    example: |stream| {
        (
            "/api/chat".into(),
            json!({"model": MODEL, "messages": [{"role": "user", "content": PROMPT}], "stream": stream}),
        )
    },
};

enum Ollama {
    Chat,
    Generate,
}

impl Ollama {
    fn line(&self, reply: &Generation, text: &str, done: bool) -> Value {
        let (key, output) = match self {
            Self::Chat => ("message", json!({"role": "assistant", "content": text})),
            Self::Generate => ("response", text.into()),
        };
        let created_at = humantime::format_rfc3339_seconds(reply.created).to_string();
        json!({"model": reply.request.model, "created_at": created_at, key: output, "done": done})
    }

    fn done_line(&self, reply: &Generation, text: &str) -> Value {
        let ns = |duration: Duration| u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        let mut numbers = vec![("prompt_eval_count", reply.request.prompt_tokens), ("eval_count", reply.tokens)];
        if let Some(timings) = reply.timings {
            numbers.extend([
                ("total_duration", ns(timings.total())),
                ("prompt_eval_duration", ns(timings.prefill)),
                ("eval_duration", ns(timings.decode)),
            ]);
        }
        let mut line = self.line(reply, text, true);
        line["done_reason"] = reply.reason("stop", "length").into();
        if let Some(cached) = reply.request.cached_tokens {
            line["prompt_eval_cached_count"] = cached.into();
        }
        // Ollama leaves out any other number that is zero.
        for (key, number) in numbers.into_iter().filter(|&(_, number)| number > 0) {
            line[key] = number.into();
        }
        line
    }
}

impl SimApi for Ollama {
    fn streams_by_default(&self) -> bool {
        true
    }

    fn framing(&self) -> WireFormat {
        WireFormat::Ndjson
    }

    fn opening(&self, reply: &Generation) -> Vec<WireEvent> {
        vec![self.token(reply, "")]
    }

    fn token(&self, reply: &Generation, text: &str) -> WireEvent {
        self.line(reply, text, false).into()
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        vec![self.done_line(reply, "").into()]
    }

    fn whole(&self, reply: &Generation) -> Value {
        self.done_line(reply, &reply.text)
    }

    fn error(&self, message: &str) -> Value {
        json!({"error": message})
    }
}
