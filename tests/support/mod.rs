//! The one harness for the tests that run the binary.

mod background;
mod collector;
pub mod frames;
mod gauge;
mod http2;
mod mock;
#[cfg(target_os = "linux")]
mod pause;
mod peer;
mod program;
mod scrape;
mod sim;
#[cfg(target_os = "linux")]
pub mod tcp;
mod terminator;
pub mod vocabularies;

use std::time::{Duration, Instant};

pub use background::{in_background, wait_for};
pub use collector::{Collector, Scripted};
pub use gauge::{Gauge, command, command_for};
pub use http2::{Http2Client, Http2Upstream, Served};
pub use mock::{Mock, Received};
#[cfg(target_os = "linux")]
pub use pause::Pause;
pub use peer::{Peer, Upstream};
pub use program::{BINARY, Finished, Process, Run, program};
pub use scrape::families;
use serde_json::json;
pub use sim::start_sim;
pub use terminator::Terminator;

/// How long a test waits for something that should happen at once.
pub const PATIENCE: Duration = Duration::from_secs(30);
pub const CHAT: &str = "/v1/chat/completions";
pub const SSE_HEAD: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
/// What Prometheus accepts once native histograms are on.
pub const PROTOBUF: &str = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited;q=0.6,\
    application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2";
pub const DONE: &str = "data: [DONE]\n\n";

pub fn content(text: &str) -> String {
    format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"content": text}}]}))
}

pub fn usage(tokens: u64) -> String {
    format!("data: {}\n\n", json!({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": tokens}}))
}

pub fn post(path: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nHost: front\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

pub fn chat_request(model: &str) -> String {
    post(CHAT, &json!({"model": model, "stream": true}).to_string())
}

/// A turn of one conversation, counted from 0. Every text but `system` is made of `word`.
pub fn chat_turn(system: &str, word: &str, turn: usize) -> String {
    let message =
        |n: usize| json!({"role": (["user", "assistant"][n % 2]), "content": format!("{word} {n}. ").repeat(30)});
    let mut messages = vec![json!({"role": "system", "content": system})];
    messages.extend((0..=2 * turn).map(message));
    post(CHAT, &json!({"model": "m", "stream": true, "messages": messages}).to_string())
}

pub fn reply(status: &str, content_type: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    )
}

/// `line` is in lower case, and the head may be in any.
pub fn has_header(head: &str, line: &str) -> bool {
    head.to_lowercase().contains(&format!("\r\n{line}\r\n"))
}

/// A number from the environment, which sizes or seeds a run.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    within(PATIENCE, what, condition);
}

/// For what is slow by design. The longer it has waited, the less often it looks.
#[track_caller]
pub fn within(limit: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < limit, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5) + start.elapsed() / 50);
    }
}

/// A proxy in front of an upstream that the test plays.
pub struct Rig {
    pub gauge: Gauge,
    pub upstream: Upstream,
}

impl Rig {
    pub fn new(flags: &[&str]) -> Self {
        let upstream = Upstream::new();
        Self { gauge: Gauge::start(&upstream.url(), flags), upstream }
    }

    /// Returns the client, and the server once it has read the request.
    pub fn send(&self, request: &str) -> (Peer, Peer) {
        let mut client = self.gauge.connect();
        client.send(request);
        let mut server = self.upstream.accept();
        server.message();
        (client, server)
    }

    /// A chat stream whose first output has reached the client.
    pub fn stream(&self) -> (Peer, Peer) {
        let (mut client, mut server) = self.send(&chat_request("m"));
        server.send(SSE_HEAD).chunk(content("first"));
        client.head();
        assert_eq!(client.next_chunk().unwrap(), content("first").as_bytes());
        (client, server)
    }

    /// A whole exchange. Its record follows within a tenth of a second.
    pub fn pass(&self, request: &str, answer: &str) {
        let (mut client, mut server) = self.send(request);
        server.send(answer);
        client.message();
    }

    /// A whole exchange, and its record.
    pub fn exchange(&self, request: &str, answer: &str) -> serde_json::Value {
        self.pass(request, answer);
        self.gauge.record()
    }

    /// A whole stream whose first event is read before the rest is sent, so that it has a pace.
    pub fn paced(&self, request: &str, events: &str) -> serde_json::Value {
        let (first, rest) = events.split_at(events.find("\n\n").unwrap() + 2);
        let (mut client, mut server) = self.send(request);
        server.send(SSE_HEAD).chunk(first);
        client.head();
        client.next_chunk();
        server.chunk(rest).chunk("");
        client.chunks();
        self.gauge.record()
    }

    pub fn chat(&self, model: &str, events: &str) -> serde_json::Value {
        self.exchange(&chat_request(model), &reply("200 OK", "text/event-stream", events))
    }
}
