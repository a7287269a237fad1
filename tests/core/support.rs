use std::time::{Duration, Instant, UNIX_EPOCH};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use streamgauge::observe::*;
use streamgauge::record::*;

pub const SSE: &str = "text/event-stream";
pub const JSON: &str = "application/json";
pub const NDJSON: &str = "application/x-ndjson";
pub const CHAT: &str = "/v1/chat/completions";
pub const DONE: &str = "data: [DONE]\n\n";

/// One request, fed by hand. Times are milliseconds from its arrival.
pub struct Run {
    start: Instant,
    now: Instant,
    asked: Description,
    pub observer: Observer,
    pub heard: Heard,
}

#[derive(Default)]
pub struct Heard {
    pub gaps: Vec<u128>,
    pub texts: Vec<Vec<u8>>,
    pub losses: Vec<Loss>,
    pub running_tokens: Option<u64>,
}

impl Listener for Heard {
    fn update(&mut self, update: Update<'_>) {
        match update {
            Update::Gap(gap) => self.gaps.push(gap.as_millis()),
            Update::RunningTokens(tokens) => self.running_tokens = Some(tokens),
            _ => {}
        }
    }

    fn text(&mut self, choice: usize, text: &[u8]) {
        self.texts.resize(self.texts.len().max(choice + 1), vec![]);
        self.texts[choice].extend(text);
    }

    fn lost(&mut self, loss: Loss) {
        self.losses.push(loss);
    }
}

/// A read whose newest and oldest bytes had waited for these milliseconds.
pub fn read_late(at: Instant, newest: u64, oldest: u64) -> ReadTime {
    let [newest, oldest] = [newest, oldest].map(Duration::from_millis);
    ReadTime { at, delay: Some(ProxyDelay { newest, oldest }) }
}

pub fn asked(path: &str, body: &str) -> Description {
    let mut scan = RequestScan::new(Endpoint::recognise(path).unwrap_or_else(|| Endpoint::new(Api::Delta, path)));
    scan.feed(body.as_bytes());
    scan.description().clone()
}

impl Run {
    pub fn request(path: &str, body: &str, accept_missing_done: bool) -> Self {
        let start = Instant::now();
        let arrival = Arrival { id: 1, at: start, wall_clock: UNIX_EPOCH, concurrency: 1, trace_id: None };
        let (asked, mut observer) = (asked(path, body), Observer::new(arrival, accept_missing_done));
        observer.request_sent(start);
        Self { start, now: start, asked, observer, heard: Heard::default() }
    }

    /// A reply whose head, with status 200, came at 10 ms.
    pub fn new(path: &str, content_type: &str) -> Self {
        Self::request(path, "{}", false).head(10, 200, &[("content-type", content_type)])
    }

    pub fn chat() -> Self {
        Self::new(CHAT, SSE)
    }

    pub fn instant(&self, ms: u64) -> Instant {
        self.start + Duration::from_millis(ms)
    }

    pub fn head(mut self, ms: u64, status: u16, headers: &[(&str, &str)]) -> Self {
        self.now = self.instant(ms);
        let header = |name: &str| headers.iter().find(|header| header.0 == name).map(|header| header.1);
        self.observer.head(&self.asked, status, &header, self.now);
        self
    }

    pub fn at(mut self, ms: u64, bytes: impl AsRef<[u8]>) -> Self {
        self.now = self.instant(ms);
        self.observer.body(bytes.as_ref(), self.now.into(), &mut self.heard);
        while self.observer.is_decompressing() {
            self.observer.body(&[], self.now.into(), &mut self.heard);
        }
        self
    }

    /// The client takes nothing from the latest read until then.
    pub fn client_blocks_until(mut self, ms: u64) -> Self {
        self.observer.client_blocked(self.now, &mut self.heard);
        self.now = self.instant(ms);
        self.observer.client_resumed(self.now, &mut self.heard);
        self
    }

    /// Sends each value as an SSE event, 100 ms after the one before.
    pub fn events(self, events: &[Value]) -> Self {
        events.iter().fold(self, |run, event| {
            let next = ((run.now - run.start).as_millis() as u64 / 100 + 1) * 100;
            run.at(next, sse(event))
        })
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.heard.texts.concat()).into()
    }

    pub fn finish(self, ms: u64, ending: Ending) -> Observation {
        let now = self.instant(ms);
        self.observer.finish(self.asked, ending, now)
    }

    /// A clean end at 5 s, with no tokenizer.
    pub fn end(self) -> Record {
        self.finish(5000, Ending::Clean).into_record(None)
    }

    pub fn done(self) -> Record {
        self.at(4000, DONE).end()
    }
}

pub fn sse(event: &Value) -> String {
    format!("data: {event}\n\n")
}

pub fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

pub fn content(text: &str) -> Value {
    delta(json!({"content": text}))
}

pub fn choice(index: usize, text: &str) -> Value {
    json!({"choices": [{"delta": {"content": text}, "index": index}]})
}

pub fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

pub fn usage(tokens: u64) -> Value {
    json!({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": tokens}})
}

/// `event` with the keys of `more` added.
pub fn with(mut event: Value, more: Value) -> Value {
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

/// Tries `test` on the same `cases` values in every run, and shrinks one that fails.
pub fn for_all<S: Strategy>(cases: u32, values: S, test: impl Fn(S::Value)) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&values, |value| {
        test(value);
        Ok(())
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
}

/// The lengths of pieces, often single bytes.
pub fn cuts() -> impl Strategy<Value = Vec<usize>> {
    select(&[1_usize, 3, 17, 300][..]).prop_flat_map(|longest| vec(1..=longest, 1..24))
}

/// Cuts `bytes` into pieces of these lengths, over and over.
pub fn split<'a>(mut bytes: &'a [u8], cuts: &[usize]) -> Vec<&'a [u8]> {
    let mut pieces = vec![];
    while !bytes.is_empty() {
        let (piece, rest) = bytes.split_at(cuts[pieces.len() % cuts.len()].min(bytes.len()));
        pieces.push(piece);
        bytes = rest;
    }
    pieces
}

/// A place, whether the byte there is removed, and a byte to put there.
pub type Edit = (Index, bool, Option<u8>);

/// A few changes, with bytes that matter to JSON and SSE.
pub fn edits() -> impl Strategy<Value = Vec<Edit>> {
    const TELLING: &[u8] = b"{}[]\",:\\u0159.-+eE \r\n\ttnfd";
    vec((any::<Index>(), any::<bool>(), prop::option::weighted(0.7, select(TELLING))), 0..4)
}

pub fn damage(bytes: &[u8], edits: &[Edit]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for &(place, removes, byte) in edits {
        let start = place.index(bytes.len() + 1);
        bytes.splice(start..bytes.len().min(start + usize::from(removes)), byte);
    }
    bytes
}

pub fn text_of(parts: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    vec(select(parts), 0..=most).prop_map(|parts| parts.concat())
}
