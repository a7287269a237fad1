//! A client and a server that speak HTTP/2 properly, and block.

use std::future::poll_fn;
use std::sync::mpsc::{self, Receiver, Sender};

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use hyper::http::{request, response};
use hyper::{HeaderMap, Request, Response};
use tokio::net::{TcpListener, TcpStream};

use super::{CHAT, PATIENCE, Upstream, in_background, wait_for};

/// So large that a stream which nobody reads takes no room from the others.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// The body that one end of a stream receives.
pub struct Inbound(RecvStream);

impl Inbound {
    /// `None` at the end.
    #[track_caller]
    pub fn piece(&mut self) -> Option<Result<Bytes, h2::Error>> {
        let piece = wait_for("a piece of a body", self.0.data());
        if let Some(Ok(bytes)) = &piece {
            let _ = self.0.flow_control().release_capacity(bytes.len());
        }
        piece
    }

    #[track_caller]
    pub fn exactly(&mut self, length: usize) -> Vec<u8> {
        let mut body = vec![];
        while body.len() < length {
            body.extend(self.piece().expect("more of the body").unwrap());
        }
        assert_eq!(body.len(), length);
        body
    }

    /// The rest of the body, and whether it ended without a reset.
    #[track_caller]
    pub fn rest(&mut self) -> (Vec<u8>, bool) {
        let mut body = vec![];
        loop {
            match self.piece() {
                Some(Ok(piece)) => body.extend(piece),
                Some(Err(_)) => return (body, false),
                None => return (body, true),
            }
        }
    }
}

/// The body that one end of a stream sends. What the peer has no window for is queued.
pub struct Outbound(SendStream<Bytes>);

impl Outbound {
    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.send_data(Bytes::copy_from_slice(bytes.as_ref()), false).unwrap();
        self
    }

    #[track_caller]
    pub fn end(&mut self) {
        self.0.send_data(Bytes::new(), true).unwrap();
    }

    /// The peer may have stopped the upload.
    pub fn try_send_all(&mut self, body: &[u8], trailers: HeaderMap) {
        let _ = self.0.send_data(Bytes::copy_from_slice(body), trailers.is_empty());
        if !trailers.is_empty() {
            let _ = self.0.send_trailers(trailers);
        }
    }

    /// Drops whatever is still queued.
    pub fn reset(&mut self, reason: Reason) {
        self.0.send_reset(reason);
    }

    #[track_caller]
    pub fn wait_for_reset(&mut self) -> Reason {
        wait_for("a reset", poll_fn(|context| self.0.poll_reset(context))).unwrap()
    }
}

#[derive(Clone)]
pub struct Http2Client(SendRequest<Bytes>);

/// A request whose head has been sent.
pub struct Call {
    pub upload: Outbound,
    response: ResponseFuture,
}

impl Http2Client {
    pub fn connect(address: &str) -> Self {
        wait_for("a handshake", async {
            let socket = TcpStream::connect(address).await.unwrap();
            socket.set_nodelay(true).unwrap();
            let mut builder = h2::client::Builder::new();
            builder.initial_connection_window_size(CONNECTION_WINDOW);
            let (sender, connection) = builder.handshake(socket).await.unwrap();
            in_background(connection);
            Self(sender)
        })
    }

    #[track_caller]
    pub fn open(&self, request: request::Builder) -> Call {
        let mut sender = wait_for("room for a stream", self.0.clone().ready()).unwrap();
        let (response, upload) = sender.send_request(request.body(()).unwrap(), false).unwrap();
        Call { upload: Outbound(upload), response }
    }

    /// Sends a whole request for a chat stream.
    #[track_caller]
    pub fn chat(&self) -> Call {
        let body = Bytes::from_static(br#"{"model":"m","stream":true}"#);
        let mut call = self.open(Request::post(format!("http://front{CHAT}")).header("content-length", body.len()));
        // A refusal may already have ended the stream.
        let _ = call.upload.0.send_data(body, true);
        call
    }
}

impl Call {
    #[track_caller]
    pub fn reply(&mut self) -> (response::Parts, Inbound) {
        let (head, body) = wait_for("a reply's head", &mut self.response).unwrap().into_parts();
        (head, Inbound(body))
    }
}

pub struct Http2Upstream {
    pub url: String,
    pub requests: Receiver<Served>,
}

/// A request whose head has arrived.
pub struct Served {
    /// Connections are numbered from 0.
    pub connection: usize,
    pub head: request::Parts,
    pub upload: Inbound,
    response: SendResponse<Bytes>,
}

impl Http2Upstream {
    pub fn new() -> Self {
        Self::with_stream_limit(1000)
    }

    pub fn with_stream_limit(limit: u32) -> Self {
        let upstream = Upstream::new();
        let url = upstream.url();
        let (sender, requests) = mpsc::channel();
        in_background(async move {
            let listener = TcpListener::from_std(upstream.0).unwrap();
            for connection in 0.. {
                let (socket, _) = listener.accept().await.unwrap();
                in_background(accept_streams(socket, connection, limit, sender.clone()));
            }
        });
        Self { url, requests }
    }

    #[track_caller]
    pub fn accept(&self) -> Served {
        self.requests.recv_timeout(PATIENCE).expect("a request at the upstream")
    }
}

async fn accept_streams(socket: TcpStream, connection: usize, limit: u32, sender: Sender<Served>) {
    socket.set_nodelay(true).unwrap();
    let mut builder = h2::server::Builder::new();
    builder.max_concurrent_streams(limit).initial_connection_window_size(CONNECTION_WINDOW);
    let Ok(mut streams) = builder.handshake(socket).await else { return };
    while let Some(Ok((request, response))) = streams.accept().await {
        let (head, body) = request.into_parts();
        let _ = sender.send(Served { connection, head, upload: Inbound(body), response });
    }
}

impl Served {
    #[track_caller]
    pub fn answer(&mut self, head: response::Builder) -> Outbound {
        Outbound(self.response.send_response(head.body(()).unwrap(), false).unwrap())
    }

    /// Reads the request, and sends the head of a stream of events.
    #[track_caller]
    pub fn stream(&mut self) -> Outbound {
        assert!(self.upload.rest().1, "the request broke off");
        self.answer(Response::builder().header("content-type", "text/event-stream"))
    }

    pub fn reset(&mut self, reason: Reason) {
        self.response.send_reset(reason);
    }
}
