//! An exchange between a made-up driver, sink and tokenizer.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use streamgauge::exchange::*;
use streamgauge::observe::Loss;
use streamgauge::record::{Cause, Outcome, Record};

use crate::support::{CHAT, DONE, SSE, content, read_late, sse, usage};

/// A sink and a tokenizer that note each call, and panic in the one that `bug` names.
#[derive(Clone, Default)]
struct Spy {
    calls: Arc<Mutex<Vec<String>>>,
    records: Arc<Mutex<Vec<Record>>>,
    counted: Arc<Mutex<Option<OnCounted>>>,
    bug: Option<&'static str>,
}

impl Spy {
    fn note(&self, call: String) {
        assert!(self.bug.is_none_or(|bug| !call.starts_with(bug)), "a planted bug");
        self.calls.lock().unwrap().push(call);
    }

    fn calls(&self) -> Vec<String> {
        self.calls.lock().unwrap().clone()
    }

    fn records(&self) -> Vec<Record> {
        self.records.lock().unwrap().clone()
    }
}

impl Sink for Spy {
    fn finished(&self, finished: &Finished<'_>) {
        self.note(format!("finished {}", finished.line));
        self.records.lock().unwrap().push(finished.record.clone());
    }

    fn passthrough(&self, passed: &Passthrough<'_>) {
        self.note(format!("passed {} {:?}: {}", passed.line.unwrap(), passed.status, passed.why));
    }

    fn watch(&self, _: &Arc<OpenRequest>) -> Option<Box<dyn Watcher>> {
        self.note("watch".into());
        Some(Box::new(self.clone()))
    }
}

impl Watcher for Spy {
    fn update(&mut self, update: Update<'_>, _: Instant) {
        self.note(format!("{update:?}"));
    }

    fn finish(self: Box<Self>, _: &Record) {
        self.note("watched".into());
    }
}

impl TokenCounter for Spy {
    fn begin(&self, model: Option<&str>, _: bool) -> Option<Box<dyn TextCount>> {
        self.note(format!("count {model:?}"));
        Some(Box::new(self.clone()))
    }
}

impl TextCount for Spy {
    fn push(&mut self, choice: usize, text: &[u8]) {
        self.note(format!("text {choice} {}", str::from_utf8(text).unwrap()));
    }

    fn will_count(&self) -> bool {
        true
    }

    fn finish(self: Box<Self>, _: ServerCount, counted: OnCounted) {
        *self.counted.lock().unwrap() = Some(counted);
    }
}

struct Driver {
    recorder: Arc<Recorder>,
    start: Instant,
}

impl Driver {
    fn new(sinks: &[&Spy], tokenizer: Option<&Spy>) -> Self {
        let routes = vec!["/private/*=none".parse().unwrap()];
        let recorder = Recorder {
            settings: ExchangeSettings { routes, instance: Some("pod-1".into()), ..Default::default() },
            ledger: Ledger::new(Duration::from_secs(1)),
            token_counter: tokenizer.map(|spy| Arc::new(spy.clone()) as _),
            sinks: sinks.iter().map(|&spy| Arc::new(spy.clone()) as _).collect(),
        };
        Self { recorder: Arc::new(recorder), start: Instant::now() }
    }

    fn at(&self, ms: u64) -> Instant {
        self.start + Duration::from_millis(ms)
    }

    fn begin(&self, ms: u64, method: &str, path: &str) -> Exchange {
        let start =
            RequestStart { method, path, query: None, header: &|_| None, at: self.at(ms), wall_clock: UNIX_EPOCH };
        Exchange::begin(&self.recorder, &start)
    }

    /// A chat stream that arrived at 0 ms, and had output at 100 and 150.
    fn stream(&self) -> Exchange {
        let mut exchange = self.begin(0, "POST", CHAT);
        exchange.request_body(br#"{"model":"m","stream":true}"#);
        exchange.request_body_ended(self.at(0));
        exchange.response_head(200, &|name| (name == "content-type").then_some(SSE), self.at(10));
        exchange.response_body(sse(&content("a")).as_bytes(), self.at(100));
        exchange.response_body(sse(&content("b")).as_bytes(), self.at(150));
        exchange
    }

    fn complete(&self, mut exchange: Exchange, ms: u64) {
        exchange.response_body(DONE.as_bytes(), self.at(ms));
        exchange.finish(Ending::Clean, self.at(ms));
    }

    /// Each open request's phase, silence in milliseconds, and whether it is stalled.
    fn open(&self, ms: u64) -> Vec<(Phase, u128, bool)> {
        let open = self.recorder.ledger.open_requests(self.at(ms)).into_iter();
        let mut open: Vec<_> = open.map(|open| (open.phase, open.silence.as_millis(), open.stalled)).collect();
        open.sort();
        open
    }
}

#[test]
fn a_sink_hears_of_each_figure_as_it_happens_and_of_the_record_once() {
    let sink = Spy::default();
    let driver = Driver::new(&[&sink], None);
    let mut exchange = driver.stream();
    exchange.response_body((sse(&usage(2)) + DONE).as_bytes(), driver.at(200));
    exchange.finish(Ending::Clean, driver.at(210));
    exchange.finish(Ending::ClientLeft, driver.at(220));
    insta::assert_snapshot!(sink.calls().join("\n"), @r#"
    watch
    RequestSent { bytes: 27 }
    ModelAccepted("m")
    FirstOutput(100ms)
    FirstAnswer(100ms)
    Gap(50ms)
    Output
    RunningTokens(2)
    Done
    Ended(Clean)
    finished "POST /v1/chat/completions"
    watched
    "#);
    let [record] = &sink.records()[..] else { panic!("one record") };
    assert_eq!((record.instance.as_deref(), record.cause, record.duration_ms), (Some("pod-1"), None, 210.0));
}

#[test]
fn open_requests_share_one_timeline_and_each_has_an_id_of_its_own() {
    let sink = Spy::default();
    let driver = Driver::new(&[&sink], None);
    let (mut first, mut second) = (driver.stream(), driver.begin(400, "POST", CHAT));
    second.request_body(br#"{"stream":true}"#);
    second.request_body_ended(driver.at(400));
    first.response_body(b": a ping is no progress\n\n", driver.at(900));
    assert_eq!(driver.open(1200), [(Phase::Waiting, 800, false), (Phase::Generating, 1050, true)]);
    first.finish(Ending::ClientLeft, driver.at(1300));
    second.finish(Ending::Failed(Cause::Dns), driver.at(1300));
    assert_eq!(driver.open(1400), []);

    let [first, second] = &sink.records()[..] else { panic!("two records") };
    assert_eq!((first.concurrency, first.outcome, first.cause), (1, Outcome::Cancelled, None));
    assert_eq!((second.concurrency, second.outcome, second.cause), (2, Outcome::UpstreamError, Some(Cause::Dns)));
    assert!(first.id != second.id && first.id.as_ref().unwrap().len() == 16);
}

#[test]
fn the_time_that_a_client_blocks_is_neither_silence_nor_a_gap() {
    let sink = Spy::default();
    let driver = Driver::new(&[&sink], None);
    let mut exchange = driver.stream();
    exchange.client_blocked(driver.at(150));
    assert_eq!(driver.open(3000), [(Phase::Generating, 0, false)]);
    exchange.client_resumed(driver.at(3150));
    assert_eq!(driver.open(3160), [(Phase::Generating, 10, false)]);
    // The first of these had queued up. The second ends the backlog, and the third has a true gap.
    for ms in [3150, 3170, 3190] {
        exchange.response_body(sse(&content("c")).as_bytes(), driver.at(ms));
    }
    // This is too short to be the client's doing.
    exchange.client_blocked(driver.at(3190));
    exchange.client_resumed(driver.at(3194));
    driver.complete(exchange, 3200);
    assert_eq!(Vec::from_iter(sink.calls().iter().filter(|call| call.starts_with("Gap"))), ["Gap(50ms)", "Gap(20ms)"]);
    assert_eq!(sink.records()[0].client_wait_ms, 3000.0);
}

#[test]
fn the_added_delay_is_the_longest_wait_that_was_not_for_the_client() {
    let spy = Spy::default();
    let driver = Driver::new(&[&spy], None);
    let mut exchange = driver.stream();
    exchange.request_delayed(Duration::from_millis(7), driver.at(150));
    exchange.response_body(b": ping\n\n", read_late(driver.at(150), 3, 3));
    exchange.client_blocked(driver.at(150));
    exchange.client_resumed(driver.at(900));
    exchange.response_body(sse(&content("c")).as_bytes(), read_late(driver.at(904), 700, 700));
    exchange.finish(Ending::Clean, driver.at(905));

    let samples: Vec<String> = spy.calls().into_iter().filter(|call| call.starts_with("AddedDelay")).collect();
    assert_eq!(samples, ["AddedDelay(7ms)", "AddedDelay(3ms)", "AddedDelay(4ms)"]);
    assert_eq!(spy.records()[0].added_delay_ms, Some(7.0));
}

#[test]
fn outputs_that_piled_up_in_a_pause_count_from_its_start_and_a_lone_one_from_its_stamp() {
    for (outputs, delay_ms) in [(1, 2.0), (2, 300.0)] {
        let spy = Spy::default();
        let driver = Driver::new(&[&spy], None);
        let mut exchange = driver.stream();
        exchange.response_body(sse(&content("c")).repeat(outputs).as_bytes(), read_late(driver.at(500), 2, 300));
        driver.complete(exchange, 500);
        assert!(spy.calls().contains(&"ProxyPaused(300ms)".into()));
        assert_eq!(spy.records()[0].added_delay_ms, Some(delay_ms));
    }
}

#[test]
fn a_reply_names_the_model_only_if_the_request_did_not_and_only_before_its_output() {
    let named = sse(&serde_json::json!({"model": "served", "choices": [{"delta": {"content": "a"}}]}));
    for (request, reply, model) in [
        ("{}", named.clone(), Some("served")),
        (r#"{"model":"asked"}"#, named.clone(), Some("asked")),
        ("{}", sse(&content("a")) + &named, None),
    ] {
        let spy = Spy::default();
        let driver = Driver::new(&[&spy], None);
        let mut exchange = driver.begin(0, "POST", CHAT);
        exchange.request_body(request.as_bytes());
        exchange.response_head(200, &|name| (name == "content-type").then_some(SSE), driver.at(10));
        exchange.response_body(reply.as_bytes(), driver.at(20));
        assert_eq!(driver.recorder.ledger.open_requests(driver.at(30))[0].model.as_deref(), model);
        assert_eq!(spy.calls().iter().filter(|call| call.starts_with("ModelAccepted")).count(), 1);
    }
}

#[test]
fn a_delay_is_held_until_the_model_is_known() {
    let spy = Spy::default();
    let driver = Driver::new(&[&spy], None);
    let mut exchange = driver.begin(0, "POST", CHAT);
    exchange.request_delayed(Duration::from_millis(7), driver.at(7));
    exchange.request_body(b"{}");
    exchange.response_head(200, &|name| (name == "content-type").then_some(SSE), driver.at(10));
    exchange.response_body(b": ping\n\n", read_late(driver.at(20), 1, 1));
    assert_eq!(spy.calls(), ["watch"]);
    exchange.response_body(sse(&content("a")).as_bytes(), read_late(driver.at(30), 2, 2));
    assert_eq!(spy.calls().last().unwrap(), "AddedDelay(7ms)");
}

#[test]
fn a_record_waits_for_the_tokenizer_but_its_request_is_no_longer_open() {
    for (count, tokens, losses) in [(Ok(Some(3)), Some(3), 0), (Err(Loss::TokenizerFailed), None, 1)] {
        let (sink, tokenizer) = (Spy::default(), Spy::default());
        let driver = Driver::new(&[&sink], Some(&tokenizer));
        driver.complete(driver.stream(), 200);
        assert_eq!(tokenizer.calls(), ["count Some(\"m\")", "text 0 a", "text 0 b"]);
        assert_eq!((driver.open(300), sink.records()), (vec![], vec![]));
        tokenizer.counted.lock().unwrap().take().unwrap()(count);
        assert_eq!(sink.records()[0].output_tokens, tokens);
        assert_eq!(driver.recorder.ledger.losses(Loss::TokenizerFailed), losses);
    }
}

#[test]
fn a_request_that_is_not_inference_has_no_record_but_a_reason() {
    let sink = Spy::default();
    let driver = Driver::new(&[&sink], None);
    for (method, path) in [("GET", CHAT), ("POST", "/v1/files\u{1b}"), ("POST", "/private/v1/completions")] {
        let mut exchange = driver.begin(0, method, path);
        if method == "POST" {
            exchange.response_head(404, &|_| None, driver.at(1));
        }
        exchange.finish(Ending::Clean, driver.at(2));
    }
    insta::assert_snapshot!(sink.calls().join("\n"), @r#"
    passed "GET /v1/chat/completions" None: it is not a POST
    passed "POST /v1/files…" Some(404): its path is not that of a known API; --route can name one
    passed "POST /private/v1/completions" Some(404): a --route turns measuring off for its path
    "#);
}

#[test]
fn a_panic_at_any_step_is_counted_and_the_other_sinks_still_get_a_record() {
    for (bug, cause) in [
        ("watch", None),
        ("ModelAccepted", Some(Cause::InternalError)),
        ("Gap", Some(Cause::InternalError)),
        ("count", Some(Cause::InternalError)),
        ("text", Some(Cause::InternalError)),
        ("finished", None),
        ("watched", None),
    ] {
        let (buggy, sound) = (Spy { bug: Some(bug), ..Spy::default() }, Spy::default());
        let driver = Driver::new(&[&buggy, &sound], Some(&buggy));
        driver.complete(driver.stream(), 200);
        if let Some(counted) = buggy.counted.lock().unwrap().take() {
            counted(Ok(None));
        }
        assert_eq!(Vec::from_iter(sound.records().iter().map(|record| record.cause)), [cause], "{bug}");
        assert_eq!((driver.recorder.ledger.losses(Loss::InternalError), driver.open(300)), (1, vec![]), "{bug}");
    }
}

#[test]
fn a_path_that_leaves_it_to_the_body_is_measured_from_its_arrival_or_passed() {
    let sink = Spy::default();
    let driver = Driver::new(&[&sink], None);
    for rest in [r#"ages":[]}"#, r#"":[1]}"#] {
        let mut exchange = driver.begin(0, "POST", "/invocations");
        exchange.request_body(br#"{"model":"m","mess"#);
        exchange.request_body(rest.as_bytes());
        exchange.response_head(200, &|name| (name == "content-type").then_some(SSE), driver.at(10));
        exchange.response_body(sse(&content("a")).as_bytes(), driver.at(100));
        driver.complete(exchange, 200);
    }
    let records = sink.records();
    assert_eq!((records.len(), records[0].model.as_deref(), records[0].ttft_ms), (1, Some("m"), Some(100.0)));
    assert!(sink.calls().last().unwrap().contains("Some(200): its body is not that of a known API"));
}

#[test]
fn silence_runs_from_the_last_output_and_only_while_a_stream_is_owed_more() {
    let driver = Driver::new(&[], None);
    let silence = |exchange: &Exchange, ms| exchange.silence(driver.at(ms)).as_millis();
    let mut exchange = driver.stream();
    exchange.response_body(b": ping\n\n", driver.at(900));
    assert_eq!(silence(&exchange, 1000), 850);
    exchange.client_blocked(driver.at(1000));
    assert_eq!(silence(&exchange, 5000), 0);
    exchange.client_resumed(driver.at(5000));
    assert_eq!(silence(&exchange, 5020), 20);
    exchange.response_body(DONE.as_bytes(), driver.at(5020));
    assert_eq!(silence(&exchange, 9000), 0);

    for (path, body, expected) in
        [(CHAT, r#"{"stream":true}"#, 700), (CHAT, "{}", 0), ("/other", r#"{"stream":true}"#, 0)]
    {
        let mut waiting = driver.begin(0, "POST", path);
        waiting.request_body(body.as_bytes());
        assert_eq!(silence(&waiting, 100), 0, "the client has not sent it all");
        waiting.request_body_ended(driver.at(100));
        assert_eq!(silence(&waiting, 800), expected, "{path} {body}");
        assert_eq!(driver.open(800).iter().map(|open| open.1).max(), Some(expected), "{path} {body}");
        waiting.finish(Ending::ClientLeft, driver.at(800));
    }
}

#[test]
fn a_bodys_size_is_known_once_it_has_ended() {
    let sink = Spy::default();
    let driver = Driver::new(&[&sink], None);
    for has_ended in [true, false] {
        // This path is known to be inference only from the second piece on.
        let mut exchange = driver.begin(0, "POST", "/invocations");
        exchange.request_body(b"{");
        exchange.request_body(br#""messages":[]}"#);
        if has_ended {
            exchange.request_body_ended(driver.at(0));
        }
        exchange.finish(Ending::ClientLeft, driver.at(1));
    }
    assert_eq!(Vec::from_iter(sink.records().iter().map(|record| record.request_bytes)), [Some(15), None]);
}

#[test]
fn an_open_stream_keeps_its_longest_gap_after_it_has_resumed() {
    let driver = Driver::new(&[], None);
    let mut exchange = driver.stream();
    for ms in [2150, 2200] {
        exchange.response_body(sse(&content("c")).as_bytes(), driver.at(ms));
    }
    let [open] = &driver.recorder.ledger.open_requests(driver.at(9000))[..] else { panic!("one request") };
    assert_eq!(open.longest_gap, Some((Duration::from_millis(150), Duration::from_secs(2))));
}

#[test]
fn a_request_that_waits_for_its_model_to_load_already_has_its_name() {
    let sink = Spy::default();
    let driver = Driver::new(&[&sink], None);
    let mut exchange = driver.begin(0, "POST", "/api/chat");
    exchange.request_body(br#"{"model":"cold:8b"}"#);
    let [open] = &driver.recorder.ledger.open_requests(driver.at(7000))[..] else { panic!("one request") };
    assert_eq!((open.model.as_deref(), open.stream, open.age.as_secs()), (Some("cold:8b"), true, 7));
    exchange.finish(Ending::ClientLeft, driver.at(8000));
    assert_eq!(sink.records()[0].model.as_deref(), Some("cold:8b"));
}

#[test]
fn the_driver_can_tell_when_the_done_signal_has_passed() {
    let driver = Driver::new(&[], None);
    let mut exchange = driver.stream();
    assert!(!exchange.has_seen_done_signal());
    exchange.response_body(DONE.as_bytes(), driver.at(200));
    assert!(exchange.has_seen_done_signal());
}

#[test]
fn a_read_that_decompresses_to_much_is_measured_in_slices() {
    let driver = Driver::new(&[], None);
    let mut exchange = driver.begin(0, "POST", CHAT);
    let header = |name: &str| Some(if name == "content-encoding" { "zstd" } else { SSE });
    exchange.response_head(200, &header, driver.at(10));
    let reply = format!("{}\n\n{DONE}", ":".repeat(2 << 20));
    exchange.response_body(&zstd::encode_all(reply.as_bytes(), 1).unwrap(), driver.at(100));
    assert!(exchange.is_decompressing() && !exchange.has_seen_done_signal());
    while exchange.is_decompressing() {
        exchange.decompress_more(driver.at(100));
    }
    assert!(exchange.has_seen_done_signal());
}

#[test]
fn a_record_has_the_most_requests_that_were_open_at_once_while_it_was() {
    let sink = Spy::default();
    let driver = Driver::new(&[&sink], None);
    let [first, second, third] = [(); 3].map(|()| driver.stream());
    [third, second].into_iter().for_each(|exchange| driver.complete(exchange, 200));
    let fourth = driver.stream();
    [fourth, first].into_iter().for_each(|exchange| driver.complete(exchange, 200));
    driver.complete(driver.stream(), 200);
    let seen: Vec<_> =
        sink.records().iter().map(|record| (record.concurrency, record.peak_concurrency.unwrap())).collect();
    assert_eq!(seen, [(3, 3), (2, 3), (2, 2), (1, 3), (1, 1)]);
}
