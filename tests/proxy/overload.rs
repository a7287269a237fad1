//! What we refuse is in the books, and what is heavy holds up nothing else.

use crate::support::*;

#[track_caller]
fn expect_refusals(gauge: &Gauge, count: u64) {
    for _ in 0..count {
        let record = gauge.record();
        assert_eq!([&record["outcome"], &record["cause"]], ["http_error", "overloaded"], "{record}");
        assert_eq!([&record["status"], &record["ttft_ms"]], [&503.into(), &serde_json::Value::Null], "{record}");
    }
    gauge.expect("requests_total", &["http_error"], count);
    gauge.expect("slo_requests_total", &["failed"], count);
}

#[test]
fn a_refused_inference_request_is_a_record_that_counts_against_goodput() {
    let rig = Rig::new(&["--max-connections", "1", "--slo", "ttft=1h"]);
    let _open = rig.stream();
    for request in [post("/not-inference", ""), chat_request("m"), chat_request("m")] {
        let (head, body) = rig.gauge.connect().send(request).message();
        assert!(head.starts_with("HTTP/1.1 503") && has_header(&head, "connection: close"), "{head}");
        assert!(String::from_utf8(body).unwrap().contains("--max-connections"));
    }
    expect_refusals(&rig.gauge, 2);
    rig.gauge.expect("passthrough_requests_total", &["503"], 3);
    assert!(!rig.upstream.has_caller());
}

#[test]
fn a_refused_http2_connection_gets_a_valid_503() {
    let rig = Rig::new(&["--max-connections", "1", "--slo", "ttft=1h"]);
    let _open = rig.stream();
    let (head, mut body) = Http2Client::connect(&rig.gauge.listen).chat().reply();
    assert_eq!((head.status.as_u16(), body.rest().1), (503, true));
    expect_refusals(&rig.gauge, 1);
}

#[test]
fn a_refused_http2_stream_is_a_record_too() {
    let rig = Rig::new(&["--max-connections", "1", "--slo", "ttft=1h"]);
    let client = Http2Client::connect(&rig.gauge.listen);
    let _open = (client.chat(), rig.upstream.accept());
    assert_eq!(client.chat().reply().0.status, 503);
    expect_refusals(&rig.gauge, 1);
}

#[test]
fn probes_answer_at_the_limit_and_beside_scrapes_that_nobody_reads() {
    let rig = Rig::new(&["--max-connections", "1"]);
    let _open = rig.stream();
    let _unread = [(); 4].map(|()| {
        let mut scraper = Peer::connect(&rig.gauge.admin);
        scraper.send("GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n".repeat(200));
        scraper
    });
    assert_eq!([rig.gauge.admin_status("/healthz"), rig.gauge.admin_status("/readyz")], ["200", "200"]);
}

/// Both replies are whole in the kernel when the proxy wakes, the heavy one first. So the order of the records
/// shows whether it was decoded in one go.
#[cfg(target_os = "linux")]
#[test]
fn decoding_one_reply_lets_another_pass() {
    let rig = Rig::new(&[]);
    let (mut heavy_client, mut heavy) = rig.send(&chat_request("heavy"));
    heavy.send(SSE_HEAD.replace("Transfer", "Content-Encoding: zstd\r\nTransfer"));
    heavy_client.head();
    let (_light_client, mut light) = rig.stream();
    let compressed = zstd::encode_all((content("a").repeat(100_000) + DONE).as_bytes(), 1).unwrap();

    let pause = rig.gauge.pause();
    heavy.chunk(&compressed).chunk("");
    light.chunk(DONE).chunk("");
    drop(pause);
    assert_eq!(rig.gauge.record()["model"], "m");
    let record = rig.gauge.record();
    assert_eq!((record["outcome"].as_str(), record["output_events"].as_u64()), (Some("completed"), Some(100_000)));
    assert_eq!(heavy_client.chunks().0, compressed);
}

#[cfg(target_os = "linux")]
#[test]
fn memory_comes_back_after_a_burst() {
    let rig = Rig::new(&[]);
    rig.chat("m", DONE);
    let before = rig.gauge.memory_kib("RssAnon");
    // Heads that are large and unfinished make a burst out of few descriptors.
    let clients = [(); 300].map(|()| {
        let mut client = rig.gauge.connect();
        client.send(format!("GET /a HTTP/1.1\r\nX: {}", "y".repeat(60 << 10)));
        client
    });
    eventually("the burst to be read", || rig.gauge.memory_kib("RssAnon") > before + 300 * 50);
    // What is allocated after the burst and outlives it keeps the heap from just shrinking.
    let _open = rig.stream();
    drop(clients);
    eventually("most of it to come back", || rig.gauge.memory_kib("RssAnon") < before + 300 * 20);
}

#[cfg(target_os = "linux")]
#[test]
fn the_records_that_are_kept_do_not_hold_on_to_a_bursts_memory() {
    // It accepts nothing, so its backlog holds the whole burst.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&silent, 2048).unwrap();
    let gauge = Gauge::start(&format!("http://{}", silent.local_addr().unwrap()), &[]);
    let before = gauge.memory_kib("RssAnon");
    let clients = [(); 15].map(|()| Http2Client::connect(&gauge.listen));
    let open: Vec<_> = clients.iter().cycle().take(1500).map(|client| client.chat()).collect();
    gauge.expect("requests_in_flight", &["waiting"], 1500);
    let burst = gauge.memory_kib("RssAnon") - before;
    drop(open);
    eventually("most of it to come back", || gauge.memory_kib("RssAnon") < before + burst * 2 / 5);
}

#[test]
fn connections_and_http2_streams_share_the_places() {
    let rig = Rig::new(&["--max-connections", "3"]);
    let _http1 = rig.stream();
    let client = Http2Client::connect(&rig.gauge.listen);
    let _open = [(); 2].map(|()| (client.chat(), rig.upstream.accept()));
    assert_eq!(client.chat().reply().0.status, 503);
    assert!(rig.gauge.connect().send(chat_request("m")).head().starts_with("HTTP/1.1 503"));
}

#[test]
fn more_http2_streams_than_may_wait_to_be_refused_still_get_a_503_and_a_record() {
    let rig = Rig::new(&["--max-connections", "1", "--slo", "ttft=1h"]);
    let client = Http2Client::connect(&rig.gauge.listen);
    let _open = (client.chat(), rig.upstream.accept());
    let calls = [(); 600].map(|()| client.open(hyper::Request::post(format!("http://front{CHAT}"))));
    for mut call in calls {
        assert_eq!(call.reply().0.status, 503);
    }
    expect_refusals(&rig.gauge, 600);
}
