//! When a client's leaving is a cancellation, and when it had all that it wanted.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use socket2::{Domain, Socket, Type};

use crate::support::frames::{self, Framed};
use crate::support::*;

fn whole_reply(words: usize) -> Vec<u8> {
    let choice = json!({"index": 0, "message": {"content": "word ".repeat(words)}, "finish_reason": "stop"});
    json!({"choices": [choice], "usage": {"completion_tokens": words}}).to_string().into()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_completed(rig: &Rig, tokens: u64) {
    let record = rig.gauge.record();
    assert_eq!((&record["outcome"], &record["output_tokens"]), (&json!("completed"), &json!(tokens)));
}

#[test]
fn leaving_after_a_reply_that_is_still_being_decoded_cancels_nothing() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&chat_request("m"));
    let body = gzip(&whole_reply(600_000));
    let fields = "content-type: application/json\r\ncontent-encoding: gzip";
    server.send(format!("HTTP/1.1 200 OK\r\n{fields}\r\ncontent-length: {}\r\n\r\n", body.len())).send(&body);
    assert_eq!(client.message().1, body);
    drop(client);
    assert_completed(&rig, 600_000);
}

#[test]
fn leaving_after_a_done_signal_that_is_still_being_decoded_cancels_nothing() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&chat_request("m"));
    let body = gzip((content("a").repeat(20_000) + &usage(20_000) + DONE).as_bytes());
    server.send(SSE_HEAD.replace("\r\n\r\n", "\r\ncontent-encoding: gzip\r\n\r\n")).chunk(&body);
    client.head();
    let mut received = 0;
    while received < body.len() {
        received += client.next_chunk().unwrap().len();
    }
    drop(client);
    assert_completed(&rig, 20_000);
}

#[test]
fn leaving_after_the_announced_length_cancels_nothing_though_the_stream_has_not_ended() {
    let rig = Rig::new(&["--upstream-http2"]);
    let mut client = rig.gauge.connect();
    client.send(chat_request("m"));
    let mut server = Framed::server(rig.upstream.accept());
    let (stream, _) = server.request();
    let body = whole_reply(5);
    let length = body.len().to_string();
    let fields = [(":status", "200"), ("content-type", "application/json"), ("content-length", &length)];
    server.0.send(frames::headers_frame(stream, &fields)).send(frames::frame(frames::DATA, 0, stream, &body));
    assert_eq!(client.message().1, body);
    drop(client);
    assert_completed(&rig, 5);
}

#[test]
fn leaving_while_the_upstream_takes_no_connection_is_a_cancellation() {
    // A listener whose queue is full lets further connections hang.
    let listener = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    listener.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    listener.listen(0).unwrap();
    let address = listener.local_addr().unwrap().as_socket().unwrap();
    let _queued = TcpStream::connect(address).unwrap();

    let gauge = Gauge::start(&format!("http://{address}"), &[]);
    gauge.connect().send(chat_request("m"));
    assert_eq!(gauge.record()["outcome"], "cancelled");
}

/// A client whose upload has filled every buffer on the way to a server that reads none of it.
fn blocked_upload(rig: &Rig) -> (Peer, Peer) {
    let mut client = rig.gauge.connect();
    client.send(format!("POST {CHAT} HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n"));
    let frozen = rig.upstream.accept();
    client.fill(&" ".repeat(60_000));
    (client, frozen)
}

#[test]
fn leaving_is_seen_while_the_upstream_takes_none_of_the_upload() {
    let rig = Rig::new(&[]);
    let (client, mut frozen) = blocked_upload(&rig);
    socket2::SockRef::from(client.0.get_ref()).set_linger(Some(Duration::ZERO)).unwrap();
    drop(client);
    assert_eq!(rig.gauge.record()["outcome"], "cancelled");
    assert!(!frozen.rest().1, "what we still held of the upload is dropped");
}

#[test]
fn leaving_is_seen_behind_a_pipelined_request() {
    let rig = Rig::new(&[]);
    let (client, mut server) = rig.send(&chat_request("m").repeat(2));
    drop(client);
    assert_eq!(rig.gauge.record()["outcome"], "cancelled");
    assert_eq!(server.rest().0, b"");
}

#[test]
fn leaving_after_the_whole_answer_cuts_no_upload() {
    let rig = Rig::new(&[]);
    let (mut client, upload) = (rig.gauge.connect(), "x".repeat(24 << 20));
    let request = post("/a", &upload);
    let (head, _) = request.split_at(request.len() - upload.len());
    client.send(head);
    let mut server = rig.upstream.accept();
    server.head();
    server.send("HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n");
    client.head();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            client.send(&upload);
            drop(client);
        });
        // A slow server lets the close overtake the end of the upload.
        for _ in 0..24 {
            server.exactly(1 << 20);
            std::thread::sleep(Duration::from_millis(110));
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn leaving_while_the_proxy_is_paused_cancels_a_reply_that_ends_in_the_same_pause() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&chat_request("m"));
    server.send(SSE_HEAD).chunk(content("a"));
    client.head();
    client.next_chunk();

    let pause = rig.gauge.pause();
    // The upstream's socket becomes readable first, so the download wakes before the supervisor.
    server.chunk(content("b"));
    drop(client);
    server.chunk(DONE).send("0\r\n\r\n");
    std::thread::sleep(Duration::from_millis(100));
    drop(pause);
    assert_eq!(rig.gauge.record()["outcome"], "cancelled");
}
