//! One caller's request that reaches us in parts: as prefill and decode, or as a stream and its resumptions.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use serde_json::{Value, json};
use streamgauge::exchange::*;
use streamgauge::record::{Outcome, Record, Slo};

use crate::support::*;

#[derive(Clone, Default)]
struct Log {
    records: Arc<Mutex<Vec<Record>>>,
    /// The updates that the metrics take samples from.
    samples: Arc<Mutex<Vec<String>>>,
}

impl Sink for Log {
    fn finished(&self, finished: &Finished<'_>) {
        self.records.lock().unwrap().push(finished.record.clone());
    }

    fn watch(&self, _: &Arc<OpenRequest>) -> Option<Box<dyn Watcher>> {
        Some(Box::new(self.clone()))
    }
}

impl Watcher for Log {
    fn update(&mut self, update: Update<'_>, _: Instant) {
        if let Update::FirstOutput(_) | Update::Gap(_) | Update::RunningTokens(_) = update {
            self.samples.lock().unwrap().push(format!("{update:?}"));
        }
    }
}

struct Proxy {
    log: Log,
    recorder: Arc<Recorder>,
}

impl Proxy {
    fn new() -> Self {
        let log = Log::default();
        let (ledger, sinks) = (Ledger::new(Duration::MAX), vec![Arc::new(log.clone()) as _]);
        Self { log, recorder: Arc::new(Recorder { settings: Default::default(), ledger, token_counter: None, sinks }) }
    }

    /// A GET if `body` is null. The events are 100 ms apart. Returns the record, if there is one, and the samples.
    fn pass(&self, target: &str, body: Value, events: &[Value]) -> (Option<Record>, Vec<String>) {
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let (method, mut now) = (if body.is_null() { "GET" } else { "POST" }, Instant::now());
        let start = RequestStart { method, path, query, header: &|_| None, at: now, wall_clock: UNIX_EPOCH };
        let mut exchange = Exchange::begin(&self.recorder, &start);
        if !body.is_null() {
            exchange.request_body(body.to_string().as_bytes());
        }
        exchange.response_head(200, &|name| (name == "content-type").then_some(SSE), now);
        for piece in events.iter().map(sse).chain([DONE.into()]) {
            now += Duration::from_millis(100);
            exchange.response_body(piece.as_bytes(), now);
        }
        exchange.finish(Ending::Clean, now);
        (self.log.records.lock().unwrap().pop(), std::mem::take(&mut self.log.samples.lock().unwrap()))
    }
}

#[test]
fn a_request_may_name_its_leg_and_a_decode_leg_has_no_cached_count() {
    let counts = json!({"choices": [], "usage": {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 8}}});
    for (body, expected) in [
        (json!({"disaggregated_params": {"request_type": "context_only"}}), (true, Some(8))),
        (json!({"disaggregated_params": {"request_type": "generation_only"}}), (false, None)),
        (json!({"disaggregated_params": {"request_type": "context_and_generation"}}), (false, Some(8))),
        (json!({"kv_transfer_params": {"do_remote_decode": false, "do_remote_prefill": true}}), (false, None)),
    ] {
        let record = Proxy::new().pass(CHAT, body.clone(), &[content("a"), counts.clone()]).0.unwrap();
        assert_eq!((record.prefill_only, record.cached_tokens), expected, "{body}");
    }
}

#[test]
fn sglangs_prefill_server_is_known_by_stopping_short_of_the_limit() {
    let pass = |body: Value, events: &[Value]| {
        let (record, samples) = Proxy::new().pass(CHAT, body, events);
        (record.unwrap().prefill_only, samples.first().cloned())
    };
    let split = || json!({"bootstrap_room": 7, "max_tokens": 50});
    let one_token = [content("a"), finish("length"), usage(1)];
    assert_eq!(pass(split(), &one_token), (true, None));
    assert_eq!(pass(split(), &one_token[..2]), (true, None));
    assert_eq!(pass(split(), &[content("a"), choice(1, "a"), finish("length"), usage(2)]), (true, None));

    let callers = (false, Some("FirstOutput(100ms)".into()));
    assert_eq!(pass(split(), &[content("a"), content("b"), finish("length")]), callers);
    assert_eq!(pass(split(), &[content("a b"), finish("length"), usage(2)]), callers);
    assert_eq!(pass(split(), &[content("a"), finish("stop"), usage(1)]), callers);
    assert_eq!(pass(json!({"bootstrap_room": 7, "max_tokens": 1}), &one_token), callers);
    assert_eq!(pass(json!({"bootstrap_room": null}), &one_token), callers);
}

fn word() -> Value {
    json!({"type": "response.output_text.delta", "delta": "a"})
}

fn completed(tokens: u64) -> Value {
    json!({"type": "response.completed", "response": {"usage": {"input_tokens": 5, "output_tokens": tokens}}})
}

#[test]
fn a_resumed_stream_has_no_latencies_and_a_poll_has_no_record() {
    let pass = |target| Proxy::new().pass(target, Value::Null, &[word(), word(), completed(9)]);
    let (record, samples) = pass("/v1/responses/r1?starting_after=7&stream=true");
    let record = record.unwrap();
    assert_eq!((record.outcome, record.resumed, record.output_tokens), (Outcome::Completed, true, Some(9)));
    assert_eq!([record.ttft_ms, record.itl_ms, record.e2el_ms, record.completion_ms], [None; 4]);
    assert_eq!((samples.len(), "ttft=1ms".parse::<Slo>().unwrap().judge(&record)), (0, None));
    for target in ["/v1/responses/r1", "/v1/responses/r1?stream=false", "/v1/responses/r1/input_items?stream=true"] {
        assert_eq!(pass(target).0, None, "{target}");
    }
}

#[test]
fn a_background_responses_tokens_count_once_however_often_it_is_read() {
    let proxy = Proxy::new();
    let counts = |target, body, events: &[Value]| {
        let record = proxy.pass(target, body, events).0.unwrap();
        (record.input_tokens, record.output_tokens)
    };
    let created = |id| json!({"type": "response.created", "response": {"id": id}});
    let (background, rest) = (|| json!({"background": true}), [word(), completed(9)]);

    assert_eq!(counts("/responses", background(), &[created("r1"), word()]), (None, None));
    assert_eq!(counts("/responses", background(), &[created("r2"), word(), completed(9)]), (Some(5), Some(9)));
    assert_eq!(counts("/responses/r1?stream=true", Value::Null, &rest), (Some(5), Some(9)));
    assert_eq!(counts("/responses/r1?stream=true", Value::Null, &rest), (None, None));
    assert_eq!(counts("/responses/r2?stream=true", Value::Null, &rest), (None, None));
}
