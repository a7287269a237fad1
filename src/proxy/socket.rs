//! A client's socket, and what a reply needs to know about it that hyper does not tell.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::BufMut;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Sleep, sleep_until};

use crate::support::client::{KEEPALIVE_IDLE, KEEPALIVE_INTERVAL, KEEPALIVE_PROBES};
use crate::support::sync::lock;

/// How long we go on reading an unwanted upload before we close.
pub(super) const LINGER: Duration = Duration::from_secs(2);
/// hyper doubles its buffer whenever a read fills it, and a stream keeps that buffer to its end.
const LONGEST_READ: usize = (32 << 10) - 1;

/// A client's connection, shared by hyper and, on HTTP/1, by the current reply.
pub(super) struct Link {
    stream: TcpStream,
    served: AtomicBool,
    blocked: AtomicBool,
    flush_wanted: AtomicBool,
    upload_unread: AtomicBool,
    deadline: Mutex<Option<Instant>>,
    _place: OwnedSemaphorePermit,
}

impl Link {
    pub fn new(stream: std::net::TcpStream, place: OwnedSemaphorePermit) -> io::Result<Arc<Self>> {
        stream.set_nodelay(true)?;
        let keepalive = TcpKeepalive::new()
            .with_time(KEEPALIVE_IDLE)
            .with_interval(KEEPALIVE_INTERVAL)
            .with_retries(KEEPALIVE_PROBES);
        SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
        let [served, blocked, flush_wanted, upload_unread] = Default::default();
        let stream = TcpStream::from_std(stream)?;
        Ok(Arc::new(Self {
            stream,
            served,
            blocked,
            flush_wanted,
            upload_unread,
            deadline: Mutex::default(),
            _place: place,
        }))
    }

    pub fn note_request(&self) {
        self.served.store(true, Relaxed);
    }

    pub fn has_served(&self) -> bool {
        self.served.load(Relaxed)
    }

    /// After this, a write of hyper's that the client keeps waiting fails.
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        *lock(&self.deadline) = deadline;
    }

    /// Whether a write has found the socket full since the last call.
    pub fn was_blocked(&self) -> bool {
        self.blocked.load(Relaxed) && self.blocked.swap(false, Relaxed)
    }

    /// Asks for hyper's task to be woken once all that it holds has been written.
    pub fn want_flush(&self) {
        self.flush_wanted.store(true, Relaxed);
    }

    pub fn is_flushed(&self) -> bool {
        !self.flush_wanted.load(Relaxed)
    }

    pub fn set_upload_unread(&self, unread: bool) {
        self.upload_unread.store(unread, Relaxed);
    }

    /// Where closing would mean a clean end, only a reset says that the body broke.
    pub fn reset_on_close(&self) {
        let _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
    }

    /// Takes what it has written off the front of `bytes`.
    pub fn poll_write_all(&self, bytes: &mut &[u8], cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !bytes.is_empty() {
            *bytes = &bytes[ready!(self.poll_write(|stream| stream.try_write(bytes), cx))?..];
        }
        Poll::Ready(Ok(()))
    }

    fn poll_write(
        &self,
        write: impl Fn(&TcpStream) -> io::Result<usize>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        loop {
            match write(&self.stream) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.blocked.store(true, Relaxed),
                written => return Poll::Ready(written),
            }
            ready!(self.stream.poll_write_ready(cx))?;
        }
    }

    fn poll_read(&self, buffer: &mut ReadBuf<'_>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            ready!(self.stream.poll_read_ready(cx))?;
            match self.stream.try_read_buf(&mut buffer.limit(LONGEST_READ)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(drop)),
            }
        }
    }
}

/// hyper's end of a `Link`.
pub(super) struct ClientSocket {
    link: Arc<Link>,
    /// Only set while a write is blocked, or while lingering.
    timer: Option<Pin<Box<Sleep>>>,
    is_shut: bool,
}

impl ClientSocket {
    pub fn new(link: Arc<Link>) -> Self {
        Self { link, timer: None, is_shut: false }
    }

    fn write(
        &mut self,
        write: impl Fn(&TcpStream) -> io::Result<usize>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(written) = self.link.poll_write(write, cx) {
            self.timer = None;
            return Poll::Ready(written);
        }
        // hyper does not poll a body that it has no room for, so the body can't see its deadline.
        let Some(deadline) = *lock(&self.link.deadline) else { return Poll::Pending };
        ready!(self.timer.get_or_insert_with(|| Box::pin(sleep_until(deadline.into()))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for ClientSocket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.link.poll_read(buffer, cx)
    }
}

impl AsyncWrite for ClientSocket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.write(|stream| stream.try_write(bytes), cx)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.write(|stream| stream.try_write_vectored(slices), cx)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper calls this only once its own buffer is empty.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.link.is_flushed() {
            self.link.flush_wanted.store(false, Relaxed);
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    /// Closing with bytes unread resets the connection, which can destroy the reply on its way.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { link, timer, is_shut } = self.get_mut();
        if !std::mem::replace(is_shut, true) {
            SockRef::from(&link.stream).shutdown(std::net::Shutdown::Write)?;
            *timer = link.upload_unread.load(Relaxed).then(|| Box::pin(tokio::time::sleep(LINGER)));
        }
        let mut discarded = [0; 4096];
        while timer.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_pending()) {
            let mut buffer = ReadBuf::new(&mut discarded);
            if ready!(link.poll_read(&mut buffer, cx)).is_err() || buffer.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
