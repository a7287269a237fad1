//! HTTP/2 from clients.

use std::convert::Infallible;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper::{HeaderMap, Request};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustix::process::Signal;
use tokio::net::{TcpListener, TcpStream};

use crate::support::frames::{DATA, Framed, GOAWAY, RST_STREAM, cancel_frame, chat_frames};
use crate::support::*;

fn connect(gauge: &Gauge) -> SendRequest<Full<Bytes>> {
    let (address, (connected, sender)) = (gauge.listen.clone(), std::sync::mpsc::channel());
    in_background(async move {
        let stream = TokioIo::new(TcpStream::connect(address).await.unwrap());
        let (sender, connection) = handshake(TokioExecutor::new(), stream).await.unwrap();
        connected.send(sender).unwrap();
        connection.await
    });
    sender.recv().unwrap()
}

/// A proxy in front of an HTTP/2 server that answers with `answer`.
fn behind_proxy<B>(answer: fn(Request<Incoming>) -> B) -> Gauge
where
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let upstream = Upstream::new();
    let gauge = Gauge::start(&upstream.url(), &["--upstream-http2"]);
    in_background(async move {
        let stream = TokioIo::new(TcpListener::from_std(upstream.0).unwrap().accept().await.unwrap().0);
        let service = hyper::service::service_fn(move |request| async move {
            Ok::<_, Infallible>(hyper::Response::new(answer(request)))
        });
        hyper::server::conn::http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
    });
    gauge
}

/// Returns the reply's body, and the server that has sent its head.
async fn open_stream(rig: &Rig, sender: &mut SendRequest<Full<Bytes>>) -> (Incoming, Peer) {
    let request = Request::post(format!("http://front{CHAT}")).header("cookie", "a=1").header("cookie", "b=2");
    let response = sender.send_request(request.body(r#"{"model":"m"}"#.into()).unwrap());
    let mut server = rig.upstream.accept();
    let (head, _) = server.message();
    let head = head.to_lowercase();
    assert!(head.contains("host: front\r\n") && head.contains("cookie: a=1; b=2\r\n"), "{head}");
    server.send(SSE_HEAD);
    (response.await.unwrap().into_body(), server)
}

#[tokio::test]
async fn streams_on_one_connection_end_each_in_their_own_way() {
    let rig = Rig::new(&[]);
    let mut sender = connect(&rig.gauge);
    let (whole, mut finishing) = open_stream(&rig, &mut sender).await;
    let (mut broken, mut breaking) = open_stream(&rig, &mut sender).await;
    let (unwanted, mut abandoned) = open_stream(&rig, &mut sender).await;

    drop(unwanted);
    assert_eq!(abandoned.rest().0, b"");
    assert_eq!(rig.gauge.record()["outcome"], "cancelled");

    // More than the client's window, so that some is still queued when the break comes.
    let event = content(&"x".repeat(4000));
    let sent = event.repeat(600);
    std::thread::spawn(move || (0..600).for_each(|_| _ = breaking.chunk(&event)));
    let mut received = vec![];
    while let Ok(frame) = broken.frame().await.expect("an error, not an end") {
        received.extend(frame.into_data().unwrap());
    }
    assert!(received == sent.as_bytes(), "{} of {}", received.len(), sent.len());
    assert_eq!(rig.gauge.record()["outcome"], "upstream_error");

    finishing.chunk(DONE).chunk("");
    assert_eq!(whole.collect().await.unwrap().to_bytes(), DONE);
    assert_eq!(rig.gauge.record()["outcome"], "empty");
}

#[tokio::test]
async fn streams_past_the_limit_on_connections_are_refused_until_one_ends() {
    let rig = Rig::new(&["--max-connections", "1"]);
    let mut sender = connect(&rig.gauge);
    let (open, mut server) = open_stream(&rig, &mut sender).await;
    let refused = sender.send_request(Request::post(format!("http://front{CHAT}")).body("{}".into()).unwrap());
    assert_eq!(refused.await.unwrap().status(), 503);
    rig.gauge.expect("passthrough_requests_total", &["503"], 1);
    drop(open);
    server.rest();
    assert_eq!([(); 2].map(|()| rig.gauge.record()["outcome"].clone()), ["http_error", "cancelled"]);
    drop(open_stream(&rig, &mut sender).await);
}

#[tokio::test]
async fn grpc_passes_with_its_trailers() {
    let gauge = behind_proxy(|request| {
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", "0".parse().unwrap());
        trailers.insert("seen", format!("{} {:?}", request.uri(), request.headers()).parse().unwrap());
        request.into_body().with_trailers(async { Some(Ok(trailers)) })
    });

    let request =
        Request::post("http://front/inference.Service/Infer").header("te", "trailers").body("\0\0\0\0\x01a".into());
    let reply = connect(&gauge).send_request(request.unwrap()).await.unwrap().collect().await.unwrap();
    let trailers = reply.trailers().unwrap().clone();
    assert_eq!(trailers["grpc-status"], "0");
    assert_eq!(trailers["seen"], r#"http://front/inference.Service/Infer {"content-length": "6", "te": "trailers"}"#);
    assert_eq!(reply.to_bytes(), "\0\0\0\0\x01a");
}

#[test]
fn replies_that_nobody_reads_do_not_freeze_others_from_the_same_upstream() {
    let gauge = behind_proxy(|_| Full::<Bytes>::from(vec![0; 16 << 20]));
    let mut clients = [(); 6].map(|()| gauge.connect());
    for client in &mut clients {
        client.send("GET /a HTTP/1.1\r\nHost: front\r\n\r\n").head();
    }
    assert_eq!(gauge.connect().send("GET /a HTTP/1.1\r\nHost: front\r\n\r\n").message().1.len(), 16 << 20);
}

/// A hand-played client whose stream 1 has had its first event, and that stream's server.
fn framed_stream(rig: &Rig) -> (Framed, Peer) {
    let mut client = Framed::client(rig.gauge.connect());
    client.0.send(chat_frames(1));
    let mut server = rig.upstream.accept();
    server.message();
    server.send(SSE_HEAD).chunk(content("first"));
    assert_eq!(client.until(DATA).payload, content("first").as_bytes());
    (client, server)
}

/// A hand-played client whose one request is over, and which has stopped reading.
fn idle_client(rig: &Rig) -> Framed {
    let (mut client, mut server) = framed_stream(rig);
    server.chunk(DONE).chunk("");
    client.body(1);
    rig.gauge.record();
    client
}

#[cfg(target_os = "linux")]
#[test]
fn bursts_of_cancellations_spare_the_other_streams_and_each_is_recorded() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = framed_stream(&rig);
    let mut streams = (3..).step_by(2);
    // Together they are more than a flood, but a connection's past is not held against it.
    for _ in 0..4 {
        let pause = rig.gauge.pause();
        for stream in streams.by_ref().take(300) {
            client.0.send([chat_frames(stream), cancel_frame(stream)].concat());
        }
        drop(pause);
        for _ in 0..300 {
            assert_eq!(rig.gauge.record()["outcome"], "cancelled");
        }
    }
    server.chunk(DONE).chunk("");
    assert_eq!(client.body(1), DONE.as_bytes());
    assert_eq!(rig.gauge.record()["outcome"], "completed");
    rig.gauge.expect("requests_total", &["cancelled"], 1200);
}

#[cfg(target_os = "linux")]
#[test]
fn a_flood_of_cancellations_ends_its_own_connection_and_no_other() {
    use crate::support::frames::{HEADERS, frame};

    let rig = Rig::new(&[]);
    let (mut other, mut server) = framed_stream(&rig);
    let mut flooder = Framed::client(rig.gauge.connect());
    // `GET http:///` from HPACK's static table is so short that the whole flood fits in the proxy's socket.
    let flood = (1..)
        .step_by(2)
        .take(1500)
        .map(|stream| [frame(HEADERS, 5, stream, b"\x82\x86\x84"), cancel_frame(stream)].concat());
    let pause = rig.gauge.pause();
    flooder.0.send(flood.flatten().collect::<Vec<u8>>());
    drop(pause);
    assert_eq!(flooder.until(GOAWAY).payload[4..8], u32::from(h2::Reason::ENHANCE_YOUR_CALM).to_be_bytes());
    while flooder.read().is_some() {}

    server.chunk(DONE).chunk("");
    assert_eq!(other.body(1), DONE.as_bytes());
}

#[test]
fn a_deadline_reaches_a_client_that_grants_no_window() {
    let rig = Rig::new(&["--request-timeout", "2s"]);
    let (mut client, mut server) = framed_stream(&rig);
    // More than the first window, and less than the sockets hold.
    server.chunk(format!(":{}\n", "x".repeat(100_000)));
    assert_eq!(rig.gauge.record()["cause"], "request_timeout");
    assert_eq!(server.rest().0, b"");
    assert_eq!(client.until(RST_STREAM).stream, 1);
    rig.gauge.expect("requests_in_flight", &[], 0);
}

#[test]
fn the_drains_deadline_reaches_a_client_that_grants_no_window() {
    let mut rig = Rig::new(&["--drain-delay", "0s", "--drain-timeout", "100ms"]);
    let (_client, mut server) = framed_stream(&rig);
    server.fill(&format!(":{}\n", "x".repeat(60_000)));
    rig.gauge.signal(Signal::TERM);
    assert_eq!(rig.gauge.record()["cause"], "drain_timeout");
    assert_eq!(rig.gauge.exit_code(), Some(0));
}

#[test]
fn an_idle_connection_is_told_to_go_away_and_closed_but_one_with_a_silent_stream_is_not() {
    let rig = Rig::new(&["--idle-timeout", "1s"]);
    let (mut waiting, mut server) = framed_stream(&rig);
    let unused = Framed::client(rig.gauge.connect());
    for mut client in [unused, idle_client(&rig)] {
        client.until(GOAWAY);
        // It answers nothing more, as a client that does not read its pooled connections.
        client.0.rest();
    }
    server.chunk(DONE).chunk("");
    assert_eq!(waiting.body(1), DONE.as_bytes());
}

#[test]
fn an_idle_connection_does_not_hold_the_drain_and_an_open_stream_does() {
    let mut rig = Rig::new(&["--drain-delay", "0s", "--drain-timeout", "1h"]);
    let (mut reading, mut server) = framed_stream(&rig);
    let _idle = idle_client(&rig);
    rig.gauge.signal(Signal::TERM);
    reading.until(GOAWAY);
    server.chunk(DONE).chunk("");
    assert_eq!(reading.body(1), DONE.as_bytes());
    assert_eq!(rig.gauge.exit_code(), Some(0));
}

#[cfg(target_os = "linux")]
#[test]
fn a_head_that_comes_together_with_the_break_reaches_the_client_first() {
    let rig = Rig::new(&[]);
    let mut call = Http2Client::connect(&rig.gauge.listen).chat();
    let mut server = rig.upstream.accept();
    server.message();
    let pause = rig.gauge.pause();
    server.send(SSE_HEAD.replace("200 OK", "429 Too Many Requests"));
    drop(server);
    drop(pause);
    let (head, mut body) = call.reply();
    assert_eq!((head.status.as_u16(), body.rest()), (429, (vec![], false)));
}

/// A gateway's connection lives long, and under overload many a body is on its way when its stream is refused.
#[test]
fn bodies_that_cross_our_refusals_do_not_end_the_connection() {
    let rig = Rig::new(&["--max-connections", "1"]);
    let (mut client, mut server) = framed_stream(&rig);
    // The refusals have bodies, which would use up the connection's first window.
    client.0.send(frames::frame(frames::WINDOW_UPDATE, 0, 0, &(1_u32 << 30).to_be_bytes()));
    let fields = [(":method", "POST"), (":scheme", "http"), (":authority", "front"), (":path", CHAT)];
    let streams: Vec<u32> = (3..).step_by(2).take(1500).collect();
    for burst in streams.chunks(300) {
        for &stream in burst {
            client.0.send(frames::headers_frame(stream, &fields));
        }
        while client.until(RST_STREAM).stream < burst[0] {}
        for _ in burst {
            assert_eq!(rig.gauge.record()["cause"], "overloaded");
        }
        client.0.send(burst.iter().flat_map(|&stream| frames::frame(DATA, 0, stream, b"{")).collect::<Vec<u8>>());
        client.ping();
    }
    server.chunk(DONE).chunk("");
    assert_eq!(client.body(1), DONE.as_bytes());
}

/// nginx opens a connection for each request, and closes it when its user leaves.
#[cfg(target_os = "linux")]
#[test]
fn a_request_whose_connection_closed_before_we_read_it_is_still_in_the_books() {
    let rig = Rig::new(&[]);
    let pause = rig.gauge.pause();
    rig.gauge.connect().send(frames::preface()).send(chat_frames(1));
    drop(pause);
    assert_eq!(rig.gauge.record()["outcome"], "cancelled");
}
