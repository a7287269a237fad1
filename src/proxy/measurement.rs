//! Reads the clock for one request's `Exchange`.

use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use hyper::HeaderMap;
use hyper::http::request;

use super::Proxy;
use super::drain::Stage;
use super::headers::has_odd_transfer_coding;
use crate::exchange::{Ending, Exchange, RequestStart};
use crate::record::Cause;
use crate::support::sync::lock;

/// Finishes its exchange exactly once: at `finish`, or else when it is dropped.
pub(super) struct Measurement {
    proxy: Arc<Proxy>,
    deadline: Option<Instant>,
    /// The upload shares it, as hyper may poll that on another task.
    pub exchange: Arc<Mutex<Exchange>>,
    /// When a piece was last handed to hyper, if hyper has not asked for another since.
    handed_over: Option<Instant>,
}

impl Measurement {
    pub fn begin(proxy: Arc<Proxy>, head: &request::Parts, at: Instant, deadline: Option<Instant>) -> Box<Self> {
        let header = |name: &str| head.headers.get(name)?.to_str().ok();
        let (method, path) = (head.method.as_str(), head.uri.path());
        let start = RequestStart { method, path, header: &header, at, wall_clock: SystemTime::now() };
        let exchange = Arc::new(Mutex::new(Exchange::begin(&proxy.recorder, &start)));
        Box::new(Self { proxy, deadline, exchange, handed_over: None })
    }

    pub fn head(&mut self, status: u16, headers: &HeaderMap) {
        let mut exchange = lock(&self.exchange);
        exchange.response_head(status, &|name| headers.get(name)?.to_str().ok(), Instant::now());
        if has_odd_transfer_coding(headers) {
            exchange.stop_reading(Cause::TransferEncoding);
        }
    }

    /// The proxy answers with `status` itself.
    pub fn refuse(&mut self, status: u16, ending: Ending) {
        if ending != Ending::ClientLeft {
            lock(&self.exchange).answered_with(status);
        }
        self.finish(ending);
    }

    /// hyper asks for more. If its client `may_have_waited`, the time since the last piece was theirs.
    pub fn client_is_ready(&mut self, may_have_waited: impl FnOnce() -> bool) {
        if let Some(handed_over) = self.handed_over.take() {
            lock(&self.exchange).client_resumed(if may_have_waited() { Instant::now() } else { handed_over });
        }
    }

    pub fn data(&mut self, bytes: &[u8]) {
        let (now, mut exchange) = (Instant::now(), lock(&self.exchange));
        exchange.response_body(bytes, now);
        exchange.client_blocked(now);
        self.handed_over = Some(now);
    }

    pub fn finish(&mut self, ending: Ending) {
        lock(&self.exchange).finish(ending, Instant::now());
    }

    /// The ending of a request that some deadline has cut off.
    pub fn timeout(&self) -> Ending {
        Ending::Failed(if self.is_past_deadline() { Cause::RequestTimeout } else { Cause::DrainTimeout })
    }

    fn is_past_deadline(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

impl Drop for Measurement {
    fn drop(&mut self) {
        let expired = self.is_past_deadline() || self.proxy.drain.stage() == Stage::Expired;
        self.finish(if expired { self.timeout() } else { Ending::ClientLeft });
    }
}
