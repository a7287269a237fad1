//! What a head says must still be true, and spelled the same, on the other side.

use std::io::Write;

use flate2::write::GzEncoder;

use crate::support::frames::{self, Framed};
use crate::support::*;

#[test]
fn header_names_keep_their_case_both_ways() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send("GET /a HTTP/1.1\r\nHost: front\r\nX-API-key: 1\r\nx-api-KEY: 2\r\n\r\n");
    let mut server = rig.upstream.accept();
    let head = server.head();
    assert!(head.contains("\r\nX-API-key: 1\r\nx-api-KEY: 2\r\n"), "{head}");
    server.send("HTTP/1.1 200 OK\r\nETag: a\r\nx-Request-ID: b\r\nContent-Length: 0\r\n\r\n");
    let head = client.head();
    assert!(head.contains("\r\nETag: a\r\n") && head.contains("\r\nx-Request-ID: b\r\n"), "{head}");
}

/// Answers the next request in the transfer coding `gzip, chunked`, and returns the gzip.
fn answer_in_gzip(rig: &Rig) -> Vec<u8> {
    let mut encoder = GzEncoder::new(vec![], flate2::Compression::fast());
    encoder.write_all(DONE.as_bytes()).unwrap();
    let gzip = encoder.finish().unwrap();
    let head = SSE_HEAD.replace("chunked", "gzip, chunked\r\nConnection: close");
    let mut server = rig.upstream.accept();
    server.message();
    server.send([format!("{head}{:x}\r\n", gzip.len()).as_bytes(), &gzip, b"\r\n0\r\n\r\n"].concat());
    gzip
}

#[test]
fn another_transfer_coding_reaches_an_http_1_1_client_with_its_label() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(chat_request("m"));
    let gzip = answer_in_gzip(&rig);
    let head = client.head();
    assert!(has_header(&head, "transfer-encoding: gzip, chunked"), "{head}");
    assert_eq!(client.chunks(), (gzip, Some("\r\n".into())));
    assert_eq!(rig.gauge.record()["cause"], "transfer_encoding");
}

#[test]
fn another_transfer_coding_is_a_502_where_it_can_have_no_label() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(chat_request("m").replace("HTTP/1.1", "HTTP/1.0"));
    answer_in_gzip(&rig);
    assert_eq!(&client.head()[9..12], "502");
    assert_eq!(rig.gauge.record()["outcome"], "upstream_error");

    let mut call = Http2Client::connect(&rig.gauge.listen).chat();
    answer_in_gzip(&rig);
    assert_eq!(call.reply().0.status, 502);
    assert_eq!(rig.gauge.record()["outcome"], "upstream_error");
}

#[test]
fn a_request_with_no_one_valid_host_and_target_is_refused() {
    let rig = Rig::new(&[]);
    for head in [
        "GET example.test HTTP/1.1\r\nHost: a",
        "GET * HTTP/1.1\r\nHost: a",
        "GET / HTTP/1.1\r\nHost: a\r\nHost: b",
        "GET http://a/ HTTP/1.1\r\nHost: a\r\nhost: a",
        "GET / HTTP/1.1\r\nHost: a b",
        "GET / HTTP/1.1\r\nHost: a/b",
        "GET / HTTP/1.1\r\nHost: a@b",
        "GET / HTTP/1.1\r\nHost: a:b",
        "GET / HTTP/1.1\r\nHost: :80",
    ] {
        assert_eq!(&rig.gauge.connect().send(format!("{head}\r\n\r\n")).head()[9..12], "400", "{head}");
    }
    let mut client = Framed::client(rig.gauge.connect());
    client.0.send(frames::headers_frame(1, &[(":method", "GET"), (":scheme", "http")]));
    assert!(String::from_utf8(client.body(1)).unwrap().contains("target"));
    assert!(!rig.upstream.has_caller());
}

#[test]
fn the_host_in_the_target_overrules_the_field() {
    let rig = Rig::new(&[]);
    let upstream = rig.upstream.url().replace("http://", "");
    for (head, host) in [
        ("GET http://target.test:1/ HTTP/1.1\r\nHost: other.test", "target.test:1"),
        ("GET http://user:word@target.test/ HTTP/1.1\r\nHost: other.test", "target.test"),
        ("OPTIONS * HTTP/1.1\r\nHost: [::1]:80", "[::1]:80"),
        ("GET / HTTP/1.1\r\nHost: my_pool\r\nConnection: host", "my_pool"),
        ("GET / HTTP/1.1\r\nHost:", &upstream),
    ] {
        let mut client = rig.gauge.connect();
        client.send(format!("{head}\r\n\r\n"));
        let seen = rig.upstream.accept().head();
        assert!(has_header(&seen, &format!("host: {host}")), "{seen}");
    }
    let request = hyper::Request::get("http://target.test/").header("host", "other.test");
    let _call = Http2Client::connect(&rig.gauge.listen).open(request);
    assert!(has_header(&rig.upstream.accept().head(), "host: target.test"));
}

#[test]
fn trailers_lose_the_fields_of_the_connection_both_ways() {
    let rig = Rig::new(&[]);
    let rest = "Connection: x-hop\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nconnection: close\r\nupgrade: a\r\n\
        keep-alive: 1\r\nproxy-connection: close\r\nx-hop: 1\r\ncontent-length: 9\r\nx-sum: 7\r\n\r\n";
    let mut client = rig.gauge.connect();
    client.send(format!("POST /a HTTP/1.1\r\nHost: front\r\n{rest}"));
    let mut server = rig.upstream.accept();
    server.head();
    assert_eq!(server.chunks().1.unwrap(), "x-sum: 7\r\n\r\n");
    server.send(format!("HTTP/1.1 200 OK\r\n{rest}"));
    client.head();
    assert_eq!(client.chunks().1.unwrap(), "x-sum: 7\r\n\r\n");
}

#[test]
fn a_space_before_the_colon_of_a_replys_header_is_removed() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&post("/a", ""));
    server.send("HTTP/1.1 200 OK\r\nX-Odd : a\r\nContent-Length : 2\r\n\r\nok");
    assert_eq!(client.message(), ("HTTP/1.1 200 OK\r\nX-Odd: a\r\nContent-Length: 2\r\n\r\n".into(), b"ok".into()));
}

#[test]
fn an_http2_client_is_told_to_continue() {
    let rig = Rig::new(&[]);
    let mut client = Framed::client(rig.gauge.connect());
    let fields = [(":method", "POST"), (":scheme", "http"), (":path", "/a"), ("expect", "100-continue")];
    client.0.send(frames::headers_frame(1, &fields));
    // HPACK for a new value of `:status`, and Huffman's code for "100".
    assert_eq!(client.until(frames::HEADERS).payload, [0x48, 0x82, 0x08, 0x01]);
    client.0.send(frames::frame(frames::DATA, 1, 1, b"body"));
    let mut server = rig.upstream.accept();
    assert_eq!(server.message().1, b"body");
    server.send(reply("200 OK", "text/plain", "ok"));
    assert_eq!(client.body(1), b"ok");
}
