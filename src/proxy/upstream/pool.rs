//! Connections to the upstream: new ones, and idle ones to use again.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use hyper::Uri;
use hyper_rustls::MaybeHttpsStream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tower::{Service, ServiceExt};

use crate::proxy::BoxError;
use crate::support::client::{Connector, POOL_IDLE_TIMEOUT};
use crate::support::sync::lock;

pub(in crate::proxy) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// TCP, or TLS over it.
pub(in crate::proxy) type Wire = Box<dyn Stream>;

/// Connects to one address, whichever it is asked for. A name is looked up anew each time.
#[derive(Clone)]
pub(super) struct Dialer {
    pub connector: Connector,
    pub address: Uri,
}

impl Service<Uri> for Dialer {
    type Response = <Connector as Service<Uri>>::Response;
    type Error = BoxError;
    type Future = <Connector as Service<Uri>>::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.connector.poll_ready(cx)
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        self.connector.call(self.address.clone())
    }
}

pub(in crate::proxy) struct Pool {
    dialer: Dialer,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Newest last.
    wires: Vec<(Wire, Instant)>,
    is_swept: bool,
}

impl Pool {
    pub(super) fn new(dialer: Dialer) -> Arc<Self> {
        Arc::new(Self { dialer, idle: Mutex::default() })
    }

    pub(super) async fn take(&self) -> Result<Wire, BoxError> {
        if let Some(wire) = self.take_idle() {
            return Ok(wire);
        }
        Ok(match self.dialer.clone().oneshot(Uri::default()).await? {
            MaybeHttpsStream::Http(tcp) => Box::new(tcp.into_inner()),
            MaybeHttpsStream::Https(tls) => Box::new(tls.into_inner()),
        })
    }

    fn take_idle(&self) -> Option<Wire> {
        let wires = &mut lock(&self.idle).wires;
        std::iter::from_fn(|| wires.pop()).find_map(|mut idle| is_usable(&mut idle).then_some(idle.0))
    }

    /// `wire` must be between two exchanges.
    pub(super) fn put(self: Arc<Self>, wire: Wire) {
        let mut idle = lock(&self.idle);
        idle.wires.push((wire, Instant::now()));
        if !std::mem::replace(&mut idle.is_swept, true) {
            tokio::spawn(self.clone().sweep());
        }
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(POOL_IDLE_TIMEOUT).await;
            let mut idle = lock(&self.idle);
            idle.wires.retain(|(_, since)| since.elapsed() < POOL_IDLE_TIMEOUT);
            idle.is_swept = !idle.wires.is_empty();
            if !idle.is_swept {
                return;
            }
        }
    }
}

/// An idle server has nothing to say, so anything to read means that it has closed or gone wrong.
fn is_usable((wire, since): &mut (Wire, Instant)) -> bool {
    let mut is_silent = || {
        Pin::new(&mut *wire)
            .poll_read(&mut Context::from_waker(Waker::noop()), &mut ReadBuf::new(&mut [0]))
            .is_pending()
    };
    since.elapsed() < POOL_IDLE_TIMEOUT && is_silent()
}
