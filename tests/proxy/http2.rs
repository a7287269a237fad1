use std::convert::Infallible;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper::{HeaderMap, Request};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

/// On a thread of its own, so that it goes on while the test blocks.
fn in_background(work: impl Future<Output: Send> + Send + 'static) {
    std::thread::spawn(|| {
        drop(tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work))
    });
}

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
    rig.gauge.record();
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
