//! Builds the parts of the sidecar, joins them, and takes them down in order.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::{Notify, oneshot};

use super::admin::{Admin, Feed};
use super::config::Config;
use super::hang_log::log_hangs;
use crate::diagnose::conversations::ConversationMonitor;
use crate::diagnose::hang::HangMonitor;
use crate::diagnose::interference::InterferenceMonitor;
use crate::exchange::{Ledger, Recorder, Sink};
use crate::metrics::{Metrics, UnknownHistogram};
use crate::proxy::{Drain, ProxySettings, Workers, leads_to_listener};
use crate::record::Scope;
use crate::sink::diagnostics::Diagnostics;
use crate::sink::hints::Hints;
use crate::sink::live::Recent;
use crate::sink::otlp::Otlp;
use crate::sink::request_log::RequestLog;
use crate::support::log_file::LogFile;
use crate::support::memory::return_free_memory;
use crate::support::net::{self, BindError};
use crate::support::threads::{Priority, spawn_background};
use crate::support::tls::TrustError;
use crate::tokens::{TokenizerError, Tokens};

/// How long an exit waits for the last token counts, and then for each sink.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

/// All but `System` are the fault of a setting, and name its flag and the fix.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("--buckets: {0}")]
    Buckets(UnknownHistogram),
    #[error("--request-log: can't append to {0:?}: {1}; give a file in a writable folder, or - for stdout")]
    RequestLog(PathBuf, io::Error),
    #[error("--tokenizer: {0}")]
    Tokenizer(TokenizerError),
    #[error("--upstream is the --listen address itself; give the inference server's URL")]
    Loop,
    #[error("--upstream-ca: {0}")]
    Trust(#[from] TrustError),
    #[error("{0}: {1}")]
    Bind(&'static str, BindError),
    #[error("can't start: {0}")]
    System(#[from] io::Error),
}

impl From<TokenizerError> for StartError {
    fn from(error: TokenizerError) -> Self {
        match error {
            TokenizerError::Thread(error) => Self::System(error),
            error => Self::Tokenizer(error),
        }
    }
}

/// A running sidecar. Dropping it cuts all connections.
pub struct App {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    pub recent: Arc<Recent>,
    drain: Arc<Drain>,
    recorder: Arc<Recorder>,
    tokens: Option<Arc<Tokens>>,
    workers: Workers,
    _background: oneshot::Sender<()>,
}

impl App {
    /// Checks every setting before it binds a port.
    pub async fn start(mut config: Config) -> Result<Self, StartError> {
        if is_own_upstream(&config.proxy).await {
            return Err(StartError::Loop);
        }
        let (background, stop_background) = start_background()?;
        let ledger = Ledger::new(config.stall_after);
        let hangs = HangMonitor::new(config.hang_after, ledger.clone());
        let metrics =
            Arc::new(Metrics::new(&config.metrics, ledger.clone(), hangs.clone()).map_err(StartError::Buckets)?);
        let recent = Arc::new(Recent::default());

        let mut sinks: Vec<Arc<dyn Sink>> =
            vec![Arc::new(hangs.clone()), Arc::new(Diagnostics::default()), recent.clone(), metrics.clone()];
        if config.exchange.hashes_prompts {
            sinks.push(Arc::new(ConversationMonitor::default()));
        }
        if config.exchange.scope == Some(Scope::Engine) {
            sinks.push(Arc::new(InterferenceMonitor::default()));
        }
        let upstream = config.proxy.upstream.url.clone();
        sinks.push(Arc::new(Hints::new(upstream.clone(), config.proxy.keep_host, config.admin_listen.port())));
        if let Some(path) = config.request_log {
            let file = LogFile::open(&path).map_err(|error| StartError::RequestLog(path, error))?;
            sinks.push(Arc::new(RequestLog::start(file, ledger.clone())?));
        }

        // The tokenizers may talk to the upstream too, so a bad CA file is named for what it is first.
        config.proxy.upstream.trust().client_config()?;
        let tokens = Tokens::start(&config.tokens, &ledger, background.clone()).await?;
        let tokens = tokens.map(Arc::new);
        let token_counter = tokens.clone().map(|tokens| tokens as _);

        let listener = net::bind(config.proxy.listen).map_err(|error| StartError::Bind("--listen", error))?;
        let admin_listener =
            net::bind(config.admin_listen).map_err(|error| StartError::Bind("--admin-listen", error))?;
        let (listen, admin_address) = (listener.local_addr()?, admin_listener.local_addr()?);
        let instance = config.exchange.instance.get_or_insert_with(|| default_instance(listen.port()));
        if let Some(otlp) = Otlp::start(config.otlp, instance, upstream, metrics.clone(), &ledger)? {
            sinks.push(Arc::new(otlp));
        }

        let recorder = Arc::new(Recorder { settings: config.exchange, ledger: ledger.clone(), token_counter, sinks });
        let drain = Drain::new(config.proxy.drain_delay, config.proxy.drain_timeout);
        let workers = Workers::start(listener, config.proxy, recorder.clone(), drain.clone())?;
        background.spawn(log_hangs(hangs.clone(), config.hang_after));
        let feed =
            Feed { recent: recent.clone(), ledger, hangs, drain: drain.clone(), listen, findings: Default::default() };
        let admin = Admin::new(metrics, feed, drain.clone(), workers.runtimes());
        background.spawn(return_memory_after_bursts(workers.burst_passed()));
        let _context = background.enter();
        background.spawn(admin.serve(tokio::net::TcpListener::from_std(admin_listener)?));
        Ok(Self {
            listen,
            admin: admin_address,
            recent,
            drain,
            recorder,
            tokens,
            workers,
            _background: stop_background,
        })
    }

    /// Lets open requests finish, and writes their records. `/metrics` answers to the end.
    pub async fn drain(self, with_delay: bool) {
        self.drain.run(with_delay).await;
        let Self { workers, recorder, tokens, _background, .. } = self;
        let flush = move || {
            drop(workers);
            if let Some(tokens) = tokens {
                tokens.flush(FLUSH_TIMEOUT);
            }
            recorder.sinks.iter().for_each(|sink| sink.flush(FLUSH_TIMEOUT));
        };
        let _ = tokio::task::spawn_blocking(flush).await;
    }
}

/// A host with several engines has a proxy for each, on a port of its own. In Kubernetes, the usual name is the pod's.
fn default_instance(port: u16) -> String {
    const USUAL_PORT: u16 = 8800;
    if port == USUAL_PORT { net::host_name() } else { format!("{}:{port}", net::host_name()) }
}

/// A name that can't be looked up in time does not hold up the start, as each connection is checked too.
async fn is_own_upstream(settings: &ProxySettings) -> bool {
    let url = &settings.upstream.url;
    if url.port() != settings.listen.port() {
        return false;
    }
    let lookup = tokio::net::lookup_host((url.host(), url.port()));
    let Ok(Ok(mut addresses)) = tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await else { return false };
    addresses.any(|address| leads_to_listener(address, settings.listen))
}

async fn return_memory_after_bursts(burst_passed: Arc<Notify>) {
    loop {
        burst_passed.notified().await;
        // More of the burst is probably about to end.
        tokio::time::sleep(Duration::from_secs(1)).await;
        return_free_memory();
    }
}

/// The runtime for the admin port and for finding tokenizers. It stops when the sender is dropped.
fn start_background() -> io::Result<(Handle, oneshot::Sender<()>)> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let (stop, stopped) = oneshot::channel();
    spawn_background("admin", Priority::Normal, move || {
        let _ = runtime.block_on(stopped);
        runtime.shutdown_background();
    })?;
    Ok((handle, stop))
}
