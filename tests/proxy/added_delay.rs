//! What the proxy itself adds. No bound here depends on the machine's speed: a pause sets a floor under
//! the delay, and the time that the test itself took sets a ceiling.
#![cfg(target_os = "linux")]

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use serde_json::Value;

use crate::support::frames::{self, Framed};
use crate::support::*;

const PAUSE_MS: u64 = 200;

/// Runs `send` while the proxy is paused, and keeps it paused for `PAUSE_MS` after that.
fn during_a_pause(gauge: &Gauge, send: impl FnOnce()) {
    let _pause = gauge.pause();
    send();
    // The rest allows for the kernel, which may hand over a packet after the write has returned.
    sleep(Duration::from_millis(PAUSE_MS + 100));
}

#[track_caller]
fn assert_owns_up(record: &Value) {
    assert_eq!(record["outcome"], "completed");
    assert!(record["added_delay_ms"].as_f64().is_some_and(|ms| ms >= PAUSE_MS as f64), "{record}");
}

/// Sleeps through a time that is not the proxy's fault, and returns how long that was.
fn hold() -> Duration {
    let start = Instant::now();
    sleep(Duration::from_secs(2));
    start.elapsed()
}

/// The proxy's own delay must fit in the rest of the time since `start`.
#[track_caller]
fn assert_leaves_out(held: Duration, start: Instant, record: &Value) {
    let rest = start.elapsed() - held;
    assert!(record["added_delay_ms"].as_f64().unwrap() <= rest.as_secs_f64() * 1e3, "more than {rest:?}: {record}");
}

/// Sends an event to a paused proxy, and waits until it lies unread in the proxy's socket to `upstream_url`.
fn deliver(server: &mut Peer, text: &str, upstream_url: &str) {
    let port = upstream_url.rsplit(':').next().unwrap().parse().unwrap();
    let unread = || tcp::queues_toward(port).map(|queues| queues.unread);
    let mut before = None;
    eventually("the proxy's socket", || {
        before = unread();
        before.is_some()
    });
    server.chunk(content(text));
    eventually("the event to arrive", || unread() > before);
}

/// Sends one event in mid-stream during a pause, and ends the stream after it.
fn delay_one_event(gauge: &Gauge, client: &mut Peer, server: &mut Peer) {
    during_a_pause(gauge, || _ = server.chunk(content("late")));
    assert_eq!(client.next_chunk().unwrap(), content("late").as_bytes());
    server.chunk(DONE).chunk("");
    client.chunks();
}

#[test]
fn a_pause_is_in_the_record_and_the_histogram_and_latencies_stay_what_the_caller_got() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&chat_request("m"));
    server.send(SSE_HEAD);
    client.head();
    delay_one_event(&rig.gauge, &mut client, &mut server);
    let record = rig.gauge.record();
    assert_owns_up(&record);
    assert!(record["ttft_ms"].as_f64().unwrap() >= PAUSE_MS as f64, "{record}");
    eventually("the pause in the histogram", || {
        rig.gauge.metric("added_delay_seconds_sum", &[]).is_some_and(|seconds| seconds * 1e3 >= PAUSE_MS as f64)
    });
}

/// The newest event has hardly waited when it is read, and only that one has the kernel's stamp.
fn pile_up_events(rig: &Rig, upstream_url: &str) {
    let (mut client, mut server) = rig.stream();
    let pause = rig.gauge.pause();
    deliver(&mut server, "early", upstream_url);
    sleep(Duration::from_millis(2 * PAUSE_MS));
    deliver(&mut server, "late", upstream_url);
    drop(pause);
    server.chunk(DONE).chunk("");
    client.chunks();
    assert_owns_up(&rig.gauge.record());
}

#[test]
fn a_pause_is_seen_in_a_stream_that_keeps_coming_through_it_from_its_start() {
    let rig = Rig::new(&[]);
    pile_up_events(&rig, &rig.upstream.url());
    let upstream = Upstream::new();
    let tls = Terminator::new(&upstream.url(), "127.0.0.1", "http/1.1");
    let gauge = Gauge::start(&tls.url, &["--upstream-ca", tls.certificate_path()]);
    pile_up_events(&Rig { gauge, upstream }, &tls.url);
}

#[test]
fn a_later_request_on_its_http2_connection_hides_no_requests_wait() {
    let upstream = Mock::new(|_, _| reply("200 OK", "text/event-stream", &(content("a") + DONE)));
    let gauge = Gauge::start(&upstream.url, &[]);
    let mut client = Framed::client(gauge.connect());
    let pause = gauge.pause();
    client.0.send(frames::chat_frames(1));
    sleep(Duration::from_millis(2 * PAUSE_MS));
    client.0.send(frames::chat_frames(3));
    drop(pause);
    for record in [gauge.record(), gauge.record()] {
        assert!(record["ttft_ms"].as_f64().unwrap() >= PAUSE_MS as f64, "{record}");
    }
}

#[test]
fn a_pause_before_a_piece_came_is_not_its_delay() {
    let rig = Rig::new(&[]);
    let start = Instant::now();
    let (mut client, mut server) = rig.stream();
    let pause = rig.gauge.pause();
    let held = hold();
    server.chunk(content("")).chunk(content("late")).chunk(usage(2));
    drop(pause);
    client.next_chunk();
    server.chunk(DONE).chunk("");
    assert_leaves_out(held, start, &rig.gauge.record());
}

#[test]
fn latencies_include_the_wait_to_be_accepted_and_read_on_every_thread() {
    // More than are accepted in one go.
    const CLIENTS: usize = 200;
    let upstream = Mock::new(|_, _| reply("200 OK", "text/event-stream", &(content("a") + DONE)));
    let gauge = Gauge::start(&upstream.url, &["--threads", "2"]);
    let mut http2 = Framed::client(gauge.connect());
    let mut clients = vec![];
    during_a_pause(&gauge, || {
        http2.0.send(frames::chat_frames(1));
        clients.extend((0..CLIENTS).map(|_| gauge.connect()));
        clients.iter_mut().for_each(|client| _ = client.send(chat_request("m")));
    });
    for record in (0..=CLIENTS).map(|_| gauge.record()) {
        assert_owns_up(&record);
        assert!(record["ttft_ms"].as_f64() >= record["added_delay_ms"].as_f64(), "{record}");
    }
}

#[test]
fn a_pause_during_the_upload_is_seen() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(chat_request("m").trim_end_matches('}'));
    let mut server = rig.upstream.accept();
    let head = server.head();
    server.exactly(1);
    // Until the proxy is back from that write, it takes the wait to be for the upstream.
    eventually("the proxy to wait for more", || rig.gauge.is_asleep());
    during_a_pause(&rig.gauge, || _ = client.send("}"));
    server.exactly(chat_request("m").len() - head.len() - 1);
    server.send(reply("200 OK", "text/event-stream", &(content("a") + DONE)));
    assert_owns_up(&rig.gauge.record());
}

#[test]
fn a_pause_deep_in_a_stream_is_seen() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.stream();
    for _ in 0..37 {
        server.chunk(content("a"));
        client.next_chunk();
    }
    delay_one_event(&rig.gauge, &mut client, &mut server);
    assert_owns_up(&rig.gauge.record());
}

/// Runs `test` on one CPU, which the proxy that it starts must share.
fn on_one_cpu(test: fn()) {
    let pinned = std::thread::spawn(move || {
        let mut cpus = CpuSet::new();
        cpus.set(sched_getcpu());
        sched_setaffinity(None, &cpus).unwrap();
        test();
    });
    pinned.join().unwrap();
}

#[test]
fn a_pause_that_the_request_sat_through_is_seen() {
    // There the first reply's write hands the CPU to the client, so the pause begins before that write has returned.
    on_one_cpu(|| {
        let rig = Rig::new(&[]);
        let (mut client, mut server) = rig.send(&post("/first", ""));
        server.send(reply("200 OK", "text/plain", ""));
        client.message();
        during_a_pause(&rig.gauge, || _ = client.send(chat_request("m")));
        let mut server = rig.upstream.accept();
        server.message();
        server.send(reply("200 OK", "text/event-stream", &(content("a") + DONE)));
        assert_owns_up(&rig.gauge.record());
    });
}

#[test]
fn waiting_behind_an_earlier_request_is_not_our_delay() {
    let rig = Rig::new(&[]);
    let start = Instant::now();
    let (mut client, mut server) = rig.send(&(chat_request("first") + &chat_request("second")));
    let answer = reply("200 OK", "text/event-stream", &(content("a") + DONE));
    let held = hold();
    server.send(&answer);
    client.message();
    let mut server = rig.upstream.accept();
    server.message();
    server.send(&answer);
    let [_, second] = [rig.gauge.record(), rig.gauge.record()];
    assert_leaves_out(held, start, &second);
}

#[test]
fn waiting_behind_a_reply_that_the_client_is_slow_to_read_is_not_our_delay() {
    let rig = Rig::new(&[]);
    let start = Instant::now();
    let (mut client, mut server) = rig.send(&(chat_request("first") + &chat_request("second")));
    server.send(SSE_HEAD);
    let (_, unsent) = server.fill(&format!(":{}\n", "x".repeat(60_000)));
    let held = hold();
    std::thread::scope(|scope| {
        scope.spawn(|| server.send(unsent).chunk(DONE).chunk(""));
        client.message();
    });
    // The first reply left the upstream's connection open, so the second request comes on it.
    server.message();
    server.send(reply("200 OK", "text/event-stream", DONE));
    let [_, second] = [rig.gauge.record(), rig.gauge.record()];
    assert_leaves_out(held, start, &second);
}

#[test]
fn a_pause_is_seen_through_tls() {
    let upstream = Upstream::new();
    let tls = Terminator::new(&upstream.url(), "127.0.0.1", "http/1.1");
    let rig = Rig { gauge: Gauge::start(&tls.url, &["--upstream-ca", tls.certificate_path()]), upstream };
    let (mut client, mut server) = rig.stream();
    let pause = rig.gauge.pause();
    deliver(&mut server, "late", &tls.url);
    sleep(Duration::from_millis(PAUSE_MS));
    drop(pause);
    client.next_chunk();
    server.chunk(DONE).chunk("");
    assert_owns_up(&rig.gauge.record());
}

#[test]
fn a_pause_is_seen_for_an_http2_client() {
    let rig = Rig::new(&[]);
    let mut call = Http2Client::connect(&rig.gauge.listen).chat();
    let mut server = rig.upstream.accept();
    server.message();
    server.send(SSE_HEAD);
    let (_, mut body) = call.reply();
    during_a_pause(&rig.gauge, || _ = server.chunk(content("late")));
    body.exactly(content("late").len());
    server.chunk(DONE).chunk("");
    assert_owns_up(&rig.gauge.record());
}

#[test]
fn a_pause_is_seen_from_an_http2_upstream() {
    let rig = Rig::new(&["--upstream-http2"]);
    let mut client = rig.gauge.connect();
    client.send(chat_request("m"));
    let mut server = Framed::server(rig.upstream.accept());
    let (stream, _) = server.request();
    server.begin_reply(stream);
    client.head();
    during_a_pause(&rig.gauge, || server.end_reply(stream, &(content("late") + DONE)));
    assert_owns_up(&rig.gauge.record());
}

#[test]
fn waiting_for_a_slow_client_is_not_our_delay() {
    let rig = Rig::new(&[]);
    let start = Instant::now();
    let (mut client, mut server) = rig.stream();
    let (_, unsent) = server.fill(&format!(":{}\n", "x".repeat(60_000)));
    let held = hold();
    std::thread::scope(|scope| {
        scope.spawn(|| server.send(unsent).chunk(DONE).chunk(""));
        client.chunks();
    });
    assert_leaves_out(held, start, &rig.gauge.record());
}
