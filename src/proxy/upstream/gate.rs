//! Lets hyper read a response's head and not a byte more, so that the body can be read without it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::head_end::HeadEnd;
use super::pool::Wire;

#[derive(Default)]
pub(super) struct Latch {
    /// Lets hyper read the body after all.
    pub open: AtomicBool,
    /// hyper holds request bytes that it has not written.
    pub unflushed: AtomicBool,
}

pub(in crate::proxy) struct Gate {
    pub(super) wire: Wire,
    /// What came after the head in the same read.
    pub(super) unread: Bytes,
    latch: Arc<Latch>,
    /// `None` once the head has passed.
    head: Option<HeadEnd>,
    write_failed: bool,
}

impl Gate {
    pub(super) fn new(wire: Wire, latch: Arc<Latch>) -> Self {
        Self { wire, unread: Bytes::new(), latch, head: Some(HeadEnd::default()), write_failed: false }
    }

    /// A server may answer and close before it has read the request. Its answer is still there to be
    /// read, so a failed write only stops the upload; reading then finds the answer or the failure.
    fn write<T>(&mut self, write: impl FnOnce(Pin<&mut Wire>) -> Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        self.latch.unflushed.store(true, Relaxed);
        if self.write_failed {
            return Poll::Pending;
        }
        let written = ready!(write(Pin::new(&mut self.wire)));
        self.write_failed = written.is_err();
        if self.write_failed { Poll::Pending } else { Poll::Ready(written) }
    }
}

impl AsyncRead for Gate {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let Some(head) = &mut this.head else {
            if !this.latch.open.load(Relaxed) {
                // Whoever opens the gate polls again.
                return Poll::Pending;
            }
            if this.unread.is_empty() {
                return Pin::new(&mut this.wire).poll_read(cx, buffer);
            }
            buffer.put_slice(&this.unread.copy_to_bytes(this.unread.len().min(buffer.remaining())));
            return Poll::Ready(Ok(()));
        };
        let before = buffer.filled().len();
        ready!(Pin::new(&mut this.wire).poll_read(cx, buffer))?;
        if let Some(last) = buffer.filled()[before..].iter().position(|&byte| head.is_at(byte)) {
            this.unread = Bytes::copy_from_slice(&buffer.filled()[before + last + 1..]);
            this.head = None;
            buffer.set_filled(before + last + 1);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Gate {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.write(|wire| wire.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.write(|wire| wire.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.wire.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.write(|wire| wire.poll_flush(cx)))?;
        self.latch.unflushed.store(false, Relaxed);
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.wire).poll_shutdown(cx)
    }
}
