//! A reply may begin, or even end, before its request has.

use std::io::{self, Write};
use std::net::Shutdown;
use std::thread;

use hyper::{Request, Response};

use crate::support::*;

/// More than the sockets between the client and the server hold.
const LARGE: usize = 24 << 20;

fn upload_head(length: usize) -> String {
    format!("POST /upload HTTP/1.1\r\nHost: front\r\nContent-Length: {length}\r\n\r\n")
}

/// Its period is a prime, so a piece that is lost or repeated shows.
fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(length.div_ceil(251));
    bytes.truncate(length);
    bytes
}

#[test]
fn only_a_reply_that_begins_before_the_upload_has_ended_says_close() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&post("/upload", "whole"));
    server.send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
    assert!(!has_header(&client.head(), "connection: close"));

    client.send(upload_head(4)).send("ab");
    server.head();
    server.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n");
    assert!(has_header(&client.head(), "connection: close"));
    client.send("cd");
    assert_eq!(server.exactly(4), b"abcd");
    server.send("ok");
    assert_eq!(client.rest(), (b"ok".into(), true));
}

#[test]
fn an_upload_that_never_pauses_does_not_hold_up_the_reply() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send("POST /upload HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n");
    // Such small chunks are sent far faster than they can be passed on, so the proxy always has more of them.
    let (mut uploading, chunks) = (client.0.get_ref().try_clone().unwrap(), "1\r\nx\r\n".repeat(100_000));
    thread::spawn(move || while uploading.write_all(chunks.as_bytes()).is_ok() {});
    let mut server = rig.upstream.accept();
    server.head();
    server.exactly(10_000);
    server.send(reply("413 Too Large", "text/plain", "too large"));
    thread::spawn(move || io::copy(&mut server.0, &mut io::sink()));
    assert_eq!(client.message().1, b"too large");
    client.0.get_ref().shutdown(Shutdown::Both).unwrap();
}

#[test]
fn an_upload_goes_on_after_its_reply_has_ended() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(upload_head(LARGE));
    let mut server = rig.upstream.accept();
    server.head();
    server.send("HTTP/1.1 202 Accepted\r\nContent-Length: 2\r\n\r\nok");
    assert_eq!(client.message().1, b"ok");
    thread::scope(|scope| {
        scope.spawn(|| client.send(pattern(LARGE)));
        assert!(server.exactly(LARGE) == pattern(LARGE));
    });
}

#[test]
fn an_upload_goes_on_while_its_client_reads_none_of_a_large_reply() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(upload_head(LARGE));
    let mut server = rig.upstream.accept();
    server.head();
    let mut writer = Peer::new(server.0.get_ref().try_clone().unwrap());
    thread::scope(|scope| {
        scope.spawn(|| writer.send(SSE_HEAD).chunk(pattern(LARGE)).chunk(""));
        scope.spawn(|| assert!(server.exactly(LARGE) == pattern(LARGE)));
        assert!(client.send(pattern(LARGE)).message().1 == pattern(LARGE));
    });
}

#[test]
fn a_reply_goes_on_while_its_server_reads_none_of_a_large_upload() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(upload_head(LARGE));
    let mut server = rig.upstream.accept();
    server.head();
    let mut writer = Peer::new(client.0.get_ref().try_clone().unwrap());
    thread::scope(|scope| {
        scope.spawn(|| writer.send(pattern(LARGE)));
        scope.spawn(|| assert!(client.message().1 == pattern(LARGE)));
        assert!(server.send(SSE_HEAD).chunk(pattern(LARGE)).chunk("").exactly(LARGE) == pattern(LARGE));
    });
}

/// Ollama does this with a blob that it already has.
#[test]
fn the_answer_of_a_server_that_closes_without_reading_reaches_a_client_that_is_still_writing() {
    let rig = Rig::new(&[]);
    for _ in 0..5 {
        let mut client = rig.gauge.connect();
        client.send(upload_head(LARGE)).send("the start");
        let mut server = rig.upstream.accept();
        server.head();
        thread::scope(|scope| {
            scope.spawn(|| {
                server.send(reply("200 OK", "text/plain", "already here"));
                server.reset();
            });
            // Without a proxy this write would fail too.
            let _ = client.0.get_mut().write_all(&pattern(LARGE - 100));
        });
        let (head, body) = client.message();
        assert!(has_header(&head, "connection: close") && body == b"already here", "{head}");
    }
}

#[test]
fn a_connection_with_half_an_upload_on_it_is_not_reused() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(upload_head(4)).send("ab");
    let mut server = rig.upstream.accept();
    server.head();
    assert_eq!(server.exactly(2), b"ab");
    server.send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
    client.message();
    drop(client);
    assert_eq!(rig.chat("m", DONE)["outcome"], "empty");
    assert_eq!(server.rest().0, b"");
}

#[test]
fn over_http2_an_upload_goes_on_after_its_reply_has_ended() {
    let upstream = Http2Upstream::new();
    let gauge = Gauge::start(&upstream.url, &["--upstream-http2"]);
    let mut call = Http2Client::connect(&gauge.listen).open(Request::post("http://front/upload"));
    let mut served = upstream.accept();
    served.answer(Response::builder().status(202)).send("ok").end();
    assert_eq!(call.reply().1.rest(), (b"ok".into(), true));
    call.upload.send(pattern(3 << 20)).end();
    assert!(served.upload.rest() == (pattern(3 << 20), true));
}

/// RFC 9113, section 8.1: a server may end its reply, and then stop the upload with NO_ERROR.
#[test]
fn an_http2_server_that_answers_and_stops_the_upload_has_answered() {
    let rig = Rig::new(&["--upstream-http2"]);
    let mut client = rig.gauge.connect();
    client.send(chat_request("m").trim_end_matches('}'));
    let mut server = frames::Framed::server(rig.upstream.accept());
    let stream = server.until(frames::HEADERS).stream;
    server.begin_reply(stream).end_reply(stream, DONE);
    server.0.send(frames::frame(frames::RST_STREAM, 0, stream, &[0; 4]));
    assert_eq!(client.message().1, DONE.as_bytes());
    assert_eq!(rig.gauge.record()["outcome"], "empty");
}
