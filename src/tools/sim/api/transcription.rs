//! Speech to text, as vLLM serves it.

use serde_json::{Value, json};

use super::openai;
use super::spec::{ApiSpec, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::request::MODEL;
use crate::tools::sim::wire::WireEvent;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "transcription",
    route: |call| call.by_body("/audio/transcriptions", &Transcription),
    example: |stream| {
        let fields = json!({"file": "RIFF", "model": MODEL, "stream": stream, "stream_include_usage": stream});
        ("/v1/audio/transcriptions".into(), fields)
    },
};

struct Transcription;

fn chunk(reply: &Generation, text: &str, finish_reason: Option<&str>) -> Value {
    let choices = json!([{"delta": {"content": text}, "finish_reason": finish_reason}]);
    openai::envelope(reply, "transcribe", "transcription.chunk", choices)
}

impl SimApi for Transcription {
    fn token(&self, reply: &Generation, text: &str) -> WireEvent {
        chunk(reply, text, None).into()
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        openai::closing(reply, chunk(reply, "", Some(reply.reason("stop", "length"))))
    }

    fn whole(&self, reply: &Generation) -> Value {
        json!({"text": reply.text, "usage": {"type": "duration", "seconds": 2}})
    }

    fn error(&self, message: &str) -> Value {
        openai::error(message)
    }

    fn failure(&self, message: &str) -> Vec<WireEvent> {
        openai::failure(message)
    }
}
