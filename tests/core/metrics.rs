//! Which series the metrics keep, as requests come and go on a made-up clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use prometheus_client::encoding::prometheus_protobuf::prometheus_data_model::MetricFamily;
use prost::Message;
use serde_json::{Value, json};
use streamgauge::diagnose::hang::HangMonitor;
use streamgauge::exchange::*;
use streamgauge::metrics::{Metrics, MetricsDetail, MetricsSettings, SeriesValue};
use streamgauge::observe::{Ending, LabelRules};
use streamgauge::record::{CacheMiss, Cause, Outcome, Record, ServerTimings};
use streamgauge::sink::live::Recent;
use streamgauge::sink::prometheus::{ScrapeFormat, write_scrape};

use crate::support::{CHAT, DONE, JSON, SSE, content, finish, sse, usage};

const HOUR: u64 = 3600;

/// A proxy with `--label team=header:team`. Its clock moves only in `scrape_after`.
struct Meters {
    metrics: Arc<Metrics>,
    recent: Arc<Recent>,
    recorder: Arc<Recorder>,
    now: Instant,
}

fn settings(limit: usize) -> MetricsSettings {
    MetricsSettings {
        max_models: limit,
        labels: vec!["team".into()],
        max_label_values: limit,
        detail: MetricsDetail::Full,
        slo: Some("ttft=1s".parse().unwrap()),
        buckets: Vec::new(),
    }
}

/// Gives each record the figures that only some servers and prompts have, on its way to the metrics.
struct FullRecords(Arc<Metrics>);
struct FullRecord(Box<dyn Watcher>);

impl Sink for FullRecords {
    fn watch(&self, request: &Arc<OpenRequest>) -> Option<Box<dyn Watcher>> {
        Some(Box::new(FullRecord(self.0.watch(request)?)))
    }
}

impl Watcher for FullRecord {
    fn update(&mut self, update: Update<'_>, now: Instant) {
        self.0.update(update, now);
    }

    fn finish(self: Box<Self>, record: &Record) {
        let server = ServerTimings { ttft_ms: Some(1.0), load_ms: Some(1500.0), ..Default::default() };
        let miss = match (record.outcome, record.stream) {
            (Outcome::Completed, true) => CacheMiss::PromptChanged,
            (Outcome::Completed, false) => CacheMiss::NotKept,
            _ => CacheMiss::ServedElsewhere,
        };
        self.0.finish(&Record {
            conversation: record.id.clone(),
            prompt_bytes: Some(28),
            reusable_share: Some(0.25),
            cache_miss: Some(miss),
            reread_share: Some(0.5),
            cached_tokens: record.stream.then_some(4),
            interrupted_ms: Some(250.0),
            interrupted_others_ms: Some(500.0),
            server: Some(server),
            ..record.clone()
        });
    }
}

impl Meters {
    fn new(settings: &MetricsSettings) -> Self {
        let ledger = Ledger::new(Duration::from_secs(30));
        let metrics =
            Arc::new(Metrics::new(settings, ledger.clone(), HangMonitor::new(Duration::MAX, ledger.clone())).unwrap());
        let labels = LabelRules::new(vec!["team=header:team".parse().unwrap()]).unwrap();
        let recent = Arc::new(Recent::default());
        let recorder = Recorder {
            settings: ExchangeSettings { labels, ..Default::default() },
            ledger,
            token_counter: None,
            sinks: vec![Arc::new(FullRecords(metrics.clone())), recent.clone()],
        };
        Self { metrics, recent, recorder: Arc::new(recorder), now: Instant::now() }
    }

    fn send(&self, team: &str, body: &Value) -> Exchange {
        self.send_to(CHAT, team, body)
    }

    fn send_to(&self, path: &str, team: &str, body: &Value) -> Exchange {
        let header = |name: &str| (name == "team").then_some(team);
        let start =
            RequestStart { method: "POST", path, query: None, header: &header, at: self.now, wall_clock: UNIX_EPOCH };
        let mut exchange = Exchange::begin(&self.recorder, &start);
        exchange.request_body(body.to_string().as_bytes());
        exchange
    }

    fn begin(&self, model: &str, team: &str) -> Exchange {
        self.send(team, &json!({"model": model, "stream": true}))
    }

    fn answer(&self, mut exchange: Exchange, status: u16, content_type: &str, pieces: &[&str], ending: Ending) {
        let mut now = self.now;
        exchange.response_head(status, &|name| (name == "content-type").then_some(content_type), now);
        for piece in pieces {
            now += Duration::from_millis(10);
            let delay = Duration::from_micros(50);
            exchange.response_body(
                piece.as_bytes(),
                ReadTime { at: now, delay: Some(ProxyDelay { newest: delay, oldest: delay }) },
            );
        }
        exchange.finish(ending, now);
    }

    fn complete(&self, exchange: Exchange) {
        let [a, b, stop, usage] = [content("a"), content("b"), finish("stop"), usage(2)].map(|event| sse(&event));
        self.answer(exchange, 200, SSE, &[&a, &b, &stop, &usage, DONE], Ending::Clean);
    }

    fn succeed(&self, model: &str, team: &str) {
        self.complete(self.begin(model, team));
    }

    fn fail(&self, model: &str, team: &str, status: u16) {
        self.answer(self.begin(model, team), status, SSE, &[&sse(&content("cut"))], Ending::Clean);
    }

    fn scrape_after(&mut self, seconds: u64) -> String {
        self.now += Duration::from_secs(seconds);
        String::from_utf8(write_scrape(ScrapeFormat::Text, self.metrics.read(self.now)).flatten().collect()).unwrap()
    }

    /// Lets `seconds` pass between two scrapes. The second still has what it finds expired.
    fn idle(&mut self, seconds: u64) -> String {
        self.scrape_after(0);
        self.scrape_after(seconds)
    }

    /// The ended requests by one label, as `a=2 other=1`.
    fn requests_by(&mut self, label: &str) -> String {
        sums(&self.scrape_after(0), "requests_total", label)
    }
}

fn sums(scrape: &str, name: &str, label: &str) -> String {
    let mut sums = BTreeMap::new();
    for line in scrape.lines().filter(|line| line.starts_with(&format!("streamgauge_{name}{{"))) {
        let value = line.split(&format!("{label}=\"")).nth(1).unwrap().split('"').next().unwrap();
        *sums.entry(value).or_insert(0.0) += line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
    }
    sums.iter().map(|(value, sum)| format!("{value}={sum}")).collect::<Vec<_>>().join(" ")
}

#[test]
fn labels_go_on_the_promised_metrics_alone() {
    let mut meters = Meters::new(&settings(5));
    meters.succeed("m", "a");
    let scrape = meters.scrape_after(0);
    let labelled = scrape.lines().filter(|line| line.contains("team="));
    let names: BTreeSet<_> = labelled.map(|line| &line["streamgauge_".len()..line.find('{').unwrap()]).collect();
    let names: Vec<_> =
        names.into_iter().filter(|name| !name.ends_with("_bucket") && !name.ends_with("_sum")).collect();
    assert_eq!(
        names.join(" "),
        "cache_misses_total cache_reported_input_tokens_total cached_input_tokens_total e2el_seconds_count \
         input_tokens_total interrupted_seconds_total interrupting_seconds_total itl_seconds_count \
         output_tokens_total prompt_bytes_total repeated_requests_total requests_total \
         reread_input_tokens_total reread_prompt_bytes_total reusable_prompt_bytes_total \
         slo_requests_total ttft_seconds_count"
    );
}

#[test]
fn the_cache_counts_only_replies_that_report_it_and_times_add_up_in_seconds() {
    let mut meters = Meters::new(&settings(5));
    meters.succeed("m", "a");
    let reply = json!({"choices": [{"message": {"content": "a"}}], "usage": {"prompt_tokens": 100}}).to_string();
    for team in ["a", "b"] {
        meters.answer(meters.send(team, &json!({"model": "m"})), 200, JSON, &[&reply], Ending::Clean);
    }
    let scrape = meters.scrape_after(0);
    for (name, expected) in [
        ("input_tokens_total", "a=107 b=100"),
        ("cached_input_tokens_total", "a=4"),
        ("cache_reported_input_tokens_total", "a=7"),
        ("interrupted_seconds_total", "a=0.5 b=0.25"),
        ("interrupting_seconds_total", "a=1 b=0.5"),
    ] {
        assert_eq!(sums(&scrape, name, "team"), expected, "{name}");
    }
    assert_eq!(sums(&scrape, "model_load_seconds_total", "model"), "m=4.5");
}

#[test]
fn refused_and_missing_values_take_no_room_and_further_ones_are_other() {
    let mut meters = Meters::new(&settings(2));
    meters.fail("m", "junk", 401);
    for team in ["", "other", "a", "b", "c"] {
        meters.succeed("m", team);
    }
    meters.fail("m", "a", 429);
    assert_eq!(meters.requests_by("team"), "a=2 b=1 other=3 unknown=1");
}

#[test]
fn an_idle_value_expires_after_its_last_counts_were_scraped_and_frees_its_room() {
    let mut meters = Meters::new(&settings(1));
    meters.succeed("m", "a");
    meters.scrape_after(10 * HOUR);
    meters.scrape_after(HOUR - 1);
    assert_eq!(sums(&meters.scrape_after(1), "requests_total", "team"), "a=1");
    assert_eq!(meters.requests_by("team"), "");
    meters.succeed("m", "b");
    assert_eq!(meters.requests_by("team"), "b=1");
}

#[test]
fn idle_models_expire_but_for_the_latest() {
    let mut meters = Meters::new(&MetricsSettings { labels: Vec::new(), ..settings(2) });
    meters.succeed("old", "");
    meters.succeed("latest", "");
    meters.idle(HOUR);
    assert!(!meters.scrape_after(0).contains("\"old\""));
    meters.succeed("new", "");
    assert_eq!(meters.requests_by("model"), "latest=1 new=1");
}

#[test]
fn nothing_expires_while_a_request_of_its_own_is_open() {
    let mut meters = Meters::new(&settings(5));
    for name in ["waiting", "streaming", "idle"] {
        meters.succeed(name, name);
    }
    let mut streaming = meters.begin("streaming", "streaming");
    streaming.response_head(200, &|name| (name == "content-type").then_some(SSE), meters.now);
    streaming.response_body(sse(&content("a")).as_bytes(), meters.now);
    meters.idle(HOUR - 1);
    let waiting = meters.begin("waiting", "waiting");
    meters.scrape_after(1);
    meters.idle(2 * HOUR);
    meters.complete(waiting);
    streaming.finish(Ending::Clean, meters.now);
    assert_eq!(meters.requests_by("team"), "streaming=2 waiting=2");
}

#[test]
fn a_cold_load_shows_under_its_own_name_even_if_the_client_gives_up() {
    let mut meters = Meters::new(&settings(5));
    let loading = meters.begin("cold", "a");
    assert_eq!(sums(&meters.scrape_after(1), "requests_in_flight", "model"), "other=1");
    assert_eq!(sums(&meters.scrape_after(1), "requests_in_flight", "model"), "cold=1 other=0");
    meters.complete(loading);
    meters.begin("given-up", "a").finish(Ending::ClientLeft, meters.now + Duration::from_secs(20));
    meters.begin("at-once", "a").finish(Ending::ClientLeft, meters.now);
    assert_eq!(meters.requests_by("model"), "cold=1 given-up=1 other=1");
}

#[test]
fn combinations_are_bounded_and_lose_no_request() {
    let mut meters = Meters::new(&MetricsSettings { detail: MetricsDetail::Compact, ..settings(40) });
    for number in 0..1200 {
        meters.succeed(&format!("m{}", number / 40), &format!("t{}", number % 40));
    }
    let scrape = meters.scrape_after(0);
    assert_eq!(scrape.matches("\nstreamgauge_input_tokens_total").count(), 1000 + 5);
    assert!(sums(&scrape, "requests_total", "team").starts_with("other=200 t0=25 "));
}

#[test]
fn the_compact_set_has_at_most_150_series_for_a_model() {
    let mut meters =
        Meters::new(&MetricsSettings { labels: Vec::new(), detail: MetricsDetail::Compact, ..settings(5) });
    meters.succeed("m", "");
    let whole = json!({"choices": [{"message": {"content": "a"}}], "usage": {"completion_tokens": 1}}).to_string();
    for stream in [false, true] {
        let send = || meters.send("", &json!({"model": "m", "stream": stream}));
        meters.answer(send(), 200, JSON, &[&whole], Ending::Clean);
        meters.answer(send(), 200, "text/html", &["?"], Ending::Clean);
        for body in [DONE, "", "data: {\"error\": {\"message\": \"no\"}}\n\n", "data: {]\n\n"] {
            meters.answer(send(), 200, SSE, &[body], Ending::Clean);
        }
        for status in [400, 401, 404, 408, 413, 422, 424, 429, 500, 502, 503, 504] {
            meters.answer(send(), status, JSON, &["{}"], Ending::Clean);
        }
        for ending in [Ending::ClientLeft, Ending::Failed(Cause::Reset), Ending::Failed(Cause::RequestTimeout)] {
            meters.answer(send(), 200, SSE, &[], ending);
        }
        send().finish(Ending::ClientLeft, meters.now);
    }
    let scrape = meters.scrape_after(0);
    let outcomes = sums(&scrape, "requests_total", "outcome");
    assert!(outcomes.split(' ').count() == 10 && !outcomes.contains("=0"), "{outcomes}");
    let series = scrape.matches("model=\"m\"").count();
    assert_eq!(scrape.matches("\nstreamgauge_cache_misses_total").count(), 3);
    assert!(series <= 150, "{series}");
    for name in ["ttft", "itl", "e2el", "event_gap", "added_delay"] {
        assert!(scrape.contains(&format!("streamgauge_{name}_seconds_bucket")), "{name}");
    }
}

const MODELS: usize = 40;

fn succeed_for_each_model(meters: &Meters) {
    (0..MODELS).for_each(|number| meters.succeed(&format!("m{number}"), "a"));
}

#[test]
fn a_scrape_comes_in_small_pieces_that_join_into_whole_families() {
    let meters = Meters::new(&settings(MODELS));
    succeed_for_each_model(&meters);
    let body = |format| {
        let pieces: Vec<_> = write_scrape(format, meters.metrics.read(meters.now)).collect();
        assert!(pieces.iter().all(|piece| piece.len() <= 16 << 10));
        pieces.concat()
    };

    let text = String::from_utf8(body(ScrapeFormat::Text)).unwrap();
    assert_eq!(text.matches("streamgauge_e2el_seconds_count{").count(), MODELS);
    assert_eq!(text.matches("# TYPE streamgauge_e2el_seconds ").count(), 1);

    let protobuf = body(ScrapeFormat::Protobuf);
    let mut rest = &protobuf[..];
    let mut families = Vec::new();
    while !rest.is_empty() {
        families.push(MetricFamily::decode_length_delimited(&mut rest).unwrap());
    }
    let text_names: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    assert_eq!(families.iter().map(|family| &family.name).collect::<Vec<_>>(), text_names);
    let e2el = families.iter().find(|family| family.name == "streamgauge_e2el_seconds").unwrap();
    assert_eq!(e2el.metric.len(), MODELS);
}

#[test]
fn a_scrape_that_counts_a_request_has_its_samples_though_more_end_between_its_pieces() {
    let meters = Meters::new(&MetricsSettings { detail: MetricsDetail::Compact, ..settings(MODELS) });
    succeed_for_each_model(&meters);
    let mut body = Vec::new();
    for piece in write_scrape(ScrapeFormat::Text, meters.metrics.read(meters.now)) {
        body.extend(piece);
        meters.succeed("m9", "a");
    }
    let scrape = String::from_utf8(body).unwrap();
    let total = |name| sums(&scrape, name, "api").trim_start_matches("chat=").parse::<usize>().unwrap();
    let requests = total("requests_total");
    assert!(requests > MODELS, "each series is read only when its piece is asked for");
    assert!(total("e2el_seconds_count") >= requests && total("token_counts_total") >= requests);
}

impl Meters {
    /// A stream that has come as far as `events`, one every 10 ms.
    fn stream(&self, path: &str, body: Value, content_type: &str, events: &[String]) -> Exchange {
        let mut exchange = self.send_to(path, "a", &body);
        exchange.response_head(200, &|name| (name == "content-type").then_some(content_type), self.now);
        for (event, step) in events.iter().zip(1..) {
            exchange.response_body(event.as_bytes(), self.now + Duration::from_millis(10 * step));
        }
        exchange
    }

    fn chat(&self, asks_for_usage: bool, pieces: &[&str]) -> Exchange {
        let body = json!({"model": "m", "stream": true, "stream_options": {"include_usage": asks_for_usage}});
        self.stream(CHAT, body, SSE, &Vec::from_iter(pieces.iter().map(|piece| sse(&content(piece)))))
    }

    fn end(&self, mut exchange: Exchange, last: &str) {
        let end = self.now + Duration::from_secs(4);
        exchange.response_body(last.as_bytes(), end);
        exchange.finish(Ending::Clean, end);
    }

    /// By the counter, which must agree with the live page.
    fn output_tokens(&mut self) -> Option<u64> {
        let counter = sums(&self.scrape_after(0), "output_tokens_total", "model");
        let counter = counter.strip_prefix("m=").map(|tokens| tokens.parse().unwrap());
        assert_eq!(self.recent.summary(UNIX_EPOCH + Duration::from_secs(4)).output_tokens, counter);
        counter
    }
}

fn counted_end(tokens: u64) -> String {
    sse(&usage(tokens)) + DONE
}

#[test]
fn tokens_that_nobody_counts_have_no_series() {
    let mut meters = Meters::new(&settings(5));
    let exchange = meters.chat(false, &[" word"; 100]);
    assert_eq!(meters.output_tokens(), None);
    meters.end(exchange, DONE);
    assert_eq!(meters.output_tokens(), None);
    assert!(!meters.scrape_after(0).contains("_tokens_total{"));
}

#[test]
fn the_counter_rises_during_a_reply_on_each_api_that_will_count_it_and_ends_exact() {
    let line = |event: Value| format!("{event}\n");
    for (path, content_type, event, last) in [
        (CHAT, SSE, sse(&content(" word")), counted_end(130)),
        (
            "/api/chat",
            "application/x-ndjson",
            line(json!({"message": {"content": " word"}, "done": false})),
            line(json!({"done": true, "eval_count": 130})),
        ),
        (
            "/v1/messages",
            SSE,
            sse(&json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": " word"}})),
            sse(&json!({"type": "message_delta", "usage": {"output_tokens": 130}}))
                + &sse(&json!({"type": "message_stop"})),
        ),
        (
            "/v1/responses",
            SSE,
            sse(&json!({"type": "response.output_text.delta", "delta": " word"})),
            sse(
                &json!({"type": "response.completed", "response": {"status": "completed", "usage": {"output_tokens": 130}}}),
            ),
        ),
    ] {
        let mut meters = Meters::new(&settings(5));
        let body = json!({"model": "m", "stream": true, "stream_options": {"include_usage": path == CHAT}});
        let exchange = meters.stream(path, body, content_type, &vec![event; 100]);
        assert_eq!(meters.output_tokens(), Some(96), "{path}");
        meters.end(exchange, &last);
        assert_eq!(meters.output_tokens(), Some(130), "{path}");
    }
}

#[test]
fn a_running_count_goes_by_the_text_and_not_by_its_events() {
    let by_letter: Vec<_> = [" ", "w", "o", "r", "d"].repeat(32);
    let at_once = " word".repeat(32);
    for (pieces, tokens) in [(&by_letter[..], 32), (&[&at_once], 32), (&["世界"; 128], 32)] {
        let mut meters = Meters::new(&settings(5));
        let _open = meters.chat(true, pieces);
        assert_eq!(meters.output_tokens(), Some(tokens), "{:?}", pieces[0]);
    }
}

#[test]
fn the_latest_reply_says_whether_a_count_will_come() {
    for (asks_for_usage, first_end, tokens) in [(false, counted_end(1), Some(33)), (true, DONE.into(), None)] {
        let mut meters = Meters::new(&settings(5));
        meters.end(meters.chat(asks_for_usage, &["a"]), &first_end);
        let _open = meters.chat(asks_for_usage, &[" word"; 32]);
        assert_eq!(meters.output_tokens(), tokens);
    }
}

#[test]
fn words_that_the_final_count_does_not_bear_out_are_taken_off_the_next_tokens() {
    let mut meters = Meters::new(&settings(5));
    meters.end(meters.chat(true, &[" of the"; 16]), &counted_end(20));
    meters.end(meters.chat(true, &["a"]), &counted_end(50));
    assert_eq!(meters.output_tokens(), Some(70));
}

/// Notes whether it was told that the server is reliable, and counts nothing.
#[derive(Default)]
struct Reliance(Mutex<Vec<bool>>);

impl TokenCounter for Reliance {
    fn begin(&self, _: Option<&str>, server_is_reliable: bool) -> Option<Box<dyn TextCount>> {
        self.0.lock().unwrap().push(server_is_reliable);
        None
    }
}

#[test]
fn a_server_is_relied_on_for_a_kind_of_request_that_it_has_always_counted() {
    let (mut meters, reliance) = (Meters::new(&settings(5)), Arc::new(Reliance::default()));
    Arc::get_mut(&mut meters.recorder).unwrap().token_counter = Some(reliance.clone());
    let is_relied_on = |asks_for_usage, last: &str| {
        meters.end(meters.chat(asks_for_usage, &["a"]), last);
        reliance.0.lock().unwrap().pop().unwrap()
    };
    for asks_for_usage in [true, false] {
        let relied: Vec<_> = (0..30).map(|_| is_relied_on(asks_for_usage, &counted_end(1))).collect();
        assert!(!relied[0] && relied[29]);
    }
    assert!(is_relied_on(false, "") && is_relied_on(false, DONE), "a reply that broke off says nothing");
    assert!((0..30).all(|_| !is_relied_on(false, &counted_end(1))) && is_relied_on(true, &counted_end(1)));
}

#[test]
fn a_model_that_only_the_end_of_a_reply_names_is_not_unknown() {
    let mut meters = Meters::new(&settings(5));
    let last = sse(&json!({"content": "", "stop": true, "model": "m", "tokens_predicted": 1}));
    for _ in 0..3 {
        let first = [sse(&json!({"content": "a", "stop": false}))];
        meters.end(meters.stream("/completion", json!({"stream": true}), SSE, &first), &last);
    }
    let scrape = meters.scrape_after(0);
    assert_eq!(sums(&scrape, "e2el_seconds_count", "model"), "m=3");
    assert_eq!(sums(&scrape, "ttft_seconds_count", "model"), "m=2 unknown=1");
}

#[test]
fn a_prompt_of_millions_of_tokens_that_takes_minutes_lies_below_an_edge_in_each_set() {
    for detail in [MetricsDetail::Full, MetricsDetail::Compact] {
        let meters = Meters::new(&MetricsSettings { detail, ..settings(5) });
        meters.metrics.keep_gen_ai();
        let mut exchange = meters.chat(true, &[]);
        let usage = json!({"usage": {"prompt_tokens": 9_000_000, "completion_tokens": 2}});
        for (seconds, event) in [(400, sse(&content("a"))), (402, sse(&content("b")) + &sse(&usage) + DONE)] {
            exchange.response_body(event.as_bytes(), meters.now + Duration::from_secs(seconds));
        }
        exchange.finish(Ending::Clean, meters.now + Duration::from_secs(402));

        let mut checked = Vec::new();
        for family in meters.metrics.read(meters.now).chain(meters.metrics.read_gen_ai()) {
            for (_, value) in family.series {
                let SeriesValue::Histogram(histogram) = value else { continue };
                let highest_edge = &histogram.classic[histogram.classic.len() - 2];
                assert_eq!(highest_edge.cumulative_count, histogram.count, "{} {detail:?}", family.name);
                checked.push(family.name.clone());
            }
        }
        for name in ["streamgauge_request_input_tokens", "gen_ai.server.time_to_first_token"] {
            assert!(checked.contains(&name.into()), "{name}");
        }
    }
}
