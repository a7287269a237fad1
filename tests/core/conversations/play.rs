//! Sends composed requests through exchanges that share a conversation monitor.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use serde_json::{Value, json};
use streamgauge::diagnose::conversations::ConversationMonitor;
use streamgauge::exchange::*;
use streamgauge::record::{CacheMiss, PromptPart, Record, Scope};

use crate::support::{CHAT, JSON};

pub const SYSTEM_BYTES: usize = 2000;
pub const MESSAGE_BYTES: usize = 500;

/// Words of exactly this many bytes, which differ for each `seed`.
pub fn text(seed: &str, bytes: usize) -> String {
    let mut random =
        fastrand::Rng::with_seed(seed.bytes().fold(7, |sum, byte| sum * 131 % 1_000_003 + u64::from(byte)));
    (0..bytes).map(|at| if at % 6 == 5 { ' ' } else { random.lowercase() }).collect()
}

/// The messages of a conversation's turn, counted from 1.
pub fn history(topic: &str, turn: usize) -> Vec<Value> {
    let message = |n: usize| json!({"role": (["user", "assistant"][n % 2]), "content": text(&format!("{topic}{n}"), MESSAGE_BYTES)});
    (0..2 * turn - 1).map(message).collect()
}

pub fn chat_with(system: &str, messages: &[Value]) -> Value {
    json!({"model": "m", "messages": ([&[json!({"role": "system", "content": system})], messages].concat())})
}

pub fn chat(messages: &[Value]) -> Value {
    chat_with(&text("system", SYSTEM_BYTES), messages)
}

pub fn turn(topic: &str, number: usize) -> Value {
    chat(&history(topic, number))
}

pub fn why(record: &Record) -> (Option<CacheMiss>, Option<PromptPart>) {
    (record.cache_miss, record.changed_part)
}

/// A share of the record's prompt, in bytes.
pub fn bytes(record: &Record, share: Option<f64>) -> usize {
    (share.unwrap() * record.prompt_bytes.unwrap() as f64).round() as usize
}

#[derive(Default)]
struct Records(Mutex<Vec<Record>>);

impl Sink for Records {
    fn finished(&self, finished: &Finished<'_>) {
        self.0.lock().unwrap().push(finished.record.clone());
    }
}

/// A proxy whose requests come ten seconds apart, and are answered at once.
pub struct Proxy {
    recorder: Arc<Recorder>,
    records: Arc<Records>,
    pub now: Instant,
    pub path: &'static str,
    /// The size of each read of a request.
    pub read_bytes: usize,
}

impl Proxy {
    pub fn new() -> Self {
        Self::before(Scope::Engine)
    }

    pub fn at(path: &'static str) -> Self {
        Self { path, ..Self::new() }
    }

    pub fn before(scope: Scope) -> Self {
        let records = Arc::new(Records::default());
        let ledger = Ledger::new(Duration::MAX);
        let recorder = Recorder {
            settings: ExchangeSettings { hashes_prompts: true, scope: Some(scope), ..Default::default() },
            ledger: ledger.clone(),
            token_counter: None,
            sinks: vec![Arc::new(ConversationMonitor::new(ledger)), records.clone()],
        };
        Self { recorder: Arc::new(recorder), records, now: Instant::now(), path: CHAT, read_bytes: 1000 }
    }

    pub fn open(&mut self, body: &impl ToString) -> Exchange {
        self.now += Duration::from_secs(10);
        let body = body.to_string();
        let length = body.len().to_string();
        let header = |name: &str| (name == "content-length").then_some(length.as_str());
        let start = RequestStart {
            method: "POST",
            path: self.path,
            query: None,
            header: &header,
            at: self.now,
            wall_clock: UNIX_EPOCH,
        };
        let mut exchange = Exchange::begin(&self.recorder, &start);
        body.as_bytes().chunks(self.read_bytes).for_each(|read| exchange.request_body(read));
        exchange.request_body_ended(self.now);
        exchange
    }

    pub fn answer(&self, mut exchange: Exchange, status: u16, reply: &Value) -> Record {
        exchange.response_head(status, &|name| (name == "content-type").then_some(JSON), self.now);
        exchange.response_body(reply.to_string().as_bytes(), self.now);
        exchange.finish(Ending::Clean, self.now);
        assert_eq!(self.recorder.ledger.losses(streamgauge::observe::Loss::InternalError), 0);
        self.records.0.lock().unwrap().pop().unwrap()
    }

    pub fn exchange(&mut self, body: &impl ToString, status: u16, reply: &Value) -> Record {
        let exchange = self.open(body);
        self.answer(exchange, status, reply)
    }

    /// The reply is one that every API can read, and it has no counts.
    pub fn send(&mut self, body: &impl ToString) -> Record {
        let reply = json!({
            "choices": [{"text": "a", "message": {"content": "a"}}],
            "content": [{"type": "text", "text": "a"}],
            "candidates": [{"content": {"parts": [{"text": "a"}]}, "finishReason": "STOP"}],
            "output": [{"type": "message", "content": [{"type": "output_text", "text": "a"}]}],
            "message": {"content": "a"}, "response": "a", "done": true,
        });
        self.exchange(body, 200, &reply)
    }

    /// The server says that it read `input` tokens, of which it had `cached`.
    pub fn send_counted(&mut self, body: &Value, input: u64, cached: u64) -> Record {
        let usage = json!({"prompt_tokens": input, "completion_tokens": 125, "prompt_tokens_details": {"cached_tokens": cached}});
        self.exchange(body, 200, &json!({"choices": [{"message": {"content": "a"}}], "usage": usage}))
    }
}
