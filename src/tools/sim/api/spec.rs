//! What an API's file provides: its paths, an example request, and its events.

use serde_json::Value;

use crate::tools::sim::reply::Generation;
use crate::tools::sim::wire::{WireEvent, WireFormat};

pub const DONE: &str = "[DONE]";
/// The prompt of every example.
pub const PROMPT: &str = "Say hello.";

/// The simulated counterpart of one of the APIs that the proxy reads.
pub(in crate::tools::sim) struct ApiSpec {
    pub name: &'static str,
    /// Takes a POST if it is of this API.
    pub route: for<'a> fn(&Call<'a>) -> Option<Routed<'a>>,
    /// The path with its query, and the body, of a small request for a stream or for a whole reply. It asks
    /// for usage where it can. A null body stands for a GET, and one with a `file` for a form.
    pub example: fn(stream: bool) -> (String, Value),
}

/// A request, as far as routing needs it.
pub(in crate::tools::sim) struct Call<'a> {
    /// Without a trailing slash.
    pub path: &'a str,
    pub query: &'a str,
    pub body: &'a Value,
}

pub(in crate::tools::sim) struct Routed<'a> {
    pub api: &'static dyn SimApi,
    pub stream: bool,
    pub model: Option<&'a str>,
}

impl<'a> Call<'a> {
    /// Takes a path that ends with `suffix`, for an API that has `model` and `stream` in the body.
    pub fn by_body(&self, suffix: &str, api: &'static dyn SimApi) -> Option<Routed<'a>> {
        let stream = self.body["stream"].as_bool().unwrap_or(api.streams_by_default());
        self.path.ends_with(suffix).then(|| Routed { api, stream, model: self.body["model"].as_str() })
    }

    /// The same for an API whose path says whether to stream, and names any model after `/models/`.
    pub fn by_path(&self, suffix: &str, api: &'static dyn SimApi, stream: bool) -> Option<Routed<'a>> {
        let before = self.path.strip_suffix(suffix)?;
        let model = before.rsplit_once("/models/").and_then(|(_, rest)| rest.split("/versions/").next());
        Some(Routed { api, stream, model })
    }
}

/// A stream is `opening`, then `token` for each token, then `closing` or `failure`.
pub(in crate::tools::sim) trait SimApi: Sync {
    fn streams_by_default(&self) -> bool {
        false
    }

    /// Whether the reply is ready after the prefill.
    fn is_one_pass(&self) -> bool {
        false
    }

    fn framing(&self) -> WireFormat {
        WireFormat::Sse { line_end: "\n" }
    }

    /// Events that come before any output.
    fn opening(&self, _: &Generation) -> Vec<WireEvent> {
        Vec::new()
    }

    /// Whether `opening` has the count of cached tokens, which is known only once the request has a slot.
    fn opens_with_usage(&self) -> bool {
        false
    }

    /// The event for `text`, which the reply already includes.
    fn token(&self, reply: &Generation, text: &str) -> WireEvent;

    /// The last of these is the done signal, if the API has one.
    fn closing(&self, reply: &Generation) -> Vec<WireEvent>;

    /// Whether the end of the body is the done signal, or a part of it.
    fn is_done_by_closing(&self) -> bool {
        false
    }

    /// The unstreamed reply.
    fn whole(&self, reply: &Generation) -> Value;

    /// The unstreamed error.
    fn error(&self, message: &str) -> Value;

    /// How a stream that has begun reports an error.
    fn failure(&self, message: &str) -> Vec<WireEvent> {
        vec![self.error(message).into()]
    }

    fn stream_headers(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn whole_headers(&self, _: &Generation) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}
