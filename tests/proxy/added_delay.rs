//! What the proxy itself adds. A pause sets a floor under it however slow the machine is.
#![cfg(target_os = "linux")]

use std::thread::sleep;
use std::time::Duration;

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
fn pile_up_events(rig: &Rig) {
    let (mut client, mut server) = rig.stream();
    let pause = rig.gauge.pause();
    server.chunk(content("early"));
    sleep(Duration::from_millis(2 * PAUSE_MS));
    server.chunk(content("late"));
    drop(pause);
    server.chunk(DONE).chunk("");
    client.chunks();
    assert_owns_up(&rig.gauge.record());
}

#[test]
fn a_pause_is_seen_in_a_stream_that_keeps_coming_through_it_from_its_start() {
    pile_up_events(&Rig::new(&[]));
    let upstream = Upstream::new();
    let tls = Terminator::new(&upstream.url(), "127.0.0.1", "http/1.1");
    pile_up_events(&Rig { gauge: Gauge::start(&tls.url, &["--upstream-ca", tls.certificate_path()]), upstream });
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
    let (mut client, mut server) = rig.stream();
    let pause = rig.gauge.pause();
    sleep(Duration::from_secs(2));
    server.chunk(content("")).chunk(content("late")).chunk(usage(2));
    drop(pause);
    client.next_chunk();
    server.chunk(DONE).chunk("");
    let record = rig.gauge.record();
    let [ours, gap] = ["added_delay_ms", "longest_gap_ms"].map(|key| record[key].as_f64().unwrap());
    assert!(ours < 0.9 * gap, "{record}");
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
    let (mut client, mut server) = rig.send(&(chat_request("first") + &chat_request("second")));
    let answer = reply("200 OK", "text/event-stream", &(content("a") + DONE));
    sleep(Duration::from_secs(2));
    server.send(&answer);
    client.message();
    let mut server = rig.upstream.accept();
    server.message();
    server.send(&answer);
    let [first, second] = [rig.gauge.record(), rig.gauge.record()];
    // The second request sat in our socket for all of the first, so counting that would give at least as much.
    assert!(second["added_delay_ms"].as_f64().unwrap() < 0.9 * first["duration_ms"].as_f64().unwrap(), "{second}");
}

#[test]
fn waiting_behind_a_reply_that_the_client_is_slow_to_read_is_not_our_delay() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&(chat_request("first") + &chat_request("second")));
    server.send(SSE_HEAD);
    let (_, unsent) = server.fill(&format!(":{}\n", "x".repeat(60_000)));
    sleep(Duration::from_secs(2));
    std::thread::scope(|scope| {
        scope.spawn(|| server.send(unsent).chunk(DONE).chunk(""));
        client.message();
    });
    // The first reply left the upstream's connection open, so the second request comes on it.
    server.message();
    server.send(reply("200 OK", "text/event-stream", DONE));
    let [first, second] = [rig.gauge.record(), rig.gauge.record()];
    assert!(second["added_delay_ms"].as_f64().unwrap() < 0.9 * first["client_wait_ms"].as_f64().unwrap(), "{second}");
}

#[test]
fn a_pause_is_seen_through_tls() {
    let upstream = Upstream::new();
    let tls = Terminator::new(&upstream.url(), "127.0.0.1", "http/1.1");
    let rig = Rig { gauge: Gauge::start(&tls.url, &["--upstream-ca", tls.certificate_path()]), upstream };
    let (mut client, mut server) = rig.stream();
    let pause = rig.gauge.pause();
    server.chunk(content("late"));
    // The event has the terminator to pass first.
    sleep(Duration::from_millis(PAUSE_MS + 1000));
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
    let (mut client, mut server) = rig.stream();
    let (_, unsent) = server.fill(&format!(":{}\n", "x".repeat(60_000)));
    sleep(Duration::from_secs(2));
    std::thread::scope(|scope| {
        scope.spawn(|| server.send(unsent).chunk(DONE).chunk(""));
        client.chunks();
    });
    let record = rig.gauge.record();
    let [ours, clients] = ["added_delay_ms", "client_wait_ms"].map(|key| record[key].as_f64().unwrap());
    // Bytes sat in our socket for all of the client's wait, so counting them would give at least as much.
    assert!(ours < 0.9 * clients, "{record}");
}
