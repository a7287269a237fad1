//! One request at a time on an HTTP/1 connection, and the idle connections between requests.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::ErrorKind;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Instant, SystemTime};

use bytes::Buf;
use hyper::{Method, StatusCode};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::poll_write_buf;

use super::dialer::{Dialer, UpstreamStream};
use super::error::UpstreamError;
use super::reuse;
use crate::proxy::http::{self, BodyDecoder, BodyLength, HeadDecoder, Part, RequestHead, ResponseHead};
use crate::proxy::settings::ProxySettings;
use crate::proxy::socket::Socket;
use crate::support::client::POOL_IDLE_TIMEOUT;

thread_local! {
    /// All of a thread's streams read into this, so that a stream has no buffer while it waits.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; 64 << 10].into());
}

/// A request's sender and its reader share this. Both are in one task, so they never use the stream at once.
struct Http1Connection {
    stream: RefCell<UpstreamStream>,
    socket: Rc<Socket>,
    is_request_sent: Cell<bool>,
    /// The kernel reports a reset only once. If a write has had that, reading finds what looks like a clean close.
    was_reset: Cell<bool>,
}

impl Http1Connection {
    async fn write(&self, mut bytes: impl Buf) -> Result<(), UpstreamError> {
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

    /// Gives `take` the bytes of one read, or none if the upstream has closed.
    fn poll_read<T>(&self, cx: &mut Context<'_>, take: impl FnOnce(&[u8]) -> T) -> Poll<Result<T, UpstreamError>> {
        SCRATCH.with_borrow_mut(|scratch| {
            let mut buffer = ReadBuf::new(scratch);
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
    fn is_silent(&self) -> bool {
        // TLS may hold input that the socket no longer has.
        self.poll_read(&mut Context::from_waker(Waker::noop()), |_| ()).is_pending() && self.socket.is_silent()
    }
}

struct IdleConnection {
    connection: Rc<Http1Connection>,
    since: Instant,
}

/// Newest last.
#[derive(Clone, Default)]
pub(super) struct Http1Pool(Rc<RefCell<Vec<IdleConnection>>>);

impl Http1Pool {
    pub async fn open(&self, dialer: &Dialer, head: &RequestHead) -> Result<(Http1Sender, Http1Reader), UpstreamError> {
        let connection = match self.take_idle() {
            Some(connection) => connection,
            None => {
                let (stream, socket) = Box::pin(dialer.dial(false)).await?;
                Rc::new(Http1Connection {
                    stream: RefCell::new(stream),
                    socket,
                    is_request_sent: Cell::new(false),
                    was_reset: Cell::new(false),
                })
            }
        };
        connection.is_request_sent.set(false);
        // If this fails, reading finds out why, or finds an answer that the server gave before it closed.
        let _ = connection.write(&http::request_head(head, &dialer.settings.upstream.url.prefix)[..]).await;

        let sender = Http1Sender { connection: connection.clone(), is_chunked: head.length == BodyLength::Unknown };
        let reader = Http1Reader {
            connection,
            method: head.method.clone(),
            settings: dialer.settings.clone(),
            decoder: None,
            data: Vec::new(),
            first_tunnel_bytes: None,
            // A parser may stop reading HTTP at an offer, even if the application then declines it.
            pool: (!head.wants_upgrade()).then(|| self.clone()),
        };
        Ok((sender, reader))
    }

    pub fn close_idle(&self) {
        self.0.borrow_mut().retain(|idle| idle.since.elapsed() < POOL_IDLE_TIMEOUT);
    }

    fn take_idle(&self) -> Option<Rc<Http1Connection>> {
        let mut pool = self.0.borrow_mut();
        while let Some(IdleConnection { connection, since }) = pool.pop() {
            if since.elapsed() < POOL_IDLE_TIMEOUT && connection.is_silent() {
                return Some(connection);
            }
        }
        None
    }
}

pub(in crate::proxy) struct Http1Sender {
    connection: Rc<Http1Connection>,
    is_chunked: bool,
}

impl Http1Sender {
    pub async fn send(&mut self, part: Part) -> Result<(), UpstreamError> {
        let mut framing = Vec::new();
        match part {
            Part::Data(data) if self.is_chunked => {
                http::chunk_size_line(&mut framing, data.len());
                self.connection.write(Buf::chain(&framing[..], data).chain(&b"\r\n"[..])).await
            }
            Part::Data(data) => self.connection.write(data).await,
            Part::End(trailers) => {
                if self.is_chunked {
                    http::last_chunk(&mut framing, trailers);
                }
                self.connection.write(&framing[..]).await?;
                self.connection.is_request_sent.set(true);
                Ok(())
            }
        }
    }
}

pub(in crate::proxy) struct Http1Reader {
    connection: Rc<Http1Connection>,
    method: Method,
    settings: Arc<ProxySettings>,
    /// `None` before the head.
    decoder: Option<BodyDecoder>,
    /// What has been decoded and not yet handed on.
    data: Vec<u8>,
    /// After a 101, what came behind the head.
    first_tunnel_bytes: Option<Vec<u8>>,
    /// Where the connection goes afterwards, if it may be used again.
    pool: Option<Http1Pool>,
}

/// The upstream's side of an upgraded connection.
pub(in crate::proxy) struct Tunnel {
    pub stream: UpstreamStream,
    pub first_bytes: Vec<u8>,
}

impl Http1Reader {
    pub async fn head(&mut self) -> Result<ResponseHead, UpstreamError> {
        let mut head_decoder = HeadDecoder::new(&self.method);
        let mut decode = |mut input: &[u8]| {
            if input.is_empty() {
                return Err(UpstreamError::Closed);
            }
            Ok(head_decoder.feed(&mut input)?.map(|(head, decoder)| (head, decoder, input.to_vec())))
        };
        let (head, mut decoder, rest) = loop {
            if let Some(whole) = poll_fn(|cx| self.connection.poll_read(cx, &mut decode)).await?? {
                break whole;
            }
        };
        decoder.feed(&rest, &mut self.data);
        self.decoder = Some(decoder);
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            self.first_tunnel_bytes = Some(rest);
        }
        if !reuse::may_follow(&head, &self.settings) {
            self.pool = None;
        }
        Ok(head)
    }

    /// All the chunks of one read make one part.
    pub async fn next(&mut self) -> Result<Part, UpstreamError> {
        let Self { connection, decoder, data, pool, .. } = self;
        let decoder = decoder.as_mut().ok_or(UpstreamError::Closed)?;
        while data.is_empty() && !decoder.is_over() {
            let mut decode = |input: &[u8]| {
                if input.is_empty() && !decoder.close() {
                    return Err(UpstreamError::Closed);
                }
                data.reserve_exact(input.len());
                decoder.feed(input, data);
                Ok(())
            };
            poll_fn(|cx| connection.poll_read(cx, &mut decode)).await??;
        }
        if !data.is_empty() {
            return Ok(Part::Data(std::mem::take(data).into()));
        }
        let trailers = decoder.trailers()?;
        if let Some(pool) = pool.take()
            && decoder.keeps_alive()
            && connection.is_request_sent.get()
        {
            pool.0.borrow_mut().push(IdleConnection { connection: connection.clone(), since: Instant::now() });
        }
        Ok(Part::End(trailers))
    }

    pub fn has_part_ready(&self) -> bool {
        !self.data.is_empty() || self.decoder.as_ref().is_some_and(BodyDecoder::is_over)
    }

    pub fn received_at(&self) -> Option<SystemTime> {
        self.connection.socket.received_at()
    }

    pub fn into_tunnel(self) -> Option<Tunnel> {
        let first_bytes = self.first_tunnel_bytes?;
        Some(Tunnel { stream: Rc::into_inner(self.connection)?.stream.into_inner(), first_bytes })
    }
}
