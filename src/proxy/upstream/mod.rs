//! Sends requests to the upstream, and to nowhere else.

mod dialer;
mod error;
mod http1;
mod http1_connection;
mod http1_pool;
mod http2;
mod loopback;
mod own_address;

use std::convert::Infallible;
use std::future::pending;

use tokio::sync::Semaphore;

pub(super) use self::dialer::Dialer;
pub(super) use self::error::UpstreamError;
pub(super) use self::http1::Tunnel;
use self::http1::{Http1Reader, Http1Sender};
pub(super) use self::http1_pool::Http1Pool;
use self::http2::{Http2Pool, Http2Reader, Http2Sender};
pub use self::own_address::leads_to_listener;
use super::socket::Receipt;
use crate::http::{Fields, Part, RequestHead, ResponseHead};
use crate::support::client::POOL_IDLE_TIMEOUT;

/// Requests' bodies are kept in case they have to be sent again. The default of `--max-connections` follows the memory
/// limit, so a thread's budget for them follows that flag, within these bounds.
const RESEND_BUDGET_A_CONNECTION: usize = 8 << 10;
const LEAST_RESEND_BUDGET: usize = 1 << 20;
const MOST_RESEND_BUDGET: usize = 32 << 20;

/// One thread's way to the upstream. Its clients share HTTP/2 connections, on which each reply names its request.
pub(super) struct Upstream {
    dialer: Dialer,
    http2: Http2Pool,
    resend_budget: Semaphore,
}

impl Upstream {
    pub fn new(dialer: Dialer) -> Self {
        let connections = dialer.settings.max_connections / dialer.settings.threads;
        let bytes = connections.saturating_mul(RESEND_BUDGET_A_CONNECTION);
        let resend_budget = Semaphore::new(bytes.clamp(LEAST_RESEND_BUDGET, MOST_RESEND_BUDGET));
        Self { dialer, http2: Http2Pool::default(), resend_budget }
    }

    /// Only HTTP/2 can prove that a request was not processed, so on HTTP/1 only a harmless one is sent twice.
    pub fn resend_budget(&self, is_harmless: bool) -> Option<&Semaphore> {
        (self.dialer.settings.upstream.http2 || is_harmless).then_some(&self.resend_budget)
    }

    /// Sends a request's head. An upgrade always goes over HTTP/1, as only that has them.
    pub async fn open(
        &self,
        head: &RequestHead,
        pool: &Http1Pool,
    ) -> Result<(RequestSender, ResponseReader), UpstreamError> {
        if self.dialer.settings.upstream.http2 && !head.wants_upgrade() {
            let (sender, reader) = self.http2.open(&self.dialer, head).await?;
            Ok((RequestSender::Http2(sender), ResponseReader::Http2(reader)))
        } else {
            let (sender, reader) = http1::open(&self.dialer, pool, head).await?;
            Ok((RequestSender::Http1(sender), ResponseReader::Http1(reader)))
        }
    }

    pub async fn sweep_idle_connections(&self) {
        loop {
            tokio::time::sleep(POOL_IDLE_TIMEOUT).await;
            self.http2.close_idle();
        }
    }
}

pub(super) enum RequestSender {
    Http1(Http1Sender),
    Http2(Http2Sender),
}

impl RequestSender {
    pub async fn send(&mut self, part: Part) -> Result<(), UpstreamError> {
        match self {
            Self::Http1(sender) => sender.send(part).await,
            Self::Http2(sender) => sender.send(part).await,
        }
    }
}

/// Call `head`, then `read` until the body has ended, and then `finish`. Dropping it and its sender before that closes the request.
pub(super) enum ResponseReader {
    Http1(Http1Reader),
    Http2(Http2Reader),
}

impl ResponseReader {
    /// On HTTP/1, also returns as much of the body as came in the same read.
    pub async fn head(&mut self) -> Result<(ResponseHead, Vec<u8>), UpstreamError> {
        match self {
            Self::Http1(reader) => reader.head().await,
            Self::Http2(reader) => Ok((reader.head().await?, Vec::new())),
        }
    }

    /// Waits for more of the body. Returns `None` at its end.
    pub async fn read(&mut self) -> Result<Option<Vec<u8>>, UpstreamError> {
        match self {
            Self::Http1(reader) => reader.read().await,
            Self::Http2(reader) => reader.read().await,
        }
    }

    /// Returns the trailers.
    pub fn finish(&mut self) -> Result<Fields, UpstreamError> {
        match self {
            Self::Http1(reader) => reader.finish(),
            Self::Http2(reader) => Ok(std::mem::take(&mut reader.trailers)),
        }
    }

    /// Keeps what goes on arriving in little memory. Run it during any long wait between calls of `read`.
    pub async fn hold(&mut self) -> Infallible {
        match self {
            Self::Http1(_) => pending().await,
            Self::Http2(reader) => reader.hold().await,
        }
    }

    /// Whether the body is known to have no more data.
    pub fn has_ended(&self) -> bool {
        match self {
            Self::Http1(reader) => reader.has_ended(),
            Self::Http2(reader) => reader.has_ended(),
        }
    }

    /// That of the latest read from this request's connection.
    pub fn receipt(&self) -> Receipt {
        match self {
            Self::Http1(reader) => reader.receipt(),
            Self::Http2(reader) => reader.receipt(),
        }
    }

    /// The connection, if the response was a 101. The sender must have been dropped.
    pub fn into_tunnel(self) -> Option<Tunnel> {
        match self {
            Self::Http1(reader) => reader.into_tunnel(),
            Self::Http2(_) => None,
        }
    }
}
