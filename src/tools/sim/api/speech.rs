//! OpenAI text to speech. Each token is a moment of silence.

use serde_json::{Value, json};

use super::openai;
use super::spec::{ApiSpec, PROMPT, Routed, SimApi};
use crate::tools::sim::reply::Generation;
use crate::tools::sim::request::MODEL;
use crate::tools::sim::wire::{WireEvent, WireFormat};

/// 20 ms of 16-bit samples at 24 kHz.
const BYTES_PER_TOKEN: usize = 960;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "speech",
    route: |call| {
        let api = if call.body["stream_format"] == "sse" { &Speech::Events } else { &Speech::Raw };
        Some(Routed { stream: true, ..call.by_body("/audio/speech", api)? })
    },
    example: |stream| {
        let format = if stream { "sse" } else { "audio" };
        let body = json!({"model": MODEL, "input": PROMPT, "voice": "alloy", "stream_format": format});
        ("/v1/audio/speech".into(), body)
    },
};

enum Speech {
    Raw,
    Events,
}

impl SimApi for Speech {
    fn framing(&self) -> WireFormat {
        match self {
            Self::Raw => WireFormat::Pcm,
            Self::Events => WireFormat::Sse { line_end: "\n" },
        }
    }

    fn token(&self, _: &Generation, _: &str) -> WireEvent {
        match self {
            Self::Raw => WireEvent::text(&"\0".repeat(BYTES_PER_TOKEN)),
            // That is three zero bytes in base64.
            Self::Events => json!({"type": "speech.audio.delta", "audio": "AAAA".repeat(BYTES_PER_TOKEN / 3)}).into(),
        }
    }

    fn closing(&self, reply: &Generation) -> Vec<WireEvent> {
        match self {
            Self::Raw => Vec::new(),
            Self::Events => vec![self.whole(reply).into()],
        }
    }

    fn is_done_by_closing(&self) -> bool {
        matches!(self, Self::Raw)
    }

    fn whole(&self, reply: &Generation) -> Value {
        let usage = json!({"input_tokens": reply.request.prompt_tokens, "output_tokens": reply.tokens});
        json!({"type": "speech.audio.done", "usage": usage})
    }

    fn error(&self, message: &str) -> Value {
        openai::error(message)
    }

    fn failure(&self, message: &str) -> Vec<WireEvent> {
        match self {
            Self::Raw => Vec::new(),
            Self::Events => vec![WireEvent::named("speech.audio.error", self.error(message))],
        }
    }
}
