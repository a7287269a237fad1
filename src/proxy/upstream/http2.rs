//! Requests as streams on HTTP/2 connections. Each connection has a task of its own, which owns its socket.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use hyper::http::uri::Authority;
use hyper::{Method, Request, Uri, Version};
use tokio::task::spawn_local;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::dialer::Dialer;
use super::error::UpstreamError;
use crate::http::{BodyLength, Fields, MAX_HEAD, Part, RequestHead, ResponseHead};
use crate::proxy::http2::{CONNECTION_WINDOW, Http2Body, QuietWrites, STREAM_WINDOW};
use crate::proxy::socket::{Receipt, Socket};
use crate::support::client::{CONNECT_TIMEOUT, POOL_IDLE_TIMEOUT};
use crate::support::url::BaseUrl;

/// A connection that has sent nothing for this long after a request may be dead, so it gets no more until it does.
/// If it is only slow, that costs one more connection. Pings could tell, but gRPC servers punish those by
/// closing the connection, with all of its streams.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(1);
/// The most of one upload that h2 holds while the socket takes no more.
const MAX_UNSENT: usize = 16 << 10;

struct Http2Connection {
    requests: SendRequest<Bytes>,
    socket: Rc<Socket>,
    open_streams: Cell<usize>,
    idle_since: Cell<Instant>,
    /// When the first request since the latest read was sent, and the socket's count of reads at that time.
    asked: Cell<Option<(Instant, u64)>>,
}

impl Http2Connection {
    /// Waits for the server's settings, since a stream beyond its limit would queue unseen, and read as TTFT.
    async fn dial(dialer: &Dialer) -> Result<Self, UpstreamError> {
        let (stream, socket) = dialer.dial(true).await?;
        let mut builder = h2::client::Builder::new();
        builder
            .initial_max_send_streams(0)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_send_buffer_size(MAX_UNSENT)
            .max_header_list_size(MAX_HEAD as u32)
            .enable_push(false);
        let (requests, mut connection) = builder.handshake(QuietWrites(stream)).await?;
        let has_settings = poll_fn(|cx| match Pin::new(&mut connection).poll(cx)? {
            Poll::Ready(()) => Poll::Ready(Err(UpstreamError::ClosedUnused)),
            Poll::Pending if connection.max_concurrent_send_streams() > 0 => Poll::Ready(Ok(())),
            Poll::Pending => Poll::Pending,
        });
        has_settings.await?;
        // It ends once `requests` and every stream have been dropped.
        spawn_local(connection);
        Ok(Self { requests, socket, open_streams: 0.into(), idle_since: Instant::now().into(), asked: None.into() })
    }

    /// Whether it is worth keeping: it has not failed, been sent a GOAWAY, or been idle for too long.
    fn is_alive(&self) -> bool {
        let has_failed =
            matches!(self.requests.clone().poll_ready(&mut Context::from_waker(Waker::noop())), Poll::Ready(Err(_)));
        !has_failed && (self.open_streams.get() > 0 || self.idle_since.get().elapsed() < POOL_IDLE_TIMEOUT)
    }

    fn takes_a_request(&self) -> bool {
        let is_suspect = self.unanswered_since().is_some_and(|since| since.elapsed() >= SUSPICIOUS_SILENCE);
        !is_suspect && self.open_streams.get() < self.requests.current_max_send_streams()
    }

    fn unanswered_since(&self) -> Option<Instant> {
        let (since, reads) = self.asked.get()?;
        (reads == self.socket.reads()).then_some(since)
    }
}

/// Counts one stream as open on its connection.
struct StreamSlot(Rc<Http2Connection>);

impl StreamSlot {
    fn take(connection: &Rc<Http2Connection>) -> Self {
        connection.open_streams.set(connection.open_streams.get() + 1);
        let since = connection.unanswered_since().unwrap_or_else(Instant::now);
        connection.asked.set(Some((since, connection.socket.reads())));
        Self(connection.clone())
    }
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        self.0.open_streams.set(self.0.open_streams.get() - 1);
        self.0.idle_since.set(Instant::now());
    }
}

/// A connection that is being made. Requests that arrive together wait for it, instead of each opening its own.
struct PendingDial {
    /// How many more requests it will probably have room for.
    room: usize,
    ended: CancellationToken,
}

#[derive(Default)]
pub(super) struct Http2Pool {
    connections: RefCell<Vec<Rc<Http2Connection>>>,
    newest_dial: RefCell<Option<PendingDial>>,
    /// That of the newest connection.
    stream_limit: Cell<Option<usize>>,
}

impl Http2Pool {
    pub async fn open(&self, dialer: &Dialer, head: &RequestHead) -> Result<(Http2Sender, Http2Reader), UpstreamError> {
        let request = request(head, &dialer.settings.upstream.url)?;
        let slot = match self.free_slot() {
            Some(slot) => slot,
            None => Box::pin(timeout(CONNECT_TIMEOUT, self.new_slot(dialer)))
                .await
                .map_err(|_| UpstreamError::ConnectTimeout)??,
        };
        let has_body = head.length != BodyLength::NoBody;
        let (response, stream) = slot.0.requests.clone().ready().await?.send_request(request, !has_body)?;
        let is_head_request = head.method == Method::HEAD;
        let reader = Http2Reader { response, body: None, trailers: Fields::default(), is_head_request, slot };
        Ok((Http2Sender { stream, has_body }, reader))
    }

    /// The streams of a connection that leaves the pool run on to their ends.
    pub fn close_idle(&self) {
        self.connections.borrow_mut().retain(|connection| connection.is_alive());
    }

    fn free_slot(&self) -> Option<StreamSlot> {
        self.close_idle();
        self.connections.borrow().iter().find(|connection| connection.takes_a_request()).map(StreamSlot::take)
    }

    async fn new_slot(&self, dialer: &Dialer) -> Result<StreamSlot, UpstreamError> {
        if !dialer.settings.reuses_connections {
            return Ok(StreamSlot::take(&Rc::new(Http2Connection::dial(dialer).await?)));
        }
        // The first dial shows the stream limit, and the second is then shared by no more requests than fit.
        for _ in 0..2 {
            let Some(ended) = self.join_dial() else { break };
            let has_ended = timeout(SUSPICIOUS_SILENCE, ended.cancelled()).await.is_ok();
            match self.free_slot() {
                Some(slot) => return Ok(slot),
                None if has_ended => {}
                None => break,
            }
        }

        let ended = CancellationToken::new();
        let _end_on_return = ended.clone().drop_guard();
        let room = self.stream_limit.get().unwrap_or(usize::MAX).saturating_sub(1);
        self.newest_dial.replace(Some(PendingDial { room, ended }));
        let connection = Rc::new(Http2Connection::dial(dialer).await?);
        self.stream_limit.set(Some(connection.requests.current_max_send_streams()));
        self.connections.borrow_mut().push(connection.clone());
        Ok(StreamSlot::take(&connection))
    }

    fn join_dial(&self) -> Option<CancellationToken> {
        let mut newest = self.newest_dial.borrow_mut();
        let dial = newest.as_mut().filter(|dial| dial.room > 0 && !dial.ended.is_cancelled())?;
        dial.room -= 1;
        Some(dial.ended.clone())
    }
}

fn request(head: &RequestHead, upstream: &BaseUrl) -> Result<Request<()>, UpstreamError> {
    // HTTP/2 carries the host in the URL. It has no bearing on which connection is used.
    let host = head.fields.text("host").and_then(|host| Authority::try_from(host).ok());
    let uri = Uri::builder()
        .scheme(upstream.scheme.clone())
        .authority(host.unwrap_or_else(|| upstream.authority.clone()))
        .path_and_query(head.target(&upstream.prefix))
        .build()?;
    let mut fields = head.fields.clone();
    fields.remove("host");
    fields.remove("transfer-encoding");
    match head.length {
        BodyLength::Exact(length) => fields.set("content-length", length.to_string()),
        BodyLength::Unknown => fields.remove("content-length"),
        BodyLength::NoBody => {}
    }
    let mut request = Request::builder().method(head.method.clone()).uri(uri).version(Version::HTTP_2).body(())?;
    *request.headers_mut() = fields.to_map();
    Ok(request)
}

pub(in crate::proxy) struct Http2Sender {
    stream: SendStream<Bytes>,
    has_body: bool,
}

impl Http2Sender {
    pub async fn send(&mut self, part: Part) -> Result<(), UpstreamError> {
        match part {
            _ if !self.has_body => Ok(()),
            Part::Data(data) => self.send_data(data).await,
            Part::End(trailers) if trailers.is_empty() => Ok(self.stream.send_data(Bytes::new(), true)?),
            Part::End(trailers) => Ok(self.stream.send_trailers(trailers.to_map())?),
        }
    }

    /// Hands h2 no more than the upstream's window allows, so that a slow upstream holds the client back.
    async fn send_data(&mut self, mut data: Bytes) -> Result<(), UpstreamError> {
        while !data.is_empty() {
            self.stream.reserve_capacity(data.len());
            while self.stream.capacity() == 0 {
                poll_fn(|cx| self.stream.poll_capacity(cx)).await.ok_or(UpstreamError::Closed)??;
            }
            let length = self.stream.capacity().min(data.len());
            self.stream.send_data(data.split_to(length), false)?;
        }
        Ok(())
    }
}

pub(in crate::proxy) struct Http2Reader {
    response: ResponseFuture,
    /// `None` before the head.
    body: Option<Box<Http2Body>>,
    pub trailers: Fields,
    is_head_request: bool,
    slot: StreamSlot,
}

impl Http2Reader {
    pub async fn head(&mut self) -> Result<ResponseHead, UpstreamError> {
        let (head, body) = (&mut self.response).await?.into_parts();
        let fields = Fields::from_map(&head.headers);
        let body = Box::new(Http2Body::new(body));
        let length = match body.length(&fields) {
            _ if self.is_head_request || matches!(head.status.as_u16(), 204 | 304) => BodyLength::NoBody,
            // An HTTP/1 client must be told that this one is empty.
            BodyLength::NoBody => BodyLength::Exact(0),
            length => length,
        };
        self.body = Some(body);
        Ok(ResponseHead { status: head.status, reason: None, fields, length })
    }

    pub async fn read(&mut self) -> Result<Option<Vec<u8>>, UpstreamError> {
        let body = self.body.as_mut().ok_or(UpstreamError::Closed)?;
        body.make_room();
        match body.next().await? {
            Part::Data(data) => Ok(Some(data.into())),
            Part::End(trailers) => {
                self.trailers = trailers;
                Ok(None)
            }
        }
    }

    pub async fn hold(&mut self) -> Infallible {
        match &mut self.body {
            Some(body) => body.hold().await,
            None => pending().await,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.body.as_ref().is_some_and(|body| body.has_ended())
    }

    pub fn receipt(&self) -> Receipt {
        self.slot.0.socket.receipt()
    }
}
