//! One request on an HTTP/2 connection.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use hyper::{Method, Request, Response, StatusCode, Version};
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use crate::proxy::context::ThreadContext;
use crate::proxy::downstream::{ClientGone, ClientRequest, RequestBody, ResponseWriter};
use crate::proxy::http::{BodyLength, Fields, Part, RequestHead, ResponseHead};
use crate::proxy::http2_body::Http2Body;
use crate::proxy::peer_wait::PeerWait;
use crate::proxy::receipt::Receipt;
use crate::proxy::socket::Socket;
use crate::proxy::supervisor::{Served, supervise};
use crate::proxy::upstream::Http1Pool;

/// With more than this waiting for the client's window or its socket, the client counts as blocked.
const MAX_QUEUED: usize = 32 << 10;
/// What h2 needs to queue a frame, besides its data.
const FRAME_OVERHEAD: usize = 320;

/// What the streams of one connection share.
pub(super) struct ConnectionState {
    /// The connection's own task reads and writes it. Streams only ask when bytes came.
    pub socket: Socket,
    pub streams: TaskTracker,
    pool: Http1Pool,
    /// Whether a stream has met `--client-timeout` since the client last began one.
    pub has_stalled: Cell<bool>,
}

impl ConnectionState {
    pub fn new(socket: Socket) -> Rc<Self> {
        // A tracker that is closed still takes tasks. Its `wait` then returns whenever it has none.
        let streams = TaskTracker::new();
        streams.close();
        Rc::new(Self { socket, streams, pool: Http1Pool::default(), has_stalled: Cell::new(false) })
    }
}

pub(super) fn serve_stream(
    context: Rc<ThreadContext>,
    connection: Rc<ConnectionState>,
    request: Request<RecvStream>,
    mut respond: SendResponse<QueuedData>,
    is_admitted: bool,
) -> impl Future<Output = ()> {
    // These are taken now, as the stream's task may have to wait its turn.
    let arrival = connection.socket.receipt().arrival;
    let open = context.drain.request();
    let permit = if is_admitted { context.http2_streams.try_acquire() } else { None };
    async move {
        let (head, body) = request.into_parts();
        let fields = Fields::from_map(&head.headers);
        let body = Http2Body::new(body);
        let length = body.length(&fields);
        let is_head_request = head.method == Method::HEAD;
        let head = RequestHead { method: head.method, uri: head.uri, version: Version::HTTP_2, fields, length };
        // Beside other streams, the read's stamp may be of one of theirs.
        let is_alone = connection.streams.len() == 1;
        let received_at = arrival.map(|arrival| if is_alone { arrival.newest } else { arrival.oldest });
        let body = Http2Upload { body, socket: &connection.socket };
        let request = ClientRequest { head, body, received_at, is_admitted: permit.is_some(), pool: &connection.pool };

        if request.is_admitted && request.head.fields.has_token("expect", "100-continue") {
            let mut interim = Response::new(());
            *interim.status_mut() = StatusCode::CONTINUE;
            // If the client has gone, reading its body will say so.
            let _ = respond.send_informational(interim);
        }

        let stream = RefCell::new(SendHalf::BeforeHead(respond));
        let departure = poll_fn(|cx| stream.borrow_mut().poll_reset(cx));
        let mut writer = Http2Writer {
            stream: &stream,
            is_head_request,
            has_queued_a_part: false,
            has_ended: false,
            backlog: Rc::default(),
        };
        if matches!(supervise(&context, request, &mut writer, departure, &open).await, Served::ClientStalled) {
            connection.has_stalled.set(true);
        }
        drop(permit);
    }
}

struct Http2Upload<'s> {
    body: Http2Body,
    socket: &'s Socket,
}

impl RequestBody for Http2Upload<'_> {
    async fn next(&mut self) -> Result<Part, ClientGone> {
        self.body.next().await.map_err(|_| ClientGone)
    }

    fn receipt(&self) -> Receipt {
        self.socket.receipt()
    }

    fn make_room(&mut self) {
        self.body.make_room();
    }

    async fn hold(&mut self) -> Infallible {
        self.body.hold().await
    }
}

enum SendHalf {
    BeforeHead(SendResponse<QueuedData>),
    AfterHead(SendStream<QueuedData>),
}

impl SendHalf {
    /// Ready once the client has cancelled the stream, or the connection has failed.
    fn poll_reset(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match self {
            Self::BeforeHead(respond) => respond.poll_reset(cx).map(drop),
            Self::AfterHead(stream) => stream.poll_reset(cx).map(drop),
        }
    }
}

struct Http2Writer<'a> {
    stream: &'a RefCell<SendHalf>,
    is_head_request: bool,
    has_queued_a_part: bool,
    has_ended: bool,
    backlog: Rc<Backlog>,
}

impl ResponseWriter for Http2Writer<'_> {
    fn takes_transfer_codings(&self) -> bool {
        false
    }

    fn head(&mut self, mut head: ResponseHead, _closing: bool) -> Result<(), ClientGone> {
        match head.length {
            BodyLength::Unknown => head.fields.remove("content-length"),
            BodyLength::Exact(length @ 1..) => head.fields.set("content-length", length.to_string()),
            BodyLength::Exact(0) | BodyLength::NoBody => {}
        }
        head.fields.remove("transfer-encoding");
        let mut response = Response::new(());
        *response.status_mut() = head.status;
        *response.headers_mut() = head.fields.to_map();
        // gRPC reports a failure with a head that ends the stream, and takes no empty body in its place.
        self.has_ended = self.is_head_request || matches!(head.length, BodyLength::NoBody | BodyLength::Exact(0));

        let stream = &mut *self.stream.borrow_mut();
        let SendHalf::BeforeHead(respond) = stream else { return Err(ClientGone) };
        *stream = SendHalf::AfterHead(respond.send_response(response, self.has_ended).map_err(|_| ClientGone)?);
        Ok(())
    }

    fn part(&mut self, part: Part) -> Result<(), ClientGone> {
        let SendHalf::AfterHead(stream) = &mut *self.stream.borrow_mut() else { return Err(ClientGone) };
        self.has_queued_a_part = true;
        let sent = match part {
            _ if self.has_ended => Ok(()),
            Part::Data(data) => stream.send_data(QueuedData::new(data, &self.backlog), false),
            Part::End(trailers) if trailers.is_empty() => {
                stream.send_data(QueuedData::new(Bytes::new(), &self.backlog), true)
            }
            Part::End(trailers) => stream.send_trailers(trailers.to_map()),
        };
        sent.map_err(|_| ClientGone)
    }

    fn try_flush(&mut self) -> Result<bool, ClientGone> {
        Ok(self.backlog.bytes.get() <= MAX_QUEUED)
    }

    async fn wait_for_room(&mut self, wait: &PeerWait) -> Result<(), ClientGone> {
        self.backlog.fallen_to(MAX_QUEUED, wait).await;
        Ok(())
    }

    async fn flush(&mut self, wait: &PeerWait) -> Result<(), ClientGone> {
        // h2 doesn't say when it has sent a head. Data that is queued behind it shows that.
        if !self.has_ended && !self.has_queued_a_part {
            self.part(Part::Data(Bytes::new()))?;
        }
        self.backlog.fallen_to(0, wait).await;
        Ok(())
    }

    fn break_off(&mut self) {
        match &mut *self.stream.borrow_mut() {
            SendHalf::BeforeHead(respond) => respond.send_reset(Reason::INTERNAL_ERROR),
            SendHalf::AfterHead(stream) => stream.send_reset(Reason::INTERNAL_ERROR),
        }
    }
}

/// How much of a stream's data h2 still holds. It takes any amount, and discards what is left at a reset.
#[derive(Default)]
struct Backlog {
    bytes: Cell<usize>,
    /// Notified whenever the client has taken any of it.
    taken: Notify,
}

impl Backlog {
    async fn fallen_to(&self, bytes: usize, wait: &PeerWait) {
        while self.bytes.get() > bytes {
            wait.during(self.taken.notified()).await;
        }
    }
}

/// Data that counts towards its stream's backlog until h2 drops it.
pub(super) struct QueuedData {
    data: Bytes,
    size: usize,
    backlog: Rc<Backlog>,
}

impl QueuedData {
    fn new(data: Bytes, backlog: &Rc<Backlog>) -> Self {
        let size = data.len() + FRAME_OVERHEAD;
        backlog.bytes.set(backlog.bytes.get() + size);
        Self { data, size, backlog: backlog.clone() }
    }
}

impl Drop for QueuedData {
    fn drop(&mut self) {
        self.backlog.bytes.set(self.backlog.bytes.get() - self.size);
        self.backlog.taken.notify_waiters();
    }
}

impl Buf for QueuedData {
    fn remaining(&self) -> usize {
        self.data.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.data.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.data.advance(count);
        if self.data.has_remaining() {
            self.backlog.taken.notify_waiters();
        }
    }
}
