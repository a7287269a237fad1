//! `--client-timeout`: whom it ends, and whom it spares.

use std::io::{Read, Write};
use std::thread::{self, sleep};
use std::time::Duration;

use hyper::{Request, Response};

use crate::support::frames::{self, Framed};
use crate::support::*;

const FLAGS: [&str; 2] = ["--client-timeout", "500ms"];
const ONE_PLACE: [&str; 4] = ["--client-timeout", "500ms", "--max-connections", "1"];
/// For a client that must keep moving, even on a busy machine.
const LENIENT: [&str; 2] = ["--client-timeout", "2s"];

fn stall_an_upload(gauge: &Gauge) -> Peer {
    let mut client = gauge.connect();
    client.send(chat_request("m").trim_end_matches('}'));
    client
}

/// Returns once an upload that stalls now has been timed out, which proves that the timeout has passed.
fn outlast(gauge: &Gauge) {
    assert!(stall_an_upload(gauge).head().starts_with("HTTP/1.1 408"));
    assert_timed_out(gauge);
}

#[track_caller]
fn assert_timed_out(gauge: &Gauge) {
    let record = gauge.record();
    assert_eq!([&record["outcome"], &record["cause"]], ["cancelled", "client_timeout"]);
}

#[track_caller]
fn assert_place_is_freed(gauge: &Gauge) {
    // Only a client that has a place is told to continue.
    let request = post("/a", "").replace("Host:", "Expect: 100-continue\r\nHost:");
    eventually("a free place", || gauge.connect().send(&request).head().starts_with("HTTP/1.1 100"));
}

/// Sends until the proxy closes the connection.
fn flood(server: &mut Peer, piece: &str) {
    let error = std::iter::repeat_with(|| server.0.get_mut().write_all(piece.as_bytes())).find_map(Result::err);
    assert_ne!(error.unwrap().kind(), std::io::ErrorKind::WouldBlock, "the connection stayed open");
}

fn flood_with_events(server: &mut Peer) {
    let event = content(&"a".repeat(4000));
    flood(server, &format!("{:x}\r\n{event}\r\n", event.len()));
}

fn tunnel(rig: &Rig) -> (Peer, Peer) {
    let (mut client, mut server) = rig.send("GET /a HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n");
    server.send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n");
    client.head();
    (client, server)
}

#[test]
fn a_stalled_upload_is_answered_408_and_frees_both_connections() {
    let rig = Rig::new(&[&ONE_PLACE[..], &["--slo", "ttft=1ms"]].concat());
    let mut client = stall_an_upload(&rig.gauge);
    assert!(client.head().starts_with("HTTP/1.1 408"));
    rig.upstream.accept().rest();
    assert_timed_out(&rig.gauge);
    rig.gauge.logged("WARN cut a request off");
    rig.gauge.expect("requests_total", &[], 1);
    assert_eq!(rig.gauge.metric("slo_requests_total", &[]).unwrap_or(0.0), 0.0);
    assert_place_is_freed(&rig.gauge);
}

#[test]
fn a_client_that_stops_reading_frees_both_connections() {
    let rig = Rig::new(&ONE_PLACE);
    let (mut client, mut server) = rig.stream();
    flood_with_events(&mut server);
    assert_timed_out(&rig.gauge);
    assert_place_is_freed(&rig.gauge);
    assert!(!client.rest().0.ends_with(b"0\r\n\r\n"), "the reply must not look whole");
}

#[test]
fn a_stalled_http2_upload_frees_its_connection_too() {
    let rig = Rig::new(&ONE_PLACE);
    let mut client = Framed::client(rig.gauge.connect());
    client.0.send(frames::headers_frame(1, &[(":method", "POST"), (":scheme", "http"), (":path", CHAT)]));
    assert_timed_out(&rig.gauge);
    assert_place_is_freed(&rig.gauge);
}

#[test]
fn an_unread_http2_stream_is_reset_and_the_others_go_on() {
    let rig = Rig::new(&FLAGS);
    let client = Http2Client::connect(&rig.gauge.listen);
    let [(mut unread, mut flooding), (mut other, mut server)] = [(); 2].map(|()| {
        let (call, mut server) = (client.chat(), rig.upstream.accept());
        server.message();
        server.send(SSE_HEAD);
        (call, server)
    });
    flood_with_events(&mut flooding);
    assert_timed_out(&rig.gauge);
    unread.upload.wait_for_reset();
    server.chunk(DONE).chunk("");
    assert_eq!(other.reply().1.rest(), (DONE.into(), true));
}

#[test]
fn an_http2_client_that_never_takes_the_end_of_a_reply_frees_its_place() {
    let rig = Rig::new(&ONE_PLACE);
    let mut client = Framed::client(rig.gauge.connect());
    client.0.send(frames::chat_frames(1));
    let mut server = rig.upstream.accept();
    server.message();
    // A little more than the client's window.
    server.send(reply("200 OK", "text/plain", &"a".repeat(70_000)));
    assert_place_is_freed(&rig.gauge);
}

#[test]
fn a_tunnel_ends_if_its_client_stops_reading_or_outstays_the_upstream() {
    let rig = Rig::new(&ONE_PLACE);
    let (_client, mut server) = tunnel(&rig);
    flood(&mut server, &"a".repeat(4000));
    assert_place_is_freed(&rig.gauge);

    let rig = Rig::new(&ONE_PLACE);
    let (_client, server) = tunnel(&rig);
    drop(server);
    assert_place_is_freed(&rig.gauge);
}

#[test]
fn a_quiet_tunnel_and_clients_that_wait_for_the_engine_are_spared() {
    let rig = Rig::new(&FLAGS);
    let (mut quiet, mut tunnelled) = tunnel(&rig);
    let (mut waiting, mut silent) = rig.stream();
    let (upload, mut uploading) = ("x".repeat(24 << 20), rig.gauge.connect());
    let mut frozen = thread::scope(|scope| {
        scope.spawn(|| uploading.send(post("/a", &upload)));
        let mut frozen = rig.upstream.accept();
        outlast(&rig.gauge);
        outlast(&rig.gauge);
        assert!(frozen.message().1 == upload.as_bytes());
        frozen
    });
    frozen.send(reply("200 OK", "text/plain", "ok"));
    assert_eq!(uploading.message().1, b"ok");
    quiet.send("ping");
    assert_eq!(tunnelled.exactly(4), b"ping");
    silent.chunk(DONE).chunk("");
    assert_eq!(waiting.chunks(), (DONE.into(), Some("\r\n".into())));
}

#[test]
fn a_body_of_known_length_is_no_idle_grpc_stream() {
    let rig = Rig::new(&FLAGS);
    let request = Request::post(format!("http://front{CHAT}")).header("content-type", "application/grpc");
    let mut call = Http2Client::connect(&rig.gauge.listen).open(request.header("content-length", 9));
    assert_eq!(call.reply().0.status, 408);
}

#[test]
fn an_idle_grpc_stream_is_spared() {
    let upstream = Http2Upstream::new();
    let gauge = Gauge::start(&upstream.url, &[&FLAGS[..], &["--upstream-http2"]].concat());
    let request = Request::post("http://front/a.Service/Talk").header("content-type", "application/grpc+proto");
    let mut call = Http2Client::connect(&gauge.listen).open(request);
    let mut served = upstream.accept();
    outlast(&gauge);
    call.upload.send("late").end();
    assert_eq!(served.upload.rest(), (b"late".into(), true));
    served.answer(Response::builder()).send("ok").end();
    assert_eq!(call.reply().1.rest(), (b"ok".into(), true));
}

/// Repeats `step` until the timeout has passed.
fn trickle(gauge: &Gauge, mut step: impl FnMut()) {
    thread::scope(|scope| {
        let mut clock = stall_an_upload(gauge);
        let clock = scope.spawn(move || clock.head());
        while !clock.is_finished() {
            step();
            sleep(Duration::from_millis(50));
        }
    });
    assert_timed_out(gauge);
}

#[test]
fn a_slow_upload_is_spared_and_so_is_an_open_one_while_the_reply_flows() {
    let rig = Rig::new(&LENIENT);
    let mut client = rig.gauge.connect();
    client.send("POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
    let mut server = rig.upstream.accept();
    server.head();
    trickle(&rig.gauge, || _ = client.chunk("a"));
    server.send(SSE_HEAD);
    trickle(&rig.gauge, || _ = server.chunk("b"));
    client.chunk("");
    assert!(server.chunks().1.is_some());
    server.chunk("");
    assert!(client.head().starts_with("HTTP/1.1 200") && client.chunks().1.is_some());
}

#[test]
fn a_slow_reader_is_spared() {
    let rig = Rig::new(&LENIENT);
    let (mut client, mut server) = rig.send(&post("/a", ""));
    let body = "a".repeat(24 << 20);
    thread::scope(|scope| {
        scope.spawn(|| server.send(reply("200 OK", "text/plain", &body)));
        client.head();
        // At this pace, the megabytes that a socket holds by default would last longer than the timeout.
        let mut taken = 0;
        trickle(&rig.gauge, || taken += client.exactly(16 << 10).len());
        trickle(&rig.gauge, || taken += client.exactly(16 << 10).len());
        let left = (body.len() - taken) as u64;
        assert_eq!(std::io::copy(&mut client.0.by_ref().take(left), &mut std::io::sink()).unwrap(), left);
    });
}
