//! HTTP/2 to the upstream.

use std::collections::HashSet;

use h2::Reason;
use hyper::Response;

use crate::support::frames::Framed;
use crate::support::*;

fn before(upstream: &Http2Upstream) -> Gauge {
    Gauge::start(&upstream.url, &["--upstream-http2"])
}

fn send(gauge: &Gauge, request: &str) -> Peer {
    let mut client = gauge.connect();
    client.send(request);
    client
}

/// A proxy whose one connection to the upstream has served a request on stream 1.
fn with_a_used_connection() -> (Rig, Framed) {
    let rig = Rig::new(&["--upstream-http2"]);
    let mut client = send(&rig.gauge, &chat_request("m"));
    let mut server = Framed::server(rig.upstream.accept());
    let (stream, _) = server.request();
    server.begin_reply(stream).end_reply(stream, DONE);
    assert_eq!(client.message().1, DONE.as_bytes());
    rig.gauge.record();
    (rig, server)
}

/// Answers the first request on a new connection, and returns its body.
fn answer_on_a_new_connection(rig: &Rig) -> (Vec<u8>, Framed) {
    let mut server = Framed::server(rig.upstream.accept());
    let (stream, body) = server.request();
    server.begin_reply(stream).end_reply(stream, DONE);
    (body, server)
}

#[test]
fn no_request_waits_behind_the_upstreams_limit_on_streams() {
    let upstream = Http2Upstream::with_stream_limit(2);
    let gauge = before(&upstream);
    // They all come before the first connection has said what its limit is.
    let mut clients = [(); 9].map(|()| send(&gauge, &chat_request("m")));
    let mut served = [(); 9].map(|()| upstream.accept());
    assert!(served.iter().map(|served| served.connection).collect::<HashSet<_>>().len() >= 5);
    for served in &mut served {
        served.stream().send(DONE).end();
    }
    for client in &mut clients {
        assert_eq!(client.message().1, DONE.as_bytes());
        assert_eq!(gauge.record()["outcome"], "empty");
    }
}

#[test]
fn a_request_that_is_answered_but_still_uploading_keeps_its_place_on_the_connection() {
    let upstream = Http2Upstream::with_stream_limit(1);
    let gauge = before(&upstream);
    let mut uploading = send(&gauge, "POST /a HTTP/1.1\r\nhost: front\r\ncontent-length: 10\r\n\r\n12345");
    let mut first = upstream.accept();
    first.answer(Response::builder()).send(DONE).end();
    uploading.message();

    let _next = send(&gauge, &chat_request("m"));
    assert_ne!(upstream.accept().connection, first.connection);
}

#[test]
fn every_host_shares_one_connection_and_keeps_its_name() {
    let upstream = Http2Upstream::new();
    let gauge = before(&upstream);
    for host in ["a.example", "b.example:8080", "c.example"] {
        let mut client = send(&gauge, &chat_request("m").replace("front", host));
        let mut served = upstream.accept();
        assert_eq!((served.connection, served.head.uri.authority().unwrap().as_str()), (0, host));
        served.stream().send(DONE).end();
        client.message();
    }
}

#[test]
fn a_goaway_spares_the_open_stream_and_costs_the_next_request_nothing() {
    let (rig, mut first) = with_a_used_connection();
    let mut reading = send(&rig.gauge, &chat_request("m"));
    let (open, _) = first.request();
    first.begin_reply(open);
    reading.head();

    let mut late = send(&rig.gauge, &chat_request("late"));
    let (_, unprocessed) = first.request();
    first.go_away(open);
    let (body, _second) = answer_on_a_new_connection(&rig);
    assert_eq!(body, unprocessed);
    assert_eq!(late.message().1, DONE.as_bytes());
    let record = rig.gauge.record();
    assert_eq!([&record["model"], &record["outcome"]], ["late", "empty"]);

    first.end_reply(open, DONE);
    assert_eq!(reading.chunks(), (DONE.into(), Some("\r\n".into())));
    rig.gauge.expect("requests_total", &[], 3);
}

#[test]
fn a_request_that_a_goaway_does_not_disown_is_never_sent_again() {
    let (rig, mut server) = with_a_used_connection();
    let mut client = send(&rig.gauge, &chat_request("m"));
    let (stream, _) = server.request();
    server.go_away(stream);
    drop(server);
    assert!(client.head().starts_with("HTTP/1.1 502"));
    assert_eq!(rig.gauge.record()["outcome"], "upstream_error");
    assert!(!rig.upstream.has_caller());
}

#[test]
fn a_stream_refused_in_mid_upload_is_sent_again_from_its_first_byte() {
    let upstream = Http2Upstream::new();
    let gauge = before(&upstream);
    let body = format!(r#"{{"prompt":"{}","model":"m"}}"#, "abcdefg".repeat(30_000));
    let request = post(CHAT, &body);
    let (first, second) = request.split_at(20_000);
    let mut client = send(&gauge, first);
    let mut refused = upstream.accept();
    refused.upload.piece();
    refused.reset(Reason::REFUSED_STREAM);

    let mut served = upstream.accept();
    client.send(second);
    assert!(served.upload.rest() == (body.into_bytes(), true));
    served.stream().send(DONE).end();
    assert_eq!(client.message().1, DONE.as_bytes());
    let record = gauge.record();
    assert_eq!([&record["model"], &record["outcome"]], ["m", "empty"]);
    gauge.expect("requests_total", &[], 1);
}

#[test]
fn an_upstream_that_refuses_every_stream_is_a_502() {
    let Http2Upstream { url, requests } = Http2Upstream::new();
    std::thread::spawn(|| requests.into_iter().for_each(|mut served| served.reset(Reason::REFUSED_STREAM)));
    let gauge = Gauge::start(&url, &["--upstream-http2"]);
    assert!(send(&gauge, &chat_request("m")).head().starts_with("HTTP/1.1 502"));
    assert_eq!(gauge.record()["outcome"], "upstream_error");
}

#[test]
fn a_body_too_large_to_keep_is_not_sent_again_and_leaves_room_for_the_next() {
    let upstream = Http2Upstream::new();
    let gauge = before(&upstream);
    let mut client = gauge.connect();
    std::thread::scope(|scope| {
        scope.spawn(|| client.send(post("/upload", &"x".repeat(33 << 20))));
        let mut served = upstream.accept();
        assert_eq!(served.upload.rest().0.len(), 33 << 20);
        served.reset(Reason::REFUSED_STREAM);
    });
    assert!(client.head().starts_with("HTTP/1.1 502"));

    let mut client = send(&gauge, &chat_request("m"));
    let mut refused = upstream.accept();
    assert_eq!(refused.head.uri.path(), CHAT);
    refused.upload.rest();
    refused.reset(Reason::REFUSED_STREAM);
    upstream.accept().stream().send(DONE).end();
    assert_eq!(client.message().1, DONE.as_bytes());
}

#[test]
fn a_connection_that_has_gone_silent_gets_no_more_requests() {
    let (rig, _silent) = with_a_used_connection();
    let mut waiting = vec![];
    let mut accepted = None;
    eventually("a second connection", || {
        waiting.push(send(&rig.gauge, &chat_request("m")));
        std::thread::sleep(std::time::Duration::from_millis(200));
        accepted = rig.upstream.0.accept().ok();
        accepted.is_some()
    });
    let mut server = Framed::server(Peer::new(accepted.unwrap().0));
    let (stream, _) = server.request();
    server.begin_reply(stream).end_reply(stream, DONE);
    assert_eq!(rig.gauge.record()["outcome"], "empty");
}

#[test]
fn a_connection_that_the_upstream_closed_is_replaced() {
    let (rig, mut server) = with_a_used_connection();
    server.0.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    server.0.rest();
    let mut client = send(&rig.gauge, &chat_request("m"));
    let _second = answer_on_a_new_connection(&rig);
    assert_eq!(client.message().1, DONE.as_bytes());
}

#[test]
fn a_client_that_leaves_or_runs_out_of_time_resets_only_its_own_stream() {
    let upstream = Http2Upstream::new();
    let gauge = before(&upstream);
    let mut staying = send(&gauge, &chat_request("m"));
    let mut wanted = upstream.accept().stream();
    let leaving = send(&gauge, &chat_request("m"));
    let mut unwanted = upstream.accept().stream();
    drop(leaving);
    assert_eq!(unwanted.wait_for_reset(), Reason::CANCEL);
    assert_eq!(gauge.record()["outcome"], "cancelled");
    wanted.send(DONE).end();
    assert_eq!(staying.message().1, DONE.as_bytes());

    let gauge = Gauge::start(&upstream.url, &["--upstream-http2", "--request-timeout", "2s"]);
    let _waiting = send(&gauge, &chat_request("m"));
    assert_eq!(upstream.accept().stream().wait_for_reset(), Reason::CANCEL);
    assert_eq!(gauge.record()["outcome"], "timeout");
}

#[test]
fn our_own_requests_to_the_upstream_are_http2_too() {
    let upstream = Http2Upstream::new();
    let _gauge = Gauge::start(&upstream.url, &["--upstream-http2", "--tokenizer", "auto"]);
    let mut served = upstream.accept();
    assert_eq!(served.head.version, hyper::Version::HTTP_2);
    served.answer(Response::builder().status(404)).end();
}

/// The upstream learns of a cancellation only after a round trip, and has sent another event by then.
#[test]
fn events_that_cross_our_cancellations_do_not_end_the_connection() {
    let rig = Rig::new(&["--upstream-http2"]);
    let client = Http2Client::connect(&rig.gauge.listen);
    let mut staying = client.chat();
    let mut server = Framed::server(rig.upstream.accept());
    let (wanted, _) = server.request();
    server.begin_reply(wanted);
    for _ in 0..5 {
        let leaving = [(); 300].map(|()| {
            let mut call = client.chat();
            let (stream, _) = server.request();
            server.begin_reply(stream);
            (call.reply(), call)
        });
        drop(leaving);
        let cancelled = [(); 300].map(|()| server.until(frames::RST_STREAM).stream);
        server.0.send(cancelled.map(|stream| frames::frame(frames::DATA, 0, stream, b":\n")).concat());
        server.ping();
    }
    server.end_reply(wanted, DONE);
    assert_eq!(staying.reply().1.rest(), (DONE.into(), true));
}

#[test]
fn a_goaway_on_a_new_connection_costs_no_request() {
    let rig = Rig::new(&["--upstream-http2"]);
    let mut client = send(&rig.gauge, &chat_request("m"));
    let mut first = Framed::server(rig.upstream.accept());
    first.go_away(0);
    let _second = answer_on_a_new_connection(&rig);
    assert_eq!(client.message().1, DONE.as_bytes());
}

#[test]
#[cfg(target_os = "linux")]
fn a_goaway_is_read_although_the_close_behind_it_breaks_our_upload() {
    let (rig, mut first) = with_a_used_connection();
    let mut client = send(&rig.gauge, "POST /a HTTP/1.1\r\nhost: front\r\ncontent-length: 40000\r\n\r\n");
    first.until(crate::support::frames::HEADERS);
    let pause = rig.gauge.pause();
    client.send("x".repeat(40_000));
    first.go_away(1);
    drop(first);
    drop(pause);
    let (body, _second) = answer_on_a_new_connection(&rig);
    assert_eq!((body.len(), client.message().1), (40_000, DONE.into()));
}

#[test]
fn a_new_connection_that_never_speaks_holds_up_only_its_own_request() {
    let rig = Rig::new(&["--upstream-http2", "--threads", "1"]);
    let _stuck = send(&rig.gauge, &chat_request("m"));
    let _silent = rig.upstream.accept();
    let mut client = send(&rig.gauge, &chat_request("m"));
    let _second = answer_on_a_new_connection(&rig);
    assert_eq!(client.message().1, DONE.as_bytes());
}

fn grpc_request() -> hyper::http::request::Builder {
    hyper::Request::post("http://front/engine.Engine/Generate").header("content-type", "application/grpc+proto")
}

#[test]
fn a_grpc_call_counts_under_the_http_status_that_matches_its_own() {
    let upstream = Http2Upstream::new();
    let gauge = Gauge::start(&upstream.url, &["--upstream-http2", "--log-level", "debug"]);
    let client = Http2Client::connect(&gauge.listen);
    for (in_head, in_trailers, code, count) in [
        (None, Some("0"), "200", 1),
        (None, Some("3"), "400", 1),
        (None, Some("14"), "503", 1),
        (Some("8"), None, "429", 1),
        (Some("7"), None, "403", 1),
        (Some("0"), None, "200", 2),
        (None, Some("99"), "500", 1),
        (None, None, "500", 2),
    ] {
        let mut call = client.open(grpc_request());
        call.upload.end();
        let mut served = upstream.accept();
        served.upload.rest();
        let head = in_head.iter().fold(Response::builder(), |head, status| head.header("grpc-status", *status));
        let mut reply = served.answer(head);
        match in_trailers {
            Some(status) => {
                let trailer = ("grpc-status".parse().unwrap(), status.parse().unwrap());
                reply.try_send_all(b"message", hyper::HeaderMap::from_iter([trailer]));
            }
            None => reply.end(),
        }
        let (head, mut body) = call.reply();
        assert!(head.status == 200 && body.rest().1);
        gauge.expect("passthrough_requests_total", &[code], count);
    }
    let (records, log) = gauge.stop();
    assert!(records.is_empty() && !log.contains("--route") && !log.contains("Ollama"), "{log}");
    assert_eq!(log.lines().filter(|line| line.contains("WARN") && line.contains("gRPC")).count(), 1, "{log}");
}

#[test]
fn a_grpc_stream_that_breaks_is_no_success() {
    let upstream = Http2Upstream::new();
    let gauge = before(&upstream);
    let client = Http2Client::connect(&gauge.listen);
    for code in ["502", "499"] {
        let mut call = client.open(grpc_request());
        call.upload.end();
        let mut served = upstream.accept();
        served.upload.rest();
        let mut reply = served.answer(Response::builder());
        reply.send("message");
        let (_, mut body) = call.reply();
        assert_eq!(body.exactly(7), b"message");
        if code == "502" { &mut reply } else { &mut call.upload }.reset(Reason::CANCEL);
        gauge.expect("passthrough_requests_total", &[code], 1);
    }
    assert_eq!(gauge.metric("passthrough_requests_total", &["200"]), None);
}
