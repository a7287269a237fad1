use std::net::TcpListener;
use std::thread;

use crate::support::*;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const GET: &str = "GET /a HTTP/1.1\r\nHost: front\r\n\r\n";

#[test]
fn only_hop_by_hop_headers_change() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send("PURGE /a%20b//../c?q=%7B&r HTTP/1.1\r\nConnection: X-Hop\r\nX-Hop: 1\r\nHost: front\r\nKeep-Alive: 5\r\nX-MiXed: a\r\nX-MiXed: b\r\nauthorization: k\r\n\r\n");
    let mut server = rig.upstream.accept();
    assert_eq!(
        server.head(),
        "PURGE /a%20b//../c?q=%7B&r HTTP/1.1\r\nHost: front\r\nX-MiXed: a\r\nX-MiXed: b\r\nauthorization: k\r\n\r\n"
    );
    server.send("HTTP/1.1 299 Odd Reason\r\nKeep-Alive: timeout=5\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nX-lower: c\r\nContent-Length: 2\r\n\r\nok");
    let head = "HTTP/1.1 299 Odd Reason\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nX-lower: c\r\nContent-Length: 2\r\n\r\n";
    assert_eq!(client.message(), (head.into(), b"ok".into()));
    rig.gauge.expect("passthrough_requests_total", &["code=\"299\""], 1);
    assert_eq!(rig.gauge.stop().0, [""; 0]);
}

#[test]
fn the_prefix_is_added_and_no_request_line_changes_the_destination() {
    let (upstream, elsewhere) = (Upstream::new(), Upstream::new());
    let gauge = Gauge::start(&format!("{}/base/", upstream.url()), &["--host-header", "upstream"]);
    let mut client = gauge.connect();
    client.send(format!("GET {}/a?b HTTP/1.1\r\nHost: {}\r\n\r\n", elsewhere.url(), &elsewhere.url()[7..]));
    assert_eq!(upstream.accept().head(), format!("GET /base/a?b HTTP/1.1\r\nHost: {}\r\n\r\n", &upstream.url()[7..]));
    let connect = format!("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n\r\n", &elsewhere.url()[7..]);
    assert!(gauge.connect().send(connect).head().starts_with("HTTP/1.1 405"));
    assert!(!elsewhere.has_caller() && !upstream.has_caller());
}

#[test]
fn each_piece_passes_both_ways_before_the_next_is_sent() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(format!("POST {CHAT} HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n"));
    let mut server = rig.upstream.accept();
    server.head();
    for piece in ["{\"mo", "del\":\"m", "\"}", ""] {
        client.chunk(piece);
        assert_eq!(server.next_chunk().unwrap(), piece.as_bytes());
    }
    server.send(SSE_HEAD);
    assert_eq!(client.head(), SSE_HEAD);
    for byte in format!("{}{DONE}", content("世")).bytes() {
        server.chunk([byte]);
        assert_eq!(client.next_chunk().unwrap(), [byte]);
    }
    server.chunk("");
    let record = rig.gauge.record();
    assert_eq!((record["model"].as_str(), record["outcome"].as_str()), (Some("m"), Some("completed")));
}

#[test]
fn a_reply_may_stream_while_the_request_still_does() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send("POST /echo HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n");
    let mut server = rig.upstream.accept();
    server.head();
    server.send(SSE_HEAD);
    client.head();
    for piece in ["one", "two", ""] {
        client.chunk(piece);
        let echoed = server.next_chunk().unwrap();
        server.chunk(echoed);
        assert_eq!(client.next_chunk().unwrap(), piece.as_bytes());
    }
}

#[test]
fn connections_are_reused_and_replaced_once_the_server_closes_them() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(GET);
    for answer in [OK, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nok\r\n0\r\n\r\n"] {
        server.send(answer);
        assert_eq!(client.message().1, b"ok");
        client.send(GET);
        server.head();
    }
    server.send(OK);
    client.message();
    server.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    server.rest();
    client.send(post("/b", "once"));
    let mut server = rig.upstream.accept();
    assert_eq!(server.message().1, b"once");
    server.send(OK);
    assert_eq!(client.message().1, b"ok");
}

#[test]
fn a_connection_that_is_about_to_close_or_said_too_much_is_not_reused() {
    let llamacpp = "HTTP/1.1 200 OK\r\nServer: llama.cpp\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n";
    for answer in [llamacpp, &reply("200 OK", "text/plain", "ok"), &format!("{OK}{OK}")] {
        let rig = Rig::new(&[]);
        let (mut client, mut server) = rig.send(GET);
        server.send(answer);
        assert_eq!(client.message().1, b"ok");
        client.send(GET);
        assert_eq!((server.rest().0, rig.upstream.accept().head()), (vec![], GET.into()));
    }
}

#[test]
fn we_close_an_idle_connection_ourselves() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(GET);
    server.send(OK);
    client.message();
    assert_eq!(server.rest(), (vec![], true));
}

#[test]
fn a_request_that_may_have_run_is_never_sent_again() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(GET);
    server.send(OK);
    client.message();
    client.send(chat_request("m"));
    server.message();
    drop(server);
    assert!(client.message().0.starts_with("HTTP/1.1 502"));
    assert!(!rig.upstream.has_caller());
}

#[test]
fn replies_without_a_body_keep_their_headers_and_their_connection() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send("HEAD /a HTTP/1.1\r\nHost: front\r\n\r\n");
    for head in [
        "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n",
        "HTTP/1.1 204 No Content\r\n\r\n",
        "HTTP/1.1 304 Not Modified\r\nETag: \"a\"\r\n\r\n",
    ] {
        server.send(head);
        assert_eq!(client.head(), head);
        client.send(GET);
        server.head();
    }
}

#[test]
fn expect_continue_and_early_hints_work() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send("POST /a HTTP/1.1\r\nHost: front\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n");
    let mut server = rig.upstream.accept();
    assert!(server.head().contains("Expect: 100-continue"));
    server.send("HTTP/1.1 100 Continue\r\n\r\n");
    assert_eq!(client.head(), "HTTP/1.1 100 Continue\r\n\r\n");
    client.send("body");
    assert_eq!(server.exactly(4), b"body");
    server.send(format!("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n{OK}"));
    assert_eq!(client.message().1, b"ok");
}

#[test]
fn http_1_0_and_replies_that_end_by_closing_work() {
    let rig = Rig::new(&["--route", "/stream=delta"]);
    let events = format!("data: {{\"delta\":\"a\"}}\n\n{DONE}");
    for version in ["1.1", "1.0"] {
        let (mut client, mut server) = rig.send(&format!("GET /stream HTTP/{version}\r\n\r\n"));
        server.send(format!("HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n{events}"));
        drop(server);
        assert!(client.head().starts_with(&format!("HTTP/{version} 200")));
        let (body, clean) = if version == "1.0" { client.rest() } else { (client.chunks().0, true) };
        assert_eq!((String::from_utf8(body).unwrap(), clean), (events.clone(), true));
        assert_eq!(rig.gauge.record()["outcome"], "completed");
    }
}

#[test]
fn an_http_1_0_client_can_tell_a_broken_body() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send("GET /a HTTP/1.0\r\n\r\n");
    server.send(SSE_HEAD).chunk("some");
    assert!(!client.head().contains("chunked"));
    assert_eq!(client.exactly(4), b"some");
    drop(server);
    assert_eq!(client.rest(), (vec![], false));
}

#[test]
fn trailers_pass() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send("GET /a HTTP/1.1\r\nHost: front\r\nTE: trailers\r\n\r\n");
    server.send(
        "HTTP/1.1 200 OK\r\nTrailer: x-sum\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nx-sum: 7\r\n\r\n",
    );
    client.head();
    assert_eq!(client.chunks(), (b"ok".into(), Some("x-sum: 7\r\n\r\n".into())));
}

#[test]
fn an_upgrade_becomes_a_tunnel() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(
        "GET /v1/realtime HTTP/1.1\r\nHost: front\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n",
    );
    let mut server = rig.upstream.accept();
    assert_eq!(
        server.head(),
        "GET /v1/realtime HTTP/1.1\r\nHost: front\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
    );
    let switching = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n";
    server.send([switching.as_bytes(), b"\x81\x01a"].concat());
    assert_eq!((client.head(), client.exactly(3)), (switching.into(), b"\x81\x01a".into()));
    client.send(b"\x00\xff");
    drop(client);
    assert_eq!(server.rest().0, b"\x00\xff");
}

#[test]
fn an_offer_of_h2c_is_declined_and_the_request_measured() {
    let rig = Rig::new(&[]);
    let offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\nHost:";
    let mut client = rig.gauge.connect();
    client.send(chat_request("m").replace("Host:", offer));
    let mut server = rig.upstream.accept();
    assert!(!server.message().0.to_lowercase().contains("upgrade"));
    server.send(reply("200 OK", "text/event-stream", DONE));
    assert_eq!(rig.gauge.record()["outcome"], "empty");
}

#[test]
fn a_compressed_reply_passes_as_it_is_and_is_measured() {
    let rig = Rig::new(&[]);
    let compressed = zstd::encode_all(format!("{}{}{DONE}", content("a"), usage(4)).as_bytes(), 1).unwrap();
    let (mut client, mut server) = rig.send(&chat_request("m"));
    server.send(SSE_HEAD.replace("\r\n\r\n", "\r\nContent-Encoding: zstd\r\n\r\n")).chunk(&compressed).chunk("");
    assert_eq!(client.message().1, compressed);
    assert_eq!(rig.gauge.record()["output_tokens"], 4);
}

#[test]
fn ipv6_works_on_both_sides() {
    let upstream = Upstream::on(TcpListener::bind("[::1]:0").expect("IPv6 on loopback"));
    let rig = Rig { gauge: Gauge::start(&upstream.url(), &["--listen", "[::1]:0"]), upstream };
    assert_eq!(rig.chat("m", DONE)["outcome"], "empty");
}

#[test]
fn an_answer_before_the_upload_has_ended_reaches_the_client() {
    let rig = Rig::new(&[]);
    for _ in 0..10 {
        let mut client = rig.gauge.connect();
        client.send(format!("POST {CHAT} HTTP/1.1\r\nHost: front\r\nContent-Length: 999999999\r\n\r\n"));
        let mut uploading = client.0.get_ref().try_clone().unwrap();
        thread::spawn(move || std::io::copy(&mut std::io::Read::take(std::io::repeat(b' '), 64 << 20), &mut uploading));
        let mut server = rig.upstream.accept();
        server.head();
        server.send(reply("413 Too Large", "text/plain", "too large"));
        drop(server);
        assert_eq!(String::from_utf8(client.message().1).unwrap(), "too large");
        assert_eq!(rig.gauge.record()["status"], 413);
    }
}

#[test]
fn several_threads_share_the_books() {
    let rig = Rig::new(&["--threads", "3"]);
    let streams: Vec<_> = (0..6).map(|_| rig.stream()).collect();
    rig.gauge.expect("requests_in_flight", &[], 6);
    drop(streams);
    let mut concurrency: Vec<_> = (0..6).map(|_| rig.gauge.record()["concurrency"].as_u64().unwrap()).collect();
    concurrency.sort();
    assert_eq!(concurrency, [1, 2, 3, 4, 5, 6]);
    rig.gauge.expect("requests_total", &[], 6);
}
