//! The admin port: metrics, health, readiness, the drain hook and the live page.
//!
//! It runs on a background thread, so that a scrape never holds up a stream.

mod page;
mod respond;
mod scrapes;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use http_body_util::Either;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, CONTENT_ENCODING, HeaderValue, VARY};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::runtime::Handle;

pub use self::page::Feed;
use self::respond::{AdminResponse, respond, text};
use self::scrapes::{Gzipped, Scrapes, wants_gzip};
use crate::metrics::Metrics;
use crate::proxy::Drain;
use crate::sink::prometheus::{FirstCounts, SCRAPER_HEADER, ScrapeFormat, write_scrape};
use crate::support::net;
use crate::support::threads::lock;

/// Longer than the time between two scrapes, so that Prometheus keeps its connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// The most that a connection holds of a request's head, or of a reply that is not being read.
const BUFFER: usize = 64 << 10;
/// A forwarding thread that takes longer than this to run a task is not ready.
const RESPONSIVE: Duration = Duration::from_secs(2);

pub struct Admin {
    metrics: Arc<Metrics>,
    feed: Feed,
    drain: Arc<Drain>,
    forwarding_runtimes: Vec<Handle>,
    scrapes: Scrapes,
    first_counts: Mutex<FirstCounts>,
}

impl Admin {
    pub fn new(metrics: Arc<Metrics>, feed: Feed, drain: Arc<Drain>, forwarding_runtimes: Vec<Handle>) -> Self {
        Self { metrics, feed, drain, forwarding_runtimes, scrapes: Scrapes::default(), first_counts: Mutex::default() }
    }

    pub async fn serve(self, listener: TcpListener) {
        let admin = Arc::new(self);
        loop {
            let stream = net::accept(&listener).await;
            let Ok(peer) = stream.peer_addr() else { continue };
            let _ = stream.set_nodelay(true);
            let admin = admin.clone();
            tokio::spawn(async move {
                let service = service_fn(|request| async { Ok::<_, Infallible>(admin.answer(request, peer).await) });
                let mut http = http1::Builder::new();
                let _ = http
                    .timer(TokioTimer::new())
                    .max_buf_size(BUFFER)
                    .header_read_timeout(IDLE_TIMEOUT)
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
            });
        }
    }

    async fn answer(&self, request: Request<Incoming>, peer: SocketAddr) -> AdminResponse {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return text(
                StatusCode::METHOD_NOT_ALLOWED,
                "this is streamgauge's admin port; send inference requests to --listen\n",
            );
        }
        match request.uri().path() {
            "/metrics" => self.scrape(&request, peer),
            "/healthz" => text(StatusCode::OK, "ok\n"),
            "/readyz" => self.readiness().await,
            "/upstreamz" if self.feed.hangs.health(Instant::now()).is_hung() => {
                text(StatusCode::SERVICE_UNAVAILABLE, "hung: requests have waited for --hang-after with no progress\n")
            }
            "/upstreamz" => text(StatusCode::OK, "not hung\n"),
            "/drain" if self.drain.wait_for_quiet().await => text(StatusCode::OK, "no request is open\n"),
            "/drain" => text(StatusCode::OK, "--drain-timeout has passed with requests still open\n"),
            _ => page::answer(request.uri(), &self.feed).unwrap_or_else(|| {
                text(
                    StatusCode::NOT_FOUND,
                    "not found; this port has /, /metrics, /healthz, /readyz, /upstreamz and /drain\n",
                )
            }),
        }
    }

    fn scrape(&self, request: &Request<Incoming>, peer: SocketAddr) -> AdminResponse {
        let accept = request.headers().get(ACCEPT).and_then(|accept| accept.to_str().ok());
        let format = ScrapeFormat::negotiate(accept.unwrap_or_default());
        let now = SystemTime::now();
        let mut families = self.metrics.read(Instant::now());
        // In a drain this scrape may be the last, and what it lacks would then be lost.
        if request.headers().contains_key(SCRAPER_HEADER) && !self.drain.has_begun() {
            families = lock(&self.first_counts).hold_back(families, peer, now);
        }
        let pieces = write_scrape(format, families);
        let mut response = respond(StatusCode::OK, format.content_type(), "");
        response.headers_mut().insert(VARY, HeaderValue::from_static("Accept, Accept-Encoding"));
        let body = if wants_gzip(request.headers()) {
            response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            self.scrapes.send(Box::new(Gzipped::new(pieces)))
        } else {
            self.scrapes.send(Box::new(pieces.map(Ok)))
        };
        response.map(|_| Either::Right(body))
    }

    /// The upstream plays no part: while it is down, clients are better off with a counted 502.
    async fn readiness(&self) -> AdminResponse {
        if self.drain.has_begun() {
            return text(StatusCode::SERVICE_UNAVAILABLE, "draining\n");
        }
        for runtime in &self.forwarding_runtimes {
            if !matches!(tokio::time::timeout(RESPONSIVE, runtime.spawn(async {})).await, Ok(Ok(()))) {
                return text(StatusCode::SERVICE_UNAVAILABLE, "a forwarding thread does not respond\n");
            }
        }
        text(StatusCode::OK, "ready\n")
    }
}
