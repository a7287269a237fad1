//! An upstream connection serves one client, and is not reused if it may be closing or out of step.

use std::io::BufRead;

use crate::support::*;

/// Whether the request after `request`, which got `answer`, comes on the same connection. The server keeps that open.
fn is_reused_after(rig: &Rig, request: &str, answer: &str) -> bool {
    let (mut client, mut first) = rig.send(request);
    first.send(answer);
    let mut head = client.message().0;
    if head.starts_with("HTTP/1.1 100") {
        head = client.message().0;
    }
    assert!(!has_header(&head, "connection: close"), "the client's connection is not the upstream's: {head}");
    client.send(post("/second", ""));

    let is_reused = first.0.fill_buf().is_ok_and(|unread| !unread.is_empty());
    let mut second = if is_reused { first } else { rig.upstream.accept() };
    assert!(second.message().0.starts_with("POST /second"));
    second.send(reply("200 OK", "text/plain", "ok"));
    assert_eq!(client.message().1, b"ok");
    is_reused
}

fn is_reused(rig: &Rig, answer: &str) -> bool {
    is_reused_after(rig, &post("/first", "body"), answer)
}

fn answer(status: u16, headers: &str) -> String {
    format!("HTTP/1.1 {status} Status\r\n{headers}Content-Length: 2\r\n\r\nno")
}

#[test]
fn only_a_success_allows_reuse() {
    let rig = Rig::new(&[]);
    for status in [302, 400, 401, 404, 408, 413, 422, 429, 500, 503] {
        assert!(!is_reused(&rig, &answer(status, "")), "{status}");
    }
    for status in [200, 201, 202] {
        assert!(is_reused(&rig, &answer(status, "")), "{status}");
    }
}

#[test]
fn a_short_keep_alive_ends_reuse() {
    let rig = Rig::new(&[]);
    for (value, expected) in [
        ("timeout=0", false),
        ("timeout=2", false),
        ("max=9, Timeout=1", false),
        ("timeout=5, max=100", true),
        ("soon", true),
    ] {
        assert_eq!(is_reused(&rig, &answer(200, &format!("Keep-Alive: {value}\r\n"))), expected, "{value}");
    }
}

#[test]
fn a_reply_with_both_a_length_and_chunks_ends_reuse() {
    let both = "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n";
    assert!(!is_reused(&Rig::new(&[]), both));
}

#[test]
fn a_flag_turns_reuse_off() {
    assert!(!is_reused(&Rig::new(&["--no-upstream-reuse"]), &answer(200, "")));
}

const OFFER: &str = "Connection: upgrade\r\nUpgrade: example\r\nHost:";

#[test]
fn an_upgrade_offer_with_a_body_is_dropped_and_the_body_passes() {
    let rig = Rig::new(&[]);
    let chunked = "POST /a HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n";
    for request in [&post("/a", "body"), chunked] {
        let mut client = rig.gauge.connect();
        client.send(request.replace("Host:", OFFER));
        let (head, body) = rig.upstream.accept().message();
        assert!(!head.to_lowercase().contains("upgrade") && body == b"body", "{head}");
    }
}

#[test]
fn a_request_that_a_server_may_read_otherwise_ends_reuse() {
    let rig = Rig::new(&[]);
    let chunked = "POST /a HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n";
    for (request, expected) in [
        (post("/a", "").replace("Host:", OFFER), false),
        (post("/a", "body").replace("POST", "GET"), false),
        (post("/a", "body").replace("POST", "DELETE"), false),
        (post("/a", "body").replace("Host:", "Expect: 100-continue\r\nHost:"), false),
        (format!("{chunked}X-Sum: 1\r\n\r\n"), false),
        (format!("{chunked}\r\n"), true),
        (post("/a", "").replace("POST", "GET"), true),
        (post("/a", "body").replace("POST", "PUT"), true),
    ] {
        assert_eq!(is_reused_after(&rig, &request, &answer(200, "")), expected, "{request}");
    }
}

#[test]
fn an_answer_before_the_end_of_the_request_ends_reuse() {
    let rig = Rig::new(&[]);
    let client = Http2Client::connect(&rig.gauge.listen);
    let mut call = client.open(hyper::Request::post("http://front/a"));
    let mut server = rig.upstream.accept();
    server.head();
    server.send(SSE_HEAD);
    let (_, mut body) = call.reply();
    call.upload.end();
    server.chunks();
    server.chunk("");
    body.rest();
    let _next = client.chat();
    assert_eq!(server.rest().0, b"");
}

#[test]
fn a_connection_that_speaks_while_idle_is_not_reused() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&post("/first", ""));
    server.send(answer(200, ""));
    client.message();
    server.send(answer(200, ""));
    client.send(post("/second", ""));
    assert!(rig.upstream.accept().head().starts_with("POST /second"));
}

#[test]
fn a_get_that_crosses_the_servers_close_is_sent_again() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&post("/first", ""));
    server.send(answer(200, ""));
    client.message();
    client.send("GET /second HTTP/1.1\r\nHost: front\r\n\r\n");
    assert!(server.head().starts_with("GET /second"));
    drop(server);
    let mut server = rig.upstream.accept();
    assert!(server.head().starts_with("GET /second"));
    server.send(answer(200, ""));
    assert!(client.message().0.starts_with("HTTP/1.1 200"));
}

#[test]
fn a_get_that_generates_is_never_sent_again() {
    let rig = Rig::new(&["--route", "/stream=delta"]);
    let (mut client, mut server) = rig.send(&post("/first", ""));
    server.send(answer(200, ""));
    client.message();
    client.send("GET /stream HTTP/1.1\r\nHost: front\r\n\r\n");
    assert!(server.head().starts_with("GET /stream"));
    drop(server);
    assert!(client.message().0.starts_with("HTTP/1.1 502"));
    assert!(!rig.upstream.has_caller());
}

#[test]
fn a_server_that_was_seen_to_close_early_gets_new_connections() {
    let rig = Rig::new(&["--threads", "1"]);
    let (mut client, mut server) = rig.send(&post("/first", ""));
    server.send(answer(200, ""));
    client.message();
    drop(server);
    client.send(post("/second", ""));
    rig.upstream.accept().send(answer(200, "")).message();
    client.message();
    assert!(!is_reused(&rig, &answer(200, "")));
}

#[test]
fn each_client_keeps_a_connection_of_its_own_which_ends_with_it() {
    let rig = Rig::new(&[]);
    let (mut first, mut first_server) = rig.send(&post("/first", ""));
    first_server.send(answer(200, ""));
    first.message();

    let second = Http2Client::connect(&rig.gauge.listen);
    let mut call = second.chat();
    let mut second_server = rig.upstream.accept();
    for _ in 0..2 {
        second_server.message();
        second_server.send(answer(200, ""));
        call.reply().1.rest();
        call = second.chat();
    }
    drop(first);
    assert_eq!(first_server.rest().0, b"");
    assert!(!rig.upstream.has_caller());
}

#[cfg(target_os = "linux")]
#[test]
fn closing_holds_no_port_and_the_server_sees_an_ordinary_end() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&post("/a", ""));
    let socket = server.0.get_ref();
    let [ours, theirs] = [socket.peer_addr(), socket.local_addr()].map(|address| address.unwrap().port());
    let is_held = || {
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        sockets.contains(&format!(":{ours:04X} 0100007F:{theirs:04X} "))
    };
    eventually("the kernel to list the connection", is_held);
    server.send(answer(200, ""));
    client.message();
    drop(client);
    assert_eq!(server.rest(), (vec![], true));
    // After a plain close, the kernel would list it for a minute.
    eventually("the port to be free", || !is_held());
}

#[cfg(target_os = "linux")]
#[test]
fn closing_cuts_no_upload_that_the_server_has_answered_and_not_yet_read() {
    let rig = Rig::new(&[]);
    let (idle, upload) = (rig.gauge.descriptors(), "x".repeat(400_000));
    let mut client = rig.gauge.connect();
    client.send(post("/a", &upload));
    let mut server = rig.upstream.accept();
    let head = server.head();
    server.send(answer(202, ""));
    client.message();
    drop(client);
    eventually("both sockets to close", || rig.gauge.descriptors() == idle);
    assert!(server.body(&head) == upload.as_bytes());
}
