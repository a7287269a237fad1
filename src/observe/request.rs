//! What a request asks for, found anywhere in a body of any size as it passes.

use std::sync::LazyLock;

use super::event::{name_text, set_name};
use super::json::{Paths, Scanner, Value, Verdict};
use super::{Api, Endpoint};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Asked {
    pub api: Api,
    pub model: Option<String>,
    pub stream: bool,
    /// The reply will repeat the prompt, so its text is not all output.
    pub echo: bool,
}

#[derive(Clone, Copy)]
enum Key {
    Model,
    Stream,
    Echo,
    TgiInputs,
}

static PATHS: LazyLock<Paths<Key>> = LazyLock::new(|| {
    Paths::new([
        ("model", Key::Model),
        ("stream", Key::Stream),
        ("echo", Key::Echo),
        ("parameters.return_full_text", Key::Echo),
        ("inputs", Key::TgiInputs),
    ])
});

pub struct RequestScan {
    scanner: Scanner<Key>,
    endpoint: Endpoint,
    model: Vec<u8>,
    asked: Asked,
}

impl RequestScan {
    pub fn new(endpoint: Endpoint) -> Self {
        let stream = endpoint.stream.unwrap_or(endpoint.api == Api::Ollama);
        let asked = Asked { api: endpoint.api, model: endpoint.model.clone(), stream, echo: false };
        Self { scanner: Scanner::skimming(&PATHS), endpoint, model: Vec::new(), asked }
    }

    /// What the path and the body so far say.
    pub fn asked(&self) -> &Asked {
        &self.asked
    }

    /// Whether the rest of the body can't be read for its nesting.
    pub fn is_too_deep(&self) -> bool {
        self.scanner.verdict() == Verdict::TooDeep
    }

    /// A body that is not JSON is simply not read further.
    pub fn feed(&mut self, bytes: &[u8]) {
        let Self { scanner, endpoint, model, asked } = self;
        scanner.feed(bytes, &mut |key, value| match (key, value) {
            (Key::Model, Value::StringEnd) => asked.model = name_text(model).or_else(|| endpoint.model.clone()),
            (Key::Model, _) => set_name(model, value),
            (Key::Stream, Value::Bool(stream)) => asked.stream = endpoint.stream.unwrap_or(stream),
            (Key::Echo, Value::Bool(echo)) => asked.echo = echo,
            (Key::TgiInputs, _) if endpoint.may_be_tgi => asked.api = Api::Tgi,
            _ => {}
        });
    }
}

/// The trace id in a W3C `traceparent` header, if that is well formed.
pub fn trace_id(traceparent: &str) -> Option<&str> {
    let mut parts = traceparent.trim().split('-');
    let mut hex = |length| {
        parts
            .next()
            .filter(|part| part.len() == length && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')))
    };
    let (version, trace, _parent, _flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    (version != "ff" && trace.bytes().any(|byte| byte != b'0')).then_some(trace)
}
