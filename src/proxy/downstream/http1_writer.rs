//! Writes one response to an HTTP/1 client.
//!
//! Leaving this to hyper keeps its buffers for as long as a stream lasts, which was measured as 22 KiB against 9.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::time::Instant;

use bytes::{Buf, BufMut};
use hyper::Version;
use tokio::io::AsyncWrite;

use crate::http::{self, BodyLength, ChunkSizeLine, Fields, ResponseHead};
use crate::proxy::client::{ClientGone, ResponseWriter};
use crate::proxy::socket::{Socket, SocketIo};
use crate::proxy::wait::PeerWait;

/// To wait for the end, data must be copied. For a larger chunk that costs more than a write of its own. The last data
/// of a body with a length always waits, since to the client it is the end, and the record must be published first.
const LARGE_CHUNK: usize = 8 << 10;

pub(super) struct Http1Writer {
    socket: Rc<Socket>,
    version: Version,
    is_head_request: bool,
    keeps_alive: bool,
    framing: ResponseFraming,
    /// What has not been sent yet. It is freed once it has, so that a stream has no buffer while it waits.
    queued: Vec<u8>,
    has_ended: bool,
    /// When the latest write of a flush began.
    flushed_at: Option<Instant>,
    is_broken_off: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ResponseFraming {
    NoBody,
    Length,
    Chunked,
    /// HTTP/1.0 has no chunks.
    UntilClose,
}

/// What becomes of the connection after the response.
pub(super) enum Afterwards {
    KeepAlive,
    Close,
    /// Close at once, as the client is gone or only a reset can tell it that the response is not whole.
    Abort,
}

impl Http1Writer {
    /// `keeps_alive` is what the request asks for.
    pub fn new(socket: Rc<Socket>, version: Version, is_head_request: bool, keeps_alive: bool) -> Self {
        let (framing, queued) = (ResponseFraming::NoBody, Vec::new());
        Self {
            socket,
            version,
            is_head_request,
            keeps_alive,
            framing,
            queued,
            has_ended: false,
            flushed_at: None,
            is_broken_off: false,
        }
    }

    async fn write_some(&mut self, bytes: &[u8]) -> io::Result<usize> {
        poll_fn(|cx| {
            // A write wakes the peer, which may then take our CPU. A clock that is read afterwards would include that.
            self.flushed_at = Some(Instant::now());
            Pin::new(&mut SocketIo(&*self.socket)).poll_write(cx, bytes)
        })
        .await
    }

    /// Once the response has ended, when its last write began.
    pub fn flushed_at(&self) -> Option<Instant> {
        self.flushed_at
    }

    pub fn afterwards(&self) -> Afterwards {
        match (self.is_broken_off, self.has_ended) {
            (true, _) if self.framing == ResponseFraming::UntilClose => Afterwards::Abort,
            (true, _) => Afterwards::Close,
            (false, true) if self.keeps_alive => Afterwards::KeepAlive,
            (false, true) => Afterwards::Close,
            (false, false) => Afterwards::Abort,
        }
    }
}

impl ResponseWriter for Http1Writer {
    fn takes_transfer_codings(&self) -> bool {
        self.version == Version::HTTP_11
    }

    fn send_continue(&mut self) {
        self.queued.extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
        let _ = self.try_flush();
    }

    fn head(&mut self, mut head: ResponseHead, closing: bool) -> Result<(), ClientGone> {
        self.framing = match head.length {
            _ if self.is_head_request => ResponseFraming::NoBody,
            BodyLength::NoBody => ResponseFraming::NoBody,
            BodyLength::Exact(_) => ResponseFraming::Length,
            BodyLength::Unknown if self.version == Version::HTTP_11 => ResponseFraming::Chunked,
            BodyLength::Unknown => ResponseFraming::UntilClose,
        };
        self.keeps_alive &= !closing && self.framing != ResponseFraming::UntilClose;
        if !self.keeps_alive && !head.status.is_informational() {
            head.fields.set("connection", "close");
        } else if self.version == Version::HTTP_10 {
            head.fields.set("connection", "keep-alive");
        }
        self.queued.extend(http::response_head(head, self.version));
        Ok(())
    }

    fn data(&mut self, data: Vec<u8>, end_is_ready: bool) -> Result<(), ClientGone> {
        let size_line = ChunkSizeLine::new(data.len());
        let (before, after): (&[u8], &[u8]) = match self.framing {
            ResponseFraming::NoBody => return Ok(()),
            ResponseFraming::Chunked => (size_line.as_bytes(), b"\r\n"),
            ResponseFraming::Length | ResponseFraming::UntilClose => (b"", b""),
        };
        let queued = std::mem::take(&mut self.queued);
        let mut unsent = queued.as_slice().chain(before).chain(&data[..]).chain(after);
        let is_large_chunk = self.framing == ResponseFraming::Chunked && data.len() > LARGE_CHUNK;
        if !end_is_ready || is_large_chunk {
            let slices = [&queued, before, &data, after].map(IoSlice::new);
            unsent.advance(self.socket.try_send(&slices).map_err(|_| ClientGone)?);
        }
        if unsent.has_remaining() {
            self.queued.put(unsent);
        }
        Ok(())
    }

    fn end(&mut self, trailers: &Fields) -> Result<(), ClientGone> {
        if self.framing == ResponseFraming::Chunked {
            http::last_chunk(&mut self.queued, trailers);
        }
        self.has_ended = true;
        Ok(())
    }

    fn try_flush(&mut self) -> Result<bool, ClientGone> {
        if !self.queued.is_empty() {
            let sent = self.socket.try_send(&[IoSlice::new(&self.queued)]).map_err(|_| ClientGone)?;
            self.queued = self.queued.split_off(sent);
        }
        Ok(self.queued.is_empty())
    }

    async fn wait_for_room(&mut self, wait: &PeerWait) -> Result<(), ClientGone> {
        let queued = std::mem::take(&mut self.queued);
        let mut unsent = &queued[..];
        while !unsent.is_empty() {
            match wait.during(self.write_some(unsent)).await {
                Ok(sent @ 1..) => unsent.advance(sent),
                Ok(0) | Err(_) => return Err(ClientGone),
            }
        }
        Ok(())
    }

    async fn flush(&mut self, wait: &PeerWait) -> Result<(), ClientGone> {
        self.flushed_at = Some(Instant::now());
        self.wait_for_room(wait).await?;
        // The upload may go on for a while yet, and the client should not have to wait for that.
        if self.has_ended && self.framing == ResponseFraming::UntilClose {
            self.socket.close_for_writing();
        }
        Ok(())
    }

    fn break_off(&mut self) {
        self.is_broken_off = true;
        if self.framing == ResponseFraming::UntilClose {
            self.socket.reset_on_close();
        }
    }
}
