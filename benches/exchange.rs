//! What labels and the watch on the engine add to measuring an event, and what an ending costs while many requests are
//! open: `cargo bench --bench exchange`.
//!
//! Each is far less than the noise of a race between proxies. So this plays streams on a made-up clock, with no
//! sockets, and compares each setup with a plain one in the same round.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use streamgauge::diagnose::hang::HangMonitor;
use streamgauge::diagnose::interference::InterferenceMonitor;
use streamgauge::exchange::{Ending, Exchange, ExchangeSettings, Ledger, Recorder, RequestStart, Sink};
use streamgauge::metrics::{Metrics, MetricsDetail, MetricsSettings};
use streamgauge::observe::LabelRules;
use streamgauge::sink::live::Recent;

const ROUNDS: usize = 41;
const STREAMS: u32 = 256;
const EVENTS_A_REPLY: u32 = 256;
const STEPS: u32 = 1024;
const STEP: Duration = Duration::from_millis(25);
const TEAMS: u32 = 200;
const EVENT: &[u8] = b"data: {\"model\":\"m\",\"choices\":[{\"index\":0,\"delta\":{\"content\":\" river\"}}]}\n\n";

struct Setup {
    name: &'static str,
    watches_engine: bool,
    /// How much longer every eighth step takes, as if for a prefill.
    prefill: Duration,
    labels: &'static [&'static str],
}

const PLAIN: Setup = Setup { name: "Plain", watches_engine: false, prefill: Duration::ZERO, labels: &[] };
const SETUPS: [Setup; 3] = [
    Setup { name: "Watching the engine", watches_engine: true, ..PLAIN },
    Setup {
        name: "The same, with every eighth step slow",
        watches_engine: true,
        prefill: Duration::from_millis(300),
        ..PLAIN
    },
    Setup { name: "Three labels", labels: &["team=header:x-team", "user=body:user", "key=api-key"], ..PLAIN },
];

fn recorder(setup: &Setup) -> Arc<Recorder> {
    let minute = Duration::from_secs(60);
    let ledger = Ledger::new(minute);
    let hangs = HangMonitor::new(minute, ledger.clone());
    let labels = LabelRules::new(setup.labels.iter().map(|label| label.parse().unwrap()).collect()).unwrap();
    let settings = MetricsSettings {
        max_models: 1,
        labels: labels.names(),
        max_label_values: TEAMS as usize,
        detail: MetricsDetail::Full,
        slo: None,
        buckets: Vec::new(),
    };
    let metrics = Arc::new(Metrics::new(&settings, ledger.clone(), hangs.clone()).unwrap());
    let settings = ExchangeSettings { labels, ..Default::default() };
    let mut sinks: Vec<Arc<dyn Sink>> = vec![metrics, Arc::new(Recent::default())];
    if setup.watches_engine {
        sinks.push(Arc::new(hangs));
        sinks.push(Arc::new(InterferenceMonitor::new(ledger.clone())));
    }
    Arc::new(Recorder { settings, ledger, token_counter: None, sinks })
}

fn begin(recorder: &Arc<Recorder>, stream: u32, at: Instant) -> Exchange {
    let mut exchange = send(recorder, stream, true, at);
    exchange.response_head(200, &|name| (name == "content-type").then_some("text/event-stream"), at);
    exchange
}

fn send(recorder: &Arc<Recorder>, stream: u32, is_streamed: bool, at: Instant) -> Exchange {
    let team = format!("team-{}", stream % TEAMS);
    let header = |name: &str| ["x-team", "x-api-key"].contains(&name).then_some(team.as_str());
    let path = "/v1/chat/completions";
    let start = RequestStart { method: "POST", path, query: None, header: &header, at, wall_clock: SystemTime::now() };
    let mut exchange = Exchange::begin(recorder, &start);
    let body =
        format!(r#"{{"model":"m","stream":{is_streamed},"user":"{team}","messages":[{{"content":"{:4096}"}}]}}"#, "");
    exchange.request_body(body.as_bytes());
    exchange.request_body_ended(at);
    exchange
}

/// One stream ends in each step, and a new one takes its place.
fn nanoseconds_an_event(setup: &Setup) -> f64 {
    let recorder = recorder(setup);
    let began = Instant::now();
    let mut step_end = began;
    let mut exchanges: Vec<_> = (0..STREAMS).map(|stream| begin(&recorder, stream, began)).collect();
    for step in 0..STEPS {
        step_end += if step % 8 == 7 { STEP + setup.prefill } else { STEP };
        for (stream, exchange) in (0..).zip(&mut exchanges) {
            let now = step_end + Duration::from_micros(20) * stream;
            exchange.response_body(EVENT, now);
            if (step + stream) % EVENTS_A_REPLY == 0 {
                exchange.response_body(b"data: [DONE]\n\n", now);
                exchange.finish(Ending::Clean, now);
                *exchange = begin(&recorder, stream, now);
            }
        }
    }
    began.elapsed().as_nanos() as f64 / f64::from(STEPS * STREAMS)
}

/// Streams run, a batch arrives, and 15 steps are slow. Then the streams' clients leave, and then the batch's.
fn microseconds_an_ending(batch: u32, is_streamed: bool) -> f64 {
    let recorder = recorder(&SETUPS[0]);
    let mut now = Instant::now();
    let mut streams: Vec<_> = (0..STREAMS).map(|stream| begin(&recorder, stream, now)).collect();
    let mut run_steps = |now: &mut Instant, length: Duration| {
        for _ in 0..15 {
            *now += length;
            streams.iter_mut().for_each(|exchange| exchange.response_body(EVENT, *now));
        }
    };
    run_steps(&mut now, STEP);
    let mut waiting: Vec<_> = (0..batch).map(|request| send(&recorder, request, is_streamed, now)).collect();
    run_steps(&mut now, STEP * 16);

    let began = Instant::now();
    for exchange in streams.iter_mut().chain(&mut waiting) {
        now += Duration::from_micros(100);
        exchange.finish(Ending::ClientLeft, now);
    }
    began.elapsed().as_secs_f64() * 1e6 / f64::from(STREAMS + batch)
}

fn main() {
    print_events();
    println!("\n| Requests in the batch | µs an ending, if they are streamed | If not |\n|---|---|---|");
    for batch in [300, 3000, 30_000] {
        let [streamed, unstreamed] = [true, false].map(|is_streamed| {
            let mut rounds = [(); 5].map(|()| microseconds_an_ending(batch, is_streamed));
            rounds.sort_by(f64::total_cmp);
            rounds[2]
        });
        println!("| {batch} | {streamed:.1} | {unstreamed:.1} |");
    }
}

fn print_events() {
    println!("| Setup | Plain, ns an event | Added, ns: median (quartiles) |\n|---|---|---|");
    for setup in &SETUPS {
        let mut plain: Vec<f64> = Vec::new();
        let mut added: Vec<f64> = Vec::new();
        for round in 0..ROUNDS {
            plain.push(nanoseconds_an_event(&PLAIN));
            added.push(nanoseconds_an_event(setup) - plain[round]);
        }
        plain.sort_by(f64::total_cmp);
        added.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| added[ROUNDS * quarter / 4]);
        println!("| {} | {:.0} | {median:.0} ({low:.0} to {high:.0}) |", setup.name, plain[ROUNDS / 2]);
    }
}
