//! Builds the parts of the proxy, joins them, and takes them down in order.

mod admin;
pub mod config;
mod recorder;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use self::recorder::Recorder;
use crate::app::admin::Admin;
use crate::app::config::Config;
use crate::proxy::drain::Drain;
use crate::proxy::{Proxy, Workers};
use crate::sink::live::Recent;
use crate::sink::prometheus::Metrics;
use crate::support::net;
use crate::support::threads::{Share, spawn_background};
use crate::tokens::{Hub, Tokens};

/// How long an exit waits for the last token counts, and then for the request log.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);

/// A running proxy. Dropping it cuts all connections.
pub struct App {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    pub metrics: Arc<Metrics>,
    pub recent: Arc<Recent>,
    proxy: Arc<Proxy>,
    recorder: Arc<Recorder>,
    workers: Workers,
    _background: oneshot::Sender<()>,
}

impl App {
    /// Checks every setting before it binds a port. An error names the flag and the fix.
    pub async fn start(config: Config, hub: Hub) -> Result<Self, String> {
        let (background, stop_background) =
            start_background().map_err(|error| format!("can't start a thread: {error}"))?;
        let metrics = Arc::new(Metrics::new(&config.metrics).map_err(|error| format!("--buckets: {error}"))?);
        let recent = Arc::new(Recent::default());
        let recorder = Arc::new(Recorder::new(config.request_log.as_deref(), metrics.clone(), recent.clone())?);
        let upstream = crate::support::client::Origin {
            url: config.upstream.clone(),
            ca_file: config.upstream_ca.clone(),
            http2: config.upstream_http2,
        };
        let tokenizers = crate::tokens::Settings {
            tokenizers: config.tokenizers.clone(),
            upstream,
            key: config.tokenizer_key.clone(),
        };
        let tokens = Tokens::load(&tokenizers, hub, background.clone())
            .await
            .map_err(|error| format!("--tokenizer: {error}"))?;
        let drain = Drain::new(config.drain_delay, config.drain_timeout);

        let finish = recorder.clone();
        let finish = Arc::new(move |observation, tokens, meter| finish.record(observation, tokens, meter));
        let proxy = Arc::new(Proxy { config, metrics: metrics.clone(), tokens, drain: drain.clone(), finish });
        let workers = Workers::new(proxy.clone())?;
        let admin = Admin {
            metrics: metrics.clone(),
            recent: recent.clone(),
            drain,
            forwarding_runtimes: workers.runtimes(),
            scrapes: Default::default(),
        };

        let listener = net::bind("--listen", proxy.config.listen)?;
        let admin_listener = net::bind("--admin-listen", proxy.config.admin_listen)?;
        let serve = || -> std::io::Result<(SocketAddr, SocketAddr)> {
            let addresses = (listener.local_addr()?, admin_listener.local_addr()?);
            workers.serve(listener)?;
            let _context = background.enter();
            background.spawn(admin.serve(tokio::net::TcpListener::from_std(admin_listener)?));
            Ok(addresses)
        };
        let (listen, admin) = serve().map_err(|error| format!("can't listen: {error}"))?;
        Ok(Self { listen, admin, metrics, recent, proxy, recorder, workers, _background: stop_background })
    }

    /// Lets open requests finish, and writes their records. `/metrics` answers to the end.
    pub async fn drain(self, with_delay: bool) {
        self.proxy.drain.run(with_delay).await;
        let Self { workers, proxy, recorder, _background, .. } = self;
        let flush = move || {
            drop(workers);
            proxy.tokens.iter().for_each(|tokens| tokens.flush(FLUSH_PATIENCE));
            recorder.flush(FLUSH_PATIENCE);
        };
        let _ = tokio::task::spawn_blocking(flush).await;
    }
}

/// The runtime for the admin port and for finding tokenizers. It stops when the sender is dropped.
fn start_background() -> std::io::Result<(Handle, oneshot::Sender<()>)> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let (stop, stopped) = oneshot::channel();
    spawn_background("admin", Share::Least, move || {
        let _ = runtime.block_on(stopped);
        runtime.shutdown_background();
    })?;
    Ok((handle, stop))
}
