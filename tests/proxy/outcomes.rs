use std::thread;

use serde_json::{Value, json};

use crate::support::*;

/// The next record has this outcome, is the only one counted, and nothing is left in flight.
#[track_caller]
fn expect_outcome(gauge: &Gauge, outcome: &str, code: &str) -> Value {
    let record = gauge.record();
    assert_eq!(record["outcome"], outcome, "{record}");
    gauge.expect("requests_total", &[&format!("outcome=\"{outcome}\",code=\"{code}\"")], 1);
    gauge.expect("requests_total", &[], 1);
    gauge.expect("requests_in_flight", &[], 0);
    record
}

#[test]
fn the_body_decides_six_outcomes_and_always_passes() {
    let text = content("a");
    for (outcome, status, content_type, body) in [
        ("completed", "200", "text/event-stream", format!("{text}{DONE}")),
        ("empty", "200", "text/event-stream", DONE.into()),
        ("incomplete", "200", "text/event-stream", text.clone()),
        ("stream_error", "200", "text/event-stream", format!("data: {{\"error\":\"no\"}}\n\n{DONE}")),
        ("malformed", "200", "text/event-stream", format!("data: {{oops\n\n{DONE}")),
        ("http_error", "503", "application/json", String::new()),
    ] {
        let rig = Rig::new(&[]);
        let (mut client, mut server) = rig.send(&chat_request("m"));
        server.send(reply(&format!("{status} X"), content_type, &body));
        assert_eq!(client.message().1, body.as_bytes());
        expect_outcome(&rig.gauge, outcome, status);
    }
}

#[test]
fn an_unknown_format_passes_and_is_explained_once() {
    let rig = Rig::new(&[]);
    for _ in 0..3 {
        assert_eq!(rig.exchange(&chat_request("m"), &reply("200 OK", "audio/wav", "RIFF"))["outcome"], "unmeasured");
    }
    assert_eq!(rig.gauge.stop().1.matches("audio/wav").count(), 1);
}

#[test]
fn no_connection_is_a_json_502_and_we_recover_unaided() {
    // Bound but not listening, so that connections are refused and the port stays ours.
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let gauge = Gauge::start(&format!("http://{}", socket.local_addr().unwrap().as_socket().unwrap()), &[]);
    let (head, body) = gauge.connect().send(chat_request("m")).message();
    assert!(head.starts_with("HTTP/1.1 502") && head.contains("application/json"), "{head}");
    assert!(serde_json::from_slice::<Value>(&body).unwrap()["error"]["message"].as_str().unwrap().contains("refused"));
    let record = expect_outcome(&gauge, "upstream_error", "502");
    assert_eq!([&record["model"], &record["headers_ms"]], [&json!("m"), &Value::Null]);
    assert_eq!([gauge.admin_status("/healthz"), gauge.admin_status("/readyz")], ["200", "200"]);

    socket.listen(8).unwrap();
    assert_eq!(Rig { gauge, upstream: Upstream::on(socket.into()) }.chat("m", DONE)["outcome"], "empty");
}

#[test]
fn invalid_http_is_a_502() {
    for answer in [
        "SSH-2.0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n",
        "HTTP/1.1 101 Switching\r\nUpgrade: x\r\n\r\n",
    ] {
        let rig = Rig::new(&[]);
        let (mut client, mut server) = rig.send(&chat_request("m"));
        server.send(answer);
        assert!(client.head().starts_with("HTTP/1.1 502"), "{answer}");
        expect_outcome(&rig.gauge, "upstream_error", "502");
    }
}

#[test]
fn a_broken_body_reaches_the_client_broken_after_all_that_arrived() {
    for ending in ["close", "reset", "bad chunk"] {
        let rig = Rig::new(&[]);
        let (mut client, mut server) = rig.send(&chat_request("m"));
        server.send(SSE_HEAD).chunk(content("a"));
        match ending {
            "close" => drop(server),
            "reset" => server.reset(),
            _ => _ = server.send("zz\r\n"),
        }
        client.head();
        assert_eq!(client.chunks(), (content("a").into(), None), "{ending}");
        assert!(expect_outcome(&rig.gauge, "upstream_error", "200")["ttft_ms"].is_number());
    }
}

#[test]
fn a_slow_client_holds_the_server_back_and_still_gets_all_before_a_break() {
    let rig = Rig::new(&["--stall-after", "100ms"]);
    let (mut client, mut server) = rig.stream();
    let event = content(&"x".repeat(4000));
    let (whole, rest) = server.fill(&event);
    assert_eq!(rig.gauge.metric("requests_stalled", &[]), Some(0.0));
    thread::spawn(move || _ = server.send(rest));
    let (body, trailers) = client.chunks();
    assert_eq!((body.len(), trailers), ((whole + 1) * event.len(), None));
    let record = expect_outcome(&rig.gauge, "upstream_error", "200");
    assert!(record["client_wait_ms"].as_f64() > Some(0.0), "{record}");
}

#[test]
fn a_client_that_leaves_closes_a_silent_upstream() {
    let rig = Rig::new(&[]);
    let (client, mut server) = rig.send(&chat_request("m"));
    drop(client);
    assert_eq!(server.rest().0, b"");
    assert_eq!(expect_outcome(&rig.gauge, "cancelled", "none")["status"], Value::Null);

    let rig = Rig::new(&[]);
    let (client, mut server) = rig.stream();
    drop(client);
    assert_eq!(server.rest().0, b"");
    expect_outcome(&rig.gauge, "cancelled", "200");
    assert_eq!(
        [rig.gauge.metric("ttft_seconds_count", &[]), rig.gauge.metric("e2el_seconds_count", &[])],
        [Some(1.0), None]
    );
}

#[test]
fn a_client_that_has_left_before_we_read_its_request_is_still_in_the_books() {
    let rig = Rig::new(&[]);
    rig.gauge.signal(rustix::process::Signal::STOP);
    for request in [chat_request("m"), post("/other", "")] {
        rig.gauge.connect().send(request);
    }
    rig.gauge.signal(rustix::process::Signal::CONT);
    expect_outcome(&rig.gauge, "cancelled", "none");
    rig.gauge.expect("passthrough_requests_total", &["code=\"none\""], 1);
}

#[test]
fn a_reply_in_a_transfer_coding_that_we_dont_undo_is_unmeasured() {
    let answer = SSE_HEAD.replace("chunked", "gzip, chunked") + "1\r\na\r\n0\r\n\r\n";
    let rig = Rig::new(&[]);
    let (_client, mut server) = rig.send(&chat_request("m"));
    server.send(answer);
    expect_outcome(&rig.gauge, "unmeasured", "200");
}

#[test]
fn a_client_that_leaves_during_its_upload_has_cancelled() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(format!("POST {CHAT} HTTP/1.1\r\nHost: front\r\nContent-Length: 99\r\n\r\n{{"));
    let mut server = rig.upstream.accept();
    server.head();
    drop(client);
    server.rest();
    expect_outcome(&rig.gauge, "cancelled", "none");
}

#[test]
fn a_client_that_leaves_after_the_done_signal_has_succeeded() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.stream();
    server.chunk(DONE);
    client.next_chunk();
    drop(client);
    assert!(expect_outcome(&rig.gauge, "completed", "200")["e2el_ms"].is_number());
}

#[test]
fn a_deadline_is_a_504_before_the_head_and_a_broken_body_after_it() {
    let rig = Rig::new(&["--request-timeout", "2s"]);
    let (mut waiting, mut silent) = rig.send(&chat_request("m"));
    let (mut reading, mut slow) = rig.stream();
    assert!(waiting.message().0.starts_with("HTTP/1.1 504"));
    assert_eq!(reading.chunks(), (vec![], None));
    assert_eq!([silent.rest().0, slow.rest().0], [b""; 2]);
    for code in ["504", "200"] {
        rig.gauge.expect("requests_total", &[&format!("outcome=\"timeout\",code=\"{code}\"")], 1);
    }
}

#[test]
fn a_deadline_also_ends_a_stream_that_nobody_reads() {
    let rig = Rig::new(&["--request-timeout", "3s"]);
    let (_client, mut server) = rig.stream();
    server.fill(&format!(":{}\n", "x".repeat(60_000)));
    expect_outcome(&rig.gauge, "timeout", "200");
}

#[test]
fn the_record_says_why_the_upstream_failed() {
    let rig = Rig::new(&[]);
    for (answer, cause) in
        [("", "closed"), ("reset", "reset"), ("not HTTP\r\n\r\n", "invalid_http"), (SSE_HEAD, "closed")]
    {
        let (_client, mut server) = rig.send(&chat_request("m"));
        if answer == "reset" {
            server.reset()
        } else {
            server.send(answer);
            drop(server)
        }
        assert_eq!(rig.gauge.record()["cause"], cause, "{answer:?}");
    }

    let unused = Upstream::new().url();
    let gauge = Gauge::start(&unused, &[]);
    gauge.connect().send(chat_request("m")).message();
    assert_eq!(gauge.record()["cause"], "connection_refused");
}

#[test]
fn the_debug_log_expects_no_output_tokens_of_an_embedding() {
    let rig = Rig::new(&["--log-level", "debug"]);
    let vectors = reply("200 OK", "application/json", r#"{"data":[{"embedding":[0.5]}]}"#);
    rig.exchange(&post("/v1/embeddings", r#"{"model":"m","input":"a"}"#), &vectors);
    let log = rig.gauge.logged("on the embeddings API");
    assert!(log.contains("status 200; id "), "{log}");
}

#[test]
fn the_debug_log_says_what_each_request_was_taken_for() {
    let rig = Rig::new(&["--log-level", "debug"]);
    let record = rig.exchange(&chat_request("m"), &reply("200 OK", "text/html", "<p>"));
    rig.pass(&post("/v1/files?key=secret", ""), &reply("404 No", "text/plain", ""));
    let log = rig.gauge.logged("\"POST /v1/files\" was not measured, because its path is not that of a known API");
    let taken = "was taken for a stream on the chat API, with the model \"m\": unmeasured, because its Content-Type";
    assert!(log.contains(taken) && log.contains(record["id"].as_str().unwrap()) && !log.contains("secret"), "{log}");
}
