//! Writes one response to an HTTP/1 client.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::time::Instant;

use bytes::{Buf, BufMut};
use hyper::Version;
use tokio::io::AsyncWrite;

use crate::proxy::downstream::{ClientGone, ResponseWriter};
use crate::proxy::http::{self, BodyLength, Part, ResponseHead};
use crate::proxy::peer_wait::PeerWait;
use crate::proxy::socket::{Socket, SocketIo};

/// The most that framing adds to a piece of data.
const CHUNK_OVERHEAD: usize = 20;
const TOO_LARGE_TO_COPY: usize = 8 << 10;

pub(super) struct Http1Writer<'s> {
    socket: &'s Socket,
    version: Version,
    is_head_request: bool,
    keeps_alive: bool,
    framing: ResponseFraming,
    /// It is freed whenever it has been sent, so that a stream has no buffer while it waits.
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

impl<'s> Http1Writer<'s> {
    /// `keeps_alive` is what the request asks for.
    pub fn new(socket: &'s Socket, version: Version, is_head_request: bool, keeps_alive: bool) -> Self {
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

    pub fn send_continue(&mut self) {
        self.queued.extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
        // If the client has gone, reading its body will say so.
        let _ = self.try_flush();
    }

    /// Queues only what the client does not take at once.
    fn send_large_chunk(&mut self, data: &[u8]) -> Result<(), ClientGone> {
        let mut before = std::mem::take(&mut self.queued);
        http::chunk_size_line(&mut before, data.len());
        let pieces = [&before[..], data, b"\r\n"];
        let sent = self.socket.try_send_vectored(&pieces.map(IoSlice::new)).map_err(|_| ClientGone)?;
        let mut rest = pieces[0].chain(pieces[1]).chain(pieces[2]);
        rest.advance(sent);
        self.queued.put(rest);
        Ok(())
    }

    async fn write_some(&mut self, bytes: &[u8]) -> io::Result<usize> {
        poll_fn(|cx| {
            // A write wakes the peer, which may then take our CPU. A clock that is read afterwards would include that.
            self.flushed_at = Some(Instant::now());
            Pin::new(&mut SocketIo(self.socket)).poll_write(cx, bytes)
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

impl ResponseWriter for Http1Writer<'_> {
    fn takes_transfer_codings(&self) -> bool {
        self.version == Version::HTTP_11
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

    fn part(&mut self, part: Part) -> Result<(), ClientGone> {
        match (part, self.framing) {
            (Part::Data(data), ResponseFraming::Chunked) if data.len() >= TOO_LARGE_TO_COPY => {
                self.send_large_chunk(&data)?;
            }
            (Part::Data(data), ResponseFraming::Chunked) => {
                self.queued.reserve(data.len() + CHUNK_OVERHEAD);
                http::chunk_size_line(&mut self.queued, data.len());
                self.queued.extend_from_slice(&data);
                self.queued.extend_from_slice(b"\r\n");
            }
            (Part::Data(_), ResponseFraming::NoBody) => {}
            (Part::Data(data), _) => self.queued.extend_from_slice(&data),
            (Part::End(trailers), framing) => {
                if framing == ResponseFraming::Chunked {
                    http::last_chunk(&mut self.queued, &trailers);
                }
                self.has_ended = true;
            }
        }
        Ok(())
    }

    fn try_flush(&mut self) -> Result<bool, ClientGone> {
        if !self.queued.is_empty() {
            let sent = self.socket.try_send(&self.queued).map_err(|_| ClientGone)?;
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
