//! An HTTP/1 connection to the upstream: its reads, its writes and its close.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::ErrorKind;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Buf;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::poll_write_buf;

use super::dialer::{Dialer, UpstreamStream};
use super::error::UpstreamError;
use crate::proxy::socket::Socket;

pub(super) const LARGEST_READ: usize = 64 << 10;

thread_local! {
    /// All of a thread's streams read into this, so that a stream has no buffer while it waits.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; LARGEST_READ].into());
}

/// How far the latest request has come.
#[derive(Clone, Copy)]
pub(super) enum RequestProgress {
    Sending,
    Sent { had_trailers: bool },
    Answered,
    Upgraded,
}

/// A request's sender and its reader share this. Both are on one thread, and borrow the stream only for a poll.
pub(super) struct Http1Connection {
    pub stream: RefCell<UpstreamStream>,
    pub socket: Rc<Socket>,
    pub progress: Cell<RequestProgress>,
    /// The kernel reports a reset only once. If a write has had that, reading finds what looks like a clean close.
    was_reset: Cell<bool>,
}

impl Http1Connection {
    pub async fn dial(dialer: &Dialer) -> Result<Self, UpstreamError> {
        let (stream, socket) = dialer.dial(false).await?;
        let (stream, progress) = (RefCell::new(stream), Cell::new(RequestProgress::Sending));
        Ok(Self { stream, socket, progress, was_reset: Cell::new(false) })
    }

    pub async fn write(&self, mut bytes: impl Buf) -> Result<(), UpstreamError> {
        while bytes.has_remaining() {
            let written = poll_fn(|cx| poll_write_buf(Pin::new(&mut *self.stream.borrow_mut()), cx, &mut bytes)).await;
            if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::ConnectionReset) {
                self.was_reset.set(true);
            }
            if written? == 0 {
                return Err(UpstreamError::Closed);
            }
        }
        Ok(poll_fn(|cx| Pin::new(&mut *self.stream.borrow_mut()).poll_flush(cx)).await?)
    }

    /// Gives `take` the bytes of one read of up to `most`, or none if the upstream has closed.
    pub fn poll_read<T>(
        &self,
        cx: &mut Context<'_>,
        most: usize,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Poll<Result<T, UpstreamError>> {
        SCRATCH.with_borrow_mut(|scratch| {
            let mut buffer = ReadBuf::new(&mut scratch[..most]);
            match ready!(Pin::new(&mut *self.stream.borrow_mut()).poll_read(cx, &mut buffer)) {
                // Many TLS servers close without saying so first. That is a close like any other.
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => Poll::Ready(Err(error.into())),
                _ if buffer.filled().is_empty() && self.was_reset.get() => {
                    Poll::Ready(Err(UpstreamError::Io(ErrorKind::ConnectionReset.into())))
                }
                _ => Poll::Ready(Ok(take(buffer.filled()))),
            }
        })
    }

    /// An idle server has nothing to say, so anything to read means that it has closed or gone wrong.
    pub fn is_silent(&self) -> bool {
        // TLS may hold input that the socket no longer has.
        self.poll_read(&mut Context::from_waker(Waker::noop()), 1, |_| ()).is_pending() && self.socket.is_silent()
    }
}

/// The side that closes a connection first keeps its port for a minute. A client that connects anew for each request
/// would thus use up our ports at about 470 requests a second. An abort frees the port at once.
impl Drop for Http1Connection {
    fn drop(&mut self) {
        let has_nothing_to_deliver = match self.progress.get() {
            RequestProgress::Sending | RequestProgress::Sent { .. } => true,
            // A server may answer first, and read the upload afterwards.
            RequestProgress::Answered => self.socket.has_sent_all(),
            RequestProgress::Upgraded => false,
        };
        if has_nothing_to_deliver {
            self.socket.abort();
        }
    }
}
