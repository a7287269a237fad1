//! h2's view of a client's socket, in which the connection never ends.
//!
//! When h2 finds a connection closed, it forgets the requests that it has read and not yet handed out. A user who
//! comes and goes while we are paused would leave no record. So the connection's owner is told instead, and closes
//! it after taking those requests.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::proxy::socket::{Socket, SocketIo};

pub(super) struct Http2Io<'s> {
    pub socket: &'s Socket,
    /// Set once all that the client sent has been read. No wake follows, so look after each poll of h2.
    pub has_ended: &'s Cell<bool>,
}

impl AsyncRead for Http2Io<'_> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let _ = ready!(Pin::new(&mut SocketIo(self.socket)).poll_read(cx, buffer));
        if buffer.filled().len() == before {
            self.has_ended.set(true);
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Http2Io<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    /// If a write fails, the connection is broken, and reading will find that behind the last request.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut SocketIo(self.socket)).poll_write_vectored(cx, slices));
        Poll::Ready(written.or_else(|_| Ok(slices.iter().map(|slice| slice.len()).sum())))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut SocketIo(self.socket)).poll_shutdown(cx)
    }
}
