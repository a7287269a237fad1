//! A TCP socket that also tells when the kernel received what was read.
//!
//! Its methods take `&self`, so that one task can read and write it at once.

mod alarm;
pub(super) mod pause_watch;
mod receipt;
pub(super) mod timestamps;

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant, SystemTime};

use bytes::{Buf, Bytes};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use self::pause_watch::Presence;
use self::receipt::ArrivalTimes;
pub(super) use self::receipt::Receipt;
use crate::support::client::{KEEPALIVE_IDLE, KEEPALIVE_INTERVAL, KEEPALIVE_PROBES};

pub(super) struct Socket {
    stream: AsyncFd<TcpStream>,
    /// Bytes that one reader took but did not need, which the next one gets first.
    put_back: RefCell<Bytes>,
    receipt: Cell<Receipt>,
    /// No unread input is older than this.
    caught_up_at: Cell<Instant>,
    /// Whether input is known to be left in the kernel.
    has_unread_input: Cell<bool>,
    reads: Cell<u64>,
}

impl Socket {
    /// `stream` must not block.
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let keepalive = TcpKeepalive::new()
            .with_time(KEEPALIVE_IDLE)
            .with_interval(KEEPALIVE_INTERVAL)
            .with_retries(KEEPALIVE_PROBES);
        SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
        timestamps::enable(&stream);
        // SAFETY: `stream` owns its descriptor, and nothing here replaces or closes it while it is registered.
        #[expect(unsafe_code, reason = "tokio's own TcpStream would make timestamps cost a second read per event")]
        let stream = unsafe { AsyncFd::register(stream) }?;
        let now = Instant::now();
        Ok(Self {
            stream,
            put_back: RefCell::default(),
            receipt: Cell::new(Receipt { read_at: now, arrival: None }),
            caught_up_at: Cell::new(now),
            has_unread_input: Cell::new(false),
            reads: Cell::default(),
        })
    }

    /// That of the latest read.
    pub fn receipt(&self) -> Receipt {
        self.receipt.get()
    }

    /// The socket has waited to be accepted, by a thread that had last caught up at `caught_up_at`.
    pub fn was_queued(&self, caught_up_at: Instant) {
        if !self.is_silent() {
            self.caught_up_at.set(caught_up_at);
            self.has_unread_input.set(true);
        }
    }

    /// How often something has been read.
    pub fn reads(&self) -> u64 {
        self.reads.get()
    }

    pub fn put_back(&self, bytes: &[u8]) {
        let mut put_back = self.put_back.borrow_mut();
        *put_back = [bytes, &put_back].concat().into();
    }

    /// Returns 0 once the peer has closed.
    pub fn poll_receive(&self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let mut put_back = self.put_back.borrow_mut();
        if !put_back.is_empty() {
            let length = put_back.len().min(buffer.len());
            put_back.copy_to_slice(&mut buffer[..length]);
            if put_back.is_empty() {
                *put_back = Bytes::new();
            }
            return Poll::Ready(Ok(length));
        }
        loop {
            let mut readiness = ready!(self.stream.poll_read_ready(cx))?;
            let Ok(result) = readiness.try_io(|stream| timestamps::receive(stream.get_ref(), buffer)) else {
                self.has_unread_input.set(false);
                continue;
            };
            let (length, stamp) = result?;
            if length > 0 {
                // A short read of a stream socket shows that it is drained (see epoll(7)). That saves a second
                // read for each event, which would only find that out.
                let is_drained = length < buffer.len();
                if is_drained {
                    readiness.clear_ready();
                }
                self.note_read(stamp, is_drained);
            }
            return Poll::Ready(Ok(length));
        }
    }

    fn note_read(&self, stamp: Option<SystemTime>, is_drained: bool) {
        let (stamp_age, now) = (stamp.map(|stamp| stamp.elapsed().ok()), Instant::now());
        let (thread, had_unread_input) = (pause_watch::presence(now), self.has_unread_input.replace(!is_drained));
        // A thread can catch up with all else before it is through one socket's backlog. And a socket that has
        // been read since a pause holds nothing from that pause any more.
        let presence = Presence {
            caught_up_at: if had_unread_input { self.caught_up_at.get() } else { thread.caught_up_at },
            away_since: thread.away_since.map(|since| since.max(self.caught_up_at.get())),
        };
        let read_at = if had_unread_input { self.receipt.get().time_of_part(now) } else { now };
        self.receipt.set(Receipt { read_at, arrival: stamp_age.map(|age| ArrivalTimes::new(age, presence, now)) });
        self.caught_up_at.set(if is_drained { now } else { presence.caught_up_at });
        self.reads.set(self.reads.get() + 1);
    }

    /// Waits until there is something to read, and leaves it there. Returns false if the peer has closed instead.
    pub async fn has_input(&self) -> bool {
        if !self.put_back.borrow().is_empty() {
            return true;
        }
        while let Ok(mut readiness) = poll_fn(|cx| self.stream.poll_read_ready(cx)).await {
            if let Ok(peeked) = readiness.try_io(|stream| stream.get_ref().peek(&mut [0])) {
                return matches!(peeked, Ok(1..));
            }
        }
        false
    }

    /// Ready once the peer has closed or reset the connection, even if we have yet to read what it sent before.
    pub async fn closed(&self) {
        // While there is input, the socket stays readable and nothing would wake us for the close.
        const LOOK_AGAIN: Duration = Duration::from_millis(100);
        while self.stream.readable().await.is_ok_and(|readiness| !readiness.ready().is_read_closed()) {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    /// Whether the peer has neither sent anything nor closed. This asks the kernel, since the runtime may not
    /// have heard yet.
    pub fn is_silent(&self) -> bool {
        let peeked = self.stream.get_ref().peek(&mut [0]);
        self.put_back.borrow().is_empty() && peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Writes what the kernel takes at once, which may be nothing.
    ///
    /// `writev` would do the same, but its way through the kernel's file layer was measured at 2% of an event.
    pub fn try_send(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match sendmsg(self.stream.get_ref(), slices, &mut SendAncillaryBuffer::default(), SendFlags::empty()) {
            Err(Errno::WOULDBLOCK) => Ok(0),
            written => Ok(written?),
        }
    }

    pub fn close_for_writing(&self) {
        let _ = self.stream.get_ref().shutdown(Shutdown::Write);
    }

    /// Makes the close a reset, which no peer can take for a clean end.
    pub fn reset_on_close(&self) {
        let _ = SockRef::from(self.stream.get_ref()).set_linger(Some(Duration::ZERO));
    }

    /// Makes the close drop what has not been sent, and free the port at once. If all has been sent, the peer reads an
    /// ordinary end before the reset, and so logs no error. A peer on this machine may now and then close in between,
    /// and that port is held as usual.
    pub fn abort(&self) {
        self.reset_on_close();
        self.close_for_writing();
    }

    /// Whether the kernel is known to have sent all that was written.
    pub fn has_sent_all(&self) -> bool {
        self.limit_unsent(1) && is_ready(self.stream.get_ref(), PollFlags::OUT)
    }

    /// Makes the socket writable only while the kernel holds less than this unsent. Returns whether the platform can.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn limit_unsent(&self, bytes: u32) -> bool {
        #[cfg(target_os = "linux")]
        return SockRef::from(self.stream.get_ref()).set_tcp_notsent_lowat(bytes).is_ok();
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// Closing with bytes unread resets the connection, which can destroy a response on its way to the peer. So
    /// this says that we are done, and reads on until the peer closes too or has been silent for `silence`.
    pub async fn linger(&self, silence: Duration) {
        const LONGEST: Duration = Duration::from_secs(30);
        self.close_for_writing();
        let mut discarded = vec![0; 16 << 10];
        let discard = async {
            let mut receive = async || poll_fn(|cx| self.poll_receive(cx, &mut discarded)).await;
            while let Ok(Ok(1..)) = tokio::time::timeout(silence, receive()).await {}
        };
        let _ = tokio::time::timeout(LONGEST, discard).await;
    }

    fn poll_send(&self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        loop {
            let mut readiness = ready!(self.stream.poll_write_ready(cx))?;
            if let Ok(result) = readiness.try_io(|_| self.stream.get_ref().write_vectored(slices)) {
                return Poll::Ready(result);
            }
        }
    }
}

/// Asks the kernel, without waiting.
pub(super) fn is_ready(socket: &impl AsFd, wanted: PollFlags) -> bool {
    let mut sockets = [PollFd::new(socket, wanted)];
    poll(&mut sockets, Some(&Timespec::default())).is_ok() && sockets[0].revents().contains(wanted)
}

/// Lends a socket to a library that wants a stream of its own, such as h2 or rustls.
pub(super) struct SocketIo<S>(pub S);

impl<S: Deref<Target = Socket>> AsyncRead for SocketIo<S> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // Safe code can only read into memory that it has zeroed, so that is put off until there is input.
        if buffer.initialized().len() < buffer.capacity() && self.0.put_back.borrow().is_empty() {
            ready!(self.0.stream.poll_read_ready(cx))?.retain_ready();
        }
        let length = ready!(self.0.poll_receive(cx, buffer.initialize_unfilled()))?;
        buffer.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl<S: Deref<Target = Socket>> AsyncWrite for SocketIo<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.poll_send(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.0.poll_send(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.close_for_writing();
        Poll::Ready(Ok(()))
    }
}
