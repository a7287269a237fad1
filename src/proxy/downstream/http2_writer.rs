//! Writes one response to an HTTP/2 client.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use h2::server::SendResponse;
use h2::{Reason, SendStream};
use hyper::{Response, StatusCode};
use tokio::sync::Notify;

use crate::http::{BodyLength, Fields, ResponseHead};
use crate::proxy::client::{ClientGone, ResponseWriter};
use crate::proxy::wait::PeerWait;

/// With more than this waiting for the client's window or its socket, the client counts as blocked.
const MAX_QUEUED: usize = 8 << 10;
/// What h2 needs to queue a frame, besides its data.
const FRAME_OVERHEAD: usize = 320;

pub(super) enum SendHalf {
    BeforeHead(SendResponse<QueuedData>),
    AfterHead(SendStream<QueuedData>),
}

impl SendHalf {
    /// Ready once the client has cancelled the stream, or the connection has failed.
    pub fn poll_reset(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match self {
            Self::BeforeHead(respond) => respond.poll_reset(cx).map(drop),
            Self::AfterHead(stream) => stream.poll_reset(cx).map(drop),
        }
    }
}

pub(super) struct Http2Writer {
    /// Shared with whoever watches for the client's reset.
    pub stream: Rc<RefCell<SendHalf>>,
    is_head_request: bool,
    has_queued_data: bool,
    has_ended: bool,
    unsent: Rc<Unsent>,
}

impl Http2Writer {
    pub fn new(respond: SendResponse<QueuedData>, is_head_request: bool) -> Self {
        let stream = Rc::new(RefCell::new(SendHalf::BeforeHead(respond)));
        Self { stream, is_head_request, has_queued_data: false, has_ended: false, unsent: Rc::default() }
    }

    /// Nothing is sent if the head has ended the stream.
    fn send(
        &mut self,
        frame: impl FnOnce(&mut SendStream<QueuedData>) -> Result<(), h2::Error>,
    ) -> Result<(), ClientGone> {
        let SendHalf::AfterHead(stream) = &mut *self.stream.borrow_mut() else { return Err(ClientGone) };
        self.has_queued_data = true;
        if self.has_ended { Ok(()) } else { frame(stream).map_err(|_| ClientGone) }
    }
}

impl ResponseWriter for Http2Writer {
    fn takes_transfer_codings(&self) -> bool {
        false
    }

    fn send_continue(&mut self) {
        let mut interim = Response::new(());
        *interim.status_mut() = StatusCode::CONTINUE;
        if let SendHalf::BeforeHead(respond) = &mut *self.stream.borrow_mut() {
            let _ = respond.send_informational(interim);
        }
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

    fn data(&mut self, data: Vec<u8>, _end_is_ready: bool) -> Result<(), ClientGone> {
        let data = QueuedData::new(data.into(), &self.unsent);
        self.send(|stream| stream.send_data(data, false))
    }

    fn end(&mut self, trailers: &Fields) -> Result<(), ClientGone> {
        if trailers.is_empty() {
            let nothing = QueuedData::new(Bytes::new(), &self.unsent);
            self.send(|stream| stream.send_data(nothing, true))
        } else {
            self.send(|stream| stream.send_trailers(trailers.to_map()))
        }
    }

    fn try_flush(&mut self) -> Result<bool, ClientGone> {
        Ok(self.unsent.bytes.get() <= MAX_QUEUED)
    }

    async fn wait_for_room(&mut self, wait: &PeerWait) -> Result<(), ClientGone> {
        self.unsent.fallen_to(MAX_QUEUED, wait).await;
        Ok(())
    }

    async fn flush(&mut self, wait: &PeerWait) -> Result<(), ClientGone> {
        // h2 doesn't say when it has sent a head. Data that is queued behind it shows that.
        if !self.has_ended && !self.has_queued_data {
            self.data(Vec::new(), false)?;
        }
        self.unsent.fallen_to(0, wait).await;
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
struct Unsent {
    bytes: Cell<usize>,
    /// Notified whenever the client has taken any of it.
    taken: Notify,
}

impl Unsent {
    async fn fallen_to(&self, bytes: usize, wait: &PeerWait) {
        while self.bytes.get() > bytes {
            wait.during(self.taken.notified()).await;
        }
    }
}

/// Data that counts towards its stream's unsent bytes until h2 drops it.
pub(super) struct QueuedData {
    data: Bytes,
    size: usize,
    unsent: Rc<Unsent>,
}

impl QueuedData {
    fn new(data: Bytes, unsent: &Rc<Unsent>) -> Self {
        let size = data.len() + FRAME_OVERHEAD;
        unsent.bytes.set(unsent.bytes.get() + size);
        Self { data, size, unsent: unsent.clone() }
    }
}

impl Drop for QueuedData {
    fn drop(&mut self) {
        self.unsent.bytes.set(self.unsent.bytes.get() - self.size);
        self.unsent.taken.notify_waiters();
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
            self.unsent.taken.notify_waiters();
        }
    }
}
