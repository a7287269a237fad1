//! What a request asks for, found anywhere in a body of any size as it passes.

use std::sync::LazyLock;

use super::api::Api;
use super::json::{Paths, Scanner, Value, Verdict};
use super::route::Endpoint;
use super::short_text;

/// A request as far as measuring needs to know it. It holds no content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub api: Api,
    pub model: Option<String>,
    pub stream: bool,
    /// The reply will repeat the prompt, so its text is not all output.
    pub echo: bool,
    /// A router asks only for the prefill, and will have another server decode.
    pub prefill_only: bool,
    pub prompts: Option<u64>,
    /// The prompts times the choices that are asked for each.
    pub sequences: Option<u64>,
}

impl Description {
    /// A request of which nothing more is known.
    pub fn new(api: Api, stream: bool) -> Self {
        Self { api, model: None, stream, echo: false, prefill_only: false, prompts: None, sequences: None }
    }
}

#[derive(Clone, Copy)]
enum Key {
    Model,
    Stream,
    Echo,
    PrefillOnly,
    /// A key that tells apart the APIs that share a path.
    Distinguishing(&'static str),
}

static KEYS: LazyLock<Paths<Key>> = LazyLock::new(|| {
    let usual = [
        ("model", Key::Model),
        ("stream", Key::Stream),
        ("echo", Key::Echo),
        ("parameters.return_full_text", Key::Echo),
        ("kv_transfer_params.do_remote_decode", Key::PrefillOnly),
    ];
    let rules = Api::ALL.iter().flat_map(|api| api.spec().paths);
    let distinguishing = rules.filter_map(|rule| rule.body_key).map(|key| (key, Key::Distinguishing(key)));
    Paths::new(usual.into_iter().chain(distinguishing))
});

pub struct RequestScan {
    scanner: Scanner<Key>,
    endpoint: Endpoint,
    model: Vec<u8>,
    description: Description,
}

impl RequestScan {
    pub fn new(endpoint: Endpoint) -> Self {
        let stream = endpoint.stream.unwrap_or(endpoint.api.spec().streams_by_default);
        let description = Description { model: endpoint.model.clone(), ..Description::new(endpoint.api, stream) };
        Self { scanner: Scanner::skimming(&KEYS), endpoint, model: Vec::new(), description }
    }

    /// What the path and the body so far say.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Whether the body is nested so deeply that the rest of it can't be read.
    pub fn is_too_deep(&self) -> bool {
        self.scanner.verdict() == Verdict::TooDeep
    }

    /// A body that is not JSON is simply not read further.
    pub fn feed(&mut self, bytes: &[u8]) {
        let Self { scanner, endpoint, model, description } = self;
        scanner.feed(bytes, &mut |key, value| match (key, value) {
            (Key::Model, Value::StringEnd) => {
                description.model = short_text::to_string(model).or_else(|| endpoint.model.clone());
            }
            (Key::Model, _) => short_text::collect(model, value),
            (Key::Stream, Value::Bool(stream)) => description.stream = endpoint.stream.unwrap_or(stream),
            (Key::Echo, Value::Bool(echo)) => description.echo = echo,
            (Key::PrefillOnly, Value::Bool(only)) => description.prefill_only = only,
            (Key::Distinguishing(found), _) => {
                if let Some(&(_, api)) = endpoint.alternatives.iter().find(|(key, _)| *key == found) {
                    description.api = api;
                }
            }
            _ => {}
        });
    }
}

/// The trace id in a W3C `traceparent` header, if that is well formed.
pub fn trace_id(traceparent: &str) -> Option<&str> {
    let is_hex = |part: &str, digits: usize| {
        part.len() == digits && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let mut parts = traceparent.trim().split('-');
    let (version, trace, parent, flags) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
    let is_well_formed = is_hex(version, 2) && is_hex(trace, 32) && is_hex(parent, 16) && is_hex(flags, 2);
    // The specification reserves version ff, and an id of all zeros.
    let is_reserved = version == "ff" || trace.bytes().all(|byte| byte == b'0');
    (is_well_formed && !is_reserved).then_some(trace)
}
