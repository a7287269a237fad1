//! A seeded mix of every API, outcome and fault, after which the books must balance exactly.
//!
//! `FAULT_REQUESTS` and `FAULT_SEED` make a larger or a different run. `FAULT_MINUTES` spreads it over that long,
//! and checks that memory and descriptors stay flat.
#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::io::{BufRead, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use streamgauge::tools::sim::{Scenario, Script, api_names, example_request};

use crate::support::*;

const CLIENTS: u64 = 32;
/// More than the sockets on both sides hold, so that a slow reader really holds the server back.
const BALLAST: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    SlowReader,
    NoAnswer,
    Closed,
    Reset,
    ClientLeaves,
    Hang,
}

/// All that happens to one request. Both sides work it out from its number.
struct Plan {
    request: String,
    script: Script,
    /// What the server sends before the end or the fault.
    body: Vec<u8>,
    fault: Fault,
    outcome: &'static str,
    random: fastrand::Rng,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn plan(number: u64) -> Plan {
    use Fault::*;
    let mut random = fastrand::Rng::with_seed(setting("FAULT_SEED", 0) << 32 | number);
    let api = api_names()[random.usize(..api_names().len())];
    let stream = api == "delta" || random.u8(..4) > 0;
    let fault = [None, None, None, None, SlowReader, NoAnswer, Closed, Reset, ClientLeaves][random.usize(..9)];
    // These take long, so they are rare.
    let fault = if number % 1000 == 1 { Hang } else { fault };
    let is_heavy = fault == SlowReader && random.u8(..64) == 0;
    let cut = if api == "triton" && stream { "completed" } else { "incomplete" };
    let endings = [
        ("normal", "completed"),
        ("empty", "empty"),
        ("eof", cut),
        ("unterminated", cut),
        ("error", "stream_error"),
        ("malformed", "malformed"),
        ("http-error", "http_error"),
        ("normal", "unmeasured"),
    ];
    let (scenario, outcome) = match fault {
        None | SlowReader => endings[random.usize(..endings.len())],
        NoAnswer | Closed | Reset => ("normal", "upstream_error"),
        ClientLeaves => ("normal", "cancelled"),
        Hang => ("normal", "timeout"),
    };

    let (method, target, prompt) = example_request(api, stream);
    let scenario = Scenario::ALL.into_iter().find(|known| known.name() == scenario).unwrap();
    let mut script = scenario.script(method, &target, prompt.as_bytes()).unwrap();
    if outcome == "unmeasured" {
        script.content_type = "audio/wav";
    }
    let mut body = script.body();
    if !matches!(fault, None | SlowReader) {
        body.truncate(random.usize(..body.len() / 2));
    }
    if is_heavy {
        // A line of spaces means nothing in any framing.
        body = [&vec![b' '; BALLAST][..], b"\n", &body].concat();
    }
    if fault == None && random.u8(..8) == 0 {
        script.headers.push(("Content-Encoding", "zstd".into()));
        body = zstd::encode_all(&body[..], 1).unwrap();
    }
    let request = post(&target, &prompt).replacen("POST", method, 1);
    let request = request.replacen("Host:", &format!("traceparent: 00-{number:032x}-0000000000000001-01\r\nHost:"), 1);
    Plan { request, script, body, fault, outcome, random }
}

fn serve(mut peer: Peer) {
    while peer.0.fill_buf().is_ok_and(|unread| !unread.is_empty()) {
        let (head, _) = peer.message();
        let Plan { script, body, fault, mut random, .. } =
            plan(u64::from_str_radix(&head.split("traceparent: 00-").nth(1).unwrap()[..32], 16).unwrap());
        if fault == Fault::NoAnswer {
            return;
        }
        let headers: String = script.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut wire = SSE_HEAD
            .replace("200", &script.status.to_string())
            .replace("text/event-stream", script.content_type)
            .replace("Transfer", &format!("{headers}Transfer"))
            .into_bytes();
        for chunk in body.chunks(random.usize(1..400) + body.len() / 200) {
            write!(wire, "{:x}\r\n", chunk.len()).unwrap();
            wire.extend([chunk, b"\r\n"].concat());
        }
        if matches!(fault, Fault::None | Fault::SlowReader) {
            wire.extend(b"0\r\n\r\n");
        }
        // Writes are cut apart from chunks, and so inside the head and the chunk sizes too.
        wire.chunks(random.usize(30..2000) + body.len() / 200).for_each(|piece| _ = peer.send(piece));
        match fault {
            Fault::Closed => return,
            Fault::Reset => return peer.reset(),
            Fault::ClientLeaves | Fault::Hang => return assert_eq!(peer.rest().0, b""),
            _ => {}
        }
    }
}

/// Makes one request, checks its bytes, and returns the connection if that can be used again.
fn ask(mut peer: Peer, plan: &Plan) -> Option<Peer> {
    peer.send(&plan.request);
    match plan.fault {
        Fault::NoAnswer => {
            assert!(peer.message().0.starts_with("HTTP/1.1 502"));
            return Some(peer);
        }
        Fault::SlowReader => thread::sleep(Duration::from_millis(if plan.body.len() > BALLAST { 1500 } else { 10 })),
        _ => {}
    }
    assert_eq!(peer.head()[9..12], plan.script.status.to_string());
    if plan.fault == Fault::ClientLeaves {
        let mut body = vec![];
        while body.len() < plan.body.len() {
            body.extend(peer.next_chunk().unwrap());
        }
        assert_eq!(body, plan.body);
        return None;
    }
    let (body, end) = peer.chunks();
    assert!(body == plan.body, "other bytes arrived for {}", plan.request);
    assert_eq!(end.is_some(), matches!(plan.fault, Fault::None | Fault::SlowReader), "{:?}", plan.fault);
    end.map(|_| peer)
}

/// Compares the run's last quarter with its second, by when caches and the live page's window have filled.
fn assert_flat(what: &str, samples: &[u64], slack: u64) {
    let quarters: Vec<u64> =
        samples.chunks(samples.len().div_ceil(4)).map(|some| *some.iter().max().unwrap()).collect();
    println!("{what}, the most in each quarter: {quarters:?}");
    assert!(quarters[3] <= quarters[1] + slack, "{what} grew");
}

#[test]
fn bytes_records_and_metrics_agree_under_every_fault() {
    let (requests, length) = (setting("FAULT_REQUESTS", 2000), Duration::from_secs(60 * setting("FAULT_MINUTES", 0)));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let tokenizer = vocabularies::folder(&vocabularies::byte_level());
    let flags = ["--route", "/stream=delta", "--threads", "2", "--request-timeout", "15s", "--slo", "ttft=1h"];
    let flags = [&flags[..], &["--tokenizer", tokenizer.path().to_str().unwrap()]].concat();
    let gauge = Gauge::start(&format!("http://{}", listener.local_addr().unwrap()), &flags);
    thread::spawn(move || {
        listener.incoming().for_each(|stream| _ = thread::spawn(|| serve(Peer::new(stream.unwrap()))))
    });

    let (start, idle_descriptors, next) = (Instant::now(), gauge.descriptors(), AtomicU64::new(1));
    let (mut outcomes, mut recorded) = (BTreeMap::new(), vec![false; requests as usize]);
    let (mut tokens, mut first_outputs, mut held_back, mut memory, mut descriptors) = (0, 0, 0, vec![], vec![]);
    thread::scope(|scope| {
        for _ in 0..CLIENTS {
            let numbers =
                std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&number| number <= requests);
            let address = &gauge.listen;
            scope.spawn(move || {
                numbers.fold(None, |peer, number| {
                    thread::sleep(length.mul_f64(number as f64 / requests as f64).saturating_sub(start.elapsed()));
                    ask(peer.unwrap_or_else(|| Peer::connect(address)), &plan(number))
                })
            });
        }
        for count in 0..requests {
            let record = gauge.record();
            let number = u64::from_str_radix(record["trace_id"].as_str().unwrap(), 16).unwrap();
            let Plan { outcome, fault, .. } = plan(number);
            assert_eq!(record["outcome"], outcome, "{fault:?}: {record}");
            assert!(!std::mem::replace(&mut recorded[number as usize - 1], true), "recorded twice: {record}");
            *outcomes.entry(outcome).or_insert(0) += 1;
            tokens += record["output_tokens"].as_u64().unwrap_or(0);
            first_outputs += u64::from(record["ttft_ms"].is_number());
            held_back += u64::from(record["client_wait_ms"] != 0.0);
            if count % (requests / 200).max(500) == 0 {
                gauge.scrape();
                memory.push(gauge.memory_kib("VmRSS"));
                descriptors.push(gauge.descriptors() as u64);
            }
        }
    });

    println!("{requests} requests in {:.0?}, {held_back} of them held back: {outcomes:?}", start.elapsed());
    assert_eq!(outcomes.len(), 10);
    for (outcome, &count) in &outcomes {
        gauge.expect("requests_total", &[&format!("outcome=\"{outcome}\"")], count);
    }
    gauge.expect("output_tokens_total", &[], tokens);
    gauge.expect("ttft_seconds_count", &[], first_outputs);
    gauge.expect("e2el_seconds_count", &[], outcomes["completed"]);
    let good = outcomes["completed"] + outcomes["empty"];
    gauge.expect("slo_requests_total", &["good"], good);
    gauge.expect("slo_requests_total", &["failed"], requests - good - outcomes["cancelled"] - outcomes["unmeasured"]);
    gauge.expect("token_counts_total", &[], requests);
    gauge.expect("requests_in_flight", &[], 0);
    gauge.expect("dropped_total", &[], 0);
    eventually("every socket to close", || gauge.descriptors() == idle_descriptors);
    if !length.is_zero() {
        assert!(held_back > 0);
        assert_flat("RSS in KiB", &memory, 2 << 10);
        assert_flat("Descriptors", &descriptors, CLIENTS);
    }
    assert_eq!(gauge.stop().0, [""; 0]);
}
