//! The forwarding threads, and the life of a client's connection.
//!
//! Each thread has its own runtime and its own upstream connections, so an event never changes
//! threads. The first also accepts, and deals connections out in turn.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::Proxy;
use super::forward::Forwarder;
use super::socket::{ClientSocket, LINGER, Link};
use super::upstream::{CONNECTION_WINDOW, MAX_HEAD, MAX_HEADERS, STREAM_WINDOW, Upstream};
use crate::proxy::drain::{Guard, Stage};
use crate::support::logging::Throttle;
use crate::support::net;
use crate::support::sync::Seldom;

const MAX_HTTP2_STREAMS: u32 = 4096;
/// Beyond this many clients being told that we are full, the rest are just closed.
const MAX_OPEN_REFUSALS: usize = 256;

const TOO_MANY_CONNECTIONS: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n\
    {\"error\":{\"message\":\"streamgauge: --max-connections is reached\",\"type\":\"overloaded\",\"code\":503}}";

struct Worker {
    runtime: Handle,
    forwarder: Arc<Forwarder>,
    http: auto::Builder<TokioExecutor>,
}

/// Dropping this cuts every open connection, and returns once each request has been recorded.
pub struct Workers {
    threads: Vec<(oneshot::Sender<()>, JoinHandle<()>)>,
    workers: Vec<Arc<Worker>>,
    proxy: Arc<Proxy>,
}

impl Workers {
    pub fn new(
        config: super::ProxySettings,
        recorder: Arc<crate::exchange::Recorder>,
        drain: Arc<super::Drain>,
    ) -> io::Result<Self> {
        let proxy = Arc::new(Proxy { config, recorder, drain });
        let mut all = Self { threads: Vec::new(), workers: Vec::new(), proxy };
        let http2_places = Arc::new(Semaphore::new(all.proxy.config.max_connections));
        for number in 0..all.proxy.config.threads {
            let upstream = Upstream::new(&all.proxy.config)?;
            let forwarder = Forwarder { proxy: all.proxy.clone(), upstream, http2_places: http2_places.clone() };
            all.add(number, Arc::new(forwarder))?;
        }
        Ok(all)
    }

    fn add(&mut self, number: usize, forwarder: Arc<Forwarder>) -> io::Result<()> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let http = http_settings(self.proxy.config.idle_timeout);
        self.workers.push(Arc::new(Worker { runtime: runtime.handle().clone(), forwarder, http }));
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name(format!("forward-{number}")).spawn(move || {
            let _ = runtime.block_on(stopped);
            // Drops every task, but does not wait for a name lookup that hangs.
            runtime.shutdown_background();
        })?;
        self.threads.push((stop, thread));
        Ok(())
    }

    pub fn serve(&self, listener: std::net::TcpListener) -> io::Result<()> {
        let first = &self.workers[0].runtime;
        let _context = first.enter();
        first.spawn(accept(TcpListener::from_std(listener)?, self.workers.clone(), self.proxy.clone()));
        Ok(())
    }

    pub fn runtimes(&self) -> Vec<Handle> {
        self.workers.iter().map(|worker| worker.runtime.clone()).collect()
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        for (stop, thread) in self.threads.drain(..) {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn http_settings(idle_timeout: Duration) -> auto::Builder<TokioExecutor> {
    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1()
        .timer(TokioTimer::new())
        .header_read_timeout(idle_timeout)
        .max_buf_size(MAX_HEAD)
        .max_headers(MAX_HEADERS)
        .preserve_header_case(true)
        .auto_date_header(false);
    http.http2()
        .max_concurrent_streams(MAX_HTTP2_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(MAX_HEAD as u32)
        .max_send_buf_size(MAX_HEAD)
        .auto_date_header(false);
    http
}

async fn accept(listener: TcpListener, workers: Vec<Arc<Worker>>, proxy: Arc<Proxy>) {
    static REFUSED: Throttle = Throttle::new();
    let places = Arc::new(Semaphore::new(proxy.config.max_connections));
    let refusals = Arc::new(Semaphore::new(MAX_OPEN_REFUSALS));
    for worker in workers.iter().cycle() {
        // Taken first, so that no drain can end between an accept and the connection's task.
        let mut guard = proxy.drain.connection();
        let stream = tokio::select! {
            biased;
            () = proxy.drain.reached(Stage::Closed) => return,
            stream = net::accept(&listener) => stream,
        };
        if proxy.drain.stage() < Stage::Closed {
            guard.mark_unchanged();
        }
        let Ok(place) = places.clone().try_acquire_owned() else {
            REFUSED.warn(format_args!(
                "refusing connections: --max-connections {} is reached",
                proxy.config.max_connections
            ));
            proxy.recorder.refused(None, 503);
            if let Ok(turn) = refusals.clone().try_acquire_owned() {
                tokio::spawn(refuse(stream, turn));
            }
            continue;
        };
        let Ok(stream) = stream.into_std() else { continue };
        let owner = worker.clone();
        worker.runtime.spawn(async move {
            if let Ok(link) = Link::new(stream, place) {
                serve_connection(link, &owner, guard).await;
            }
        });
    }
}

async fn refuse(mut stream: TcpStream, _turn: OwnedSemaphorePermit) {
    let answer = async {
        stream.write_all(TOO_MANY_CONNECTIONS).await?;
        stream.shutdown().await?;
        // Closing with the request unread would reset the connection, and lose the answer.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(LINGER, answer).await;
}

async fn serve_connection(link: Arc<Link>, worker: &Worker, guard: Guard) {
    let socket = ClientSocket::new(link.clone());
    let mut retire = Seldom::new(retirement(guard.clone(), link.clone(), worker.forwarder.proxy.config.idle_timeout));
    let forwarder = worker.forwarder.clone();
    let service = service_fn(move |request| Box::pin(forwarder.clone().forward(request, link.clone())));
    let mut connection = pin!(worker.http.serve_connection_with_upgrades(TokioIo::new(socket), service));
    let result = tokio::select! {
        biased;
        result = &mut connection => result,
        () = &mut retire => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    // Any other error has been recorded with its request, or had none.
    if let Some(error) = result.as_ref().err().and_then(|error| error.downcast_ref()) {
        count_if_refused(error, &worker.forwarder.proxy);
    }
}

/// hyper answers a head that it can't read by itself.
fn count_if_refused(error: &hyper::Error, proxy: &Proxy) {
    static REFUSED: Throttle = Throttle::new();
    if error.is_parse() {
        let too_large = if error.to_string().contains("URI") { 414 } else { 431 };
        proxy.recorder.refused(None, if error.is_parse_too_large() { too_large } else { 400 });
        REFUSED.warn(format_args!("refused a request: {error}"));
    }
}

/// When a connection should close once it is idle: on a drain, or if it never says anything.
async fn retirement(mut guard: Guard, link: Arc<Link>, idle_timeout: Duration) {
    if tokio::time::timeout(idle_timeout, guard.changed()).await.is_err() && link.has_served() {
        let _ = guard.changed().await;
    }
}
