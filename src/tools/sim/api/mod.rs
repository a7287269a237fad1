//! Each API's events, one file for each.

mod chat;
mod completions;
mod delta;
mod gemini;
mod llamacpp;
mod messages;
mod ollama;
mod openai;
mod responses;
mod sglang;
mod tgi;
mod triton;

use serde_json::Value;

pub(super) use self::{
    chat::Chat, completions::Completions, delta::Delta, gemini::Gemini, llamacpp::Llamacpp, messages::Messages,
    ollama::Ollama, responses::Responses, sglang::Sglang, tgi::Tgi, triton::Triton,
};
use super::reply::Reply;
use super::wire::{Event, Framing};

const DONE: &str = "[DONE]";

/// A stream is `opening`, then `token` for each token, then `closing` or `failure`.
pub(super) trait Api: Sync {
    fn framing(&self) -> Framing {
        Framing::Sse { line_end: "\n" }
    }

    /// Events that come before any output.
    fn opening(&self, _: &Reply) -> Vec<Event> {
        Vec::new()
    }

    /// The event for `text`, which the reply already includes.
    fn token(&self, reply: &Reply, text: &str) -> Event;

    /// The last of these is the done signal, if the API has one.
    fn closing(&self, reply: &Reply) -> Vec<Event>;

    /// Whether the end of the body is the done signal, or a part of it.
    fn is_done_by_closing(&self) -> bool {
        false
    }

    /// The unstreamed reply.
    fn whole(&self, reply: &Reply) -> Value;

    /// The unstreamed error.
    fn error(&self, message: &str) -> Value;

    /// How a stream that has begun reports an error.
    fn failure(&self, message: &str) -> Vec<Event> {
        vec![self.error(message).into()]
    }

    fn stream_headers(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn whole_headers(&self, _: &Reply) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}
