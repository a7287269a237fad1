//! One run: starts the server, the proxy and the clients, pauses the proxy now and then, and checks what is left.

use std::env;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::books::Books;
use super::client::Client;
use super::plan::Plan;
use super::progress::Progress;
use super::route::{Protocol, Route};
use super::server;
use crate::support::*;

const CLIENTS: usize = 32;
const CLIENTS_A_CONNECTION: usize = 8;

pub fn run(route: Route) {
    let progress = Arc::new(Progress::default());
    let url = server::start(route, progress.clone());
    let protocol = if route.upstream == Protocol::Http2 { "h2" } else { "http/1.1" };
    let terminator = route.tls.then(|| Terminator::new(&url, "127.0.0.1", protocol));
    let tokenizer = vocabularies::folder(&vocabularies::byte_level());
    let mut command = env::var("FAULT_BINARY").map_or_else(|_| command(), |binary| command_for(&binary));
    command.args(["--route", "/stream=delta", "--threads", "2", "--request-timeout", "15s", "--slo", "e2el=1h"]);
    command.arg("--tokenizer").arg(tokenizer.path());
    match &terminator {
        Some(terminator) => {
            command.args(["--upstream", &terminator.url, "--upstream-ca", terminator.certificate_path()])
        }
        None => command.args(["--upstream", &url]),
    };
    if route.upstream == Protocol::Http2 {
        command.arg("--upstream-http2");
    }
    if route.has_front {
        command.args(["--listen", &env::var("FAULT_LISTEN").expect("run this with tests/system/run real")]);
    }
    let gauge = Gauge::spawn(&mut command);
    let address = if route.has_front { env::var("FAULT_FRONT").unwrap() } else { gauge.listen.clone() };

    let (start, idle_descriptors, next) = (Instant::now(), gauge.descriptors(), AtomicU64::new(1));
    let (mut books, mut memory, mut descriptors) = (Books::new(route), vec![], vec![]);
    thread::scope(|scope| {
        let (_while_running, ended) = mpsc::channel();
        let pid = gauge.pid();
        scope.spawn(move || pause_now_and_then(pid, route.seed, &ended));
        let mut shared = None;
        for index in 0..CLIENTS {
            if route.client == Protocol::Http2 && index % CLIENTS_A_CONNECTION == 0 {
                shared = Some(Http2Client::connect(&address));
            }
            let client = Client { route, address: &address, progress: &progress, kept: None, shared: shared.clone() };
            scope.spawn(|| ask_in_turn(client, &next, start));
        }
        for count in 0..route.requests {
            books.enter(&gauge.record());
            if count % (route.requests / 200).max(500) == 0 {
                gauge.scrape();
                memory.push(gauge.memory_kib("VmRSS"));
                descriptors.push(gauge.descriptors() as u64);
            }
        }
    });

    let Books { held_back, outcomes, .. } = &books;
    println!("{} requests in {:.0?}, {held_back} of them held back: {outcomes:?}", route.requests, start.elapsed());
    eventually("every upload to arrive whole, and once", || progress.whole_uploads() == route.requests);
    books.check_metrics(&gauge);
    // A front keeps its connections to us, and we keep HTTP/2 connections to the upstream.
    let kept = if route.has_front || route.upstream == Protocol::Http2 { 2 * CLIENTS } else { 0 };
    eventually("every socket to close", || gauge.descriptors() <= idle_descriptors + kept);
    if !route.length.is_zero() {
        assert!(books.held_back > 0);
        assert_flat("RSS in KiB", &memory, 2 << 10);
        assert_flat("Descriptors", &descriptors, CLIENTS as u64);
    }
    assert_eq!(gauge.stop().0, [""; 0]);
}

fn ask_in_turn(mut client: Client, next: &AtomicU64, start: Instant) {
    let route = client.route;
    loop {
        let number = next.fetch_add(1, Relaxed);
        if number > route.requests {
            return;
        }
        thread::sleep(route.length.mul_f64(number as f64 / route.requests as f64).saturating_sub(start.elapsed()));
        client.ask(&Plan::new(route, number));
    }
}

/// During a pause, bytes, closes and resets pile up, and the proxy then meets them all at once.
fn pause_now_and_then(pid: Pid, seed: u64, ended: &Receiver<()>) {
    let mut random = fastrand::Rng::with_seed(seed);
    while ended.recv_timeout(Duration::from_millis(random.u64(20..400))) == Err(RecvTimeoutError::Timeout) {
        let _pause = Pause::new(pid);
        thread::sleep(Duration::from_millis([1, 10, 50, 200][random.usize(..4)]));
    }
}

/// Compares the run's last quarter with its second, by when caches and the live page's window have filled.
fn assert_flat(what: &str, samples: &[u64], slack: u64) {
    let quarters: Vec<u64> =
        samples.chunks(samples.len().div_ceil(4)).map(|some| *some.iter().max().unwrap()).collect();
    println!("{what}, the most in each quarter: {quarters:?}");
    assert!(quarters[3] <= quarters[1] + slack, "{what} grew");
}
