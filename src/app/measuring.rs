//! All that is the same whether requests come from the proxy or the tap: the diagnoses, the sinks and the admin port.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::admin::{Admin, Feed};
use super::config::MeasuringConfig;
use super::error::StartError;
use super::hang_log::log_hangs;
use crate::diagnose::conversations::ConversationMonitor;
use crate::diagnose::hang::HangMonitor;
use crate::diagnose::interference::InterferenceMonitor;
use crate::exchange::{ExchangeSettings, Ledger, Recorder, Sink, TokenCounter};
use crate::metrics::Metrics;
use crate::proxy::Drain;
use crate::record::Scope;
use crate::sink::diagnostics::Diagnostics;
use crate::sink::live::Recent;
use crate::sink::otlp::{Otlp, OtlpSettings};
use crate::sink::request_log::RequestLog;
use crate::support::log_file::LogFile;
use crate::support::net;
use crate::support::threads::{Priority, spawn_background};
use crate::support::url::BaseUrl;
use crate::tokens::{self, Tokens};

/// How long an exit waits for the last token counts, and then for each sink.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// Dropping it closes the admin port.
pub struct Measuring {
    pub recent: Arc<Recent>,
    /// For the admin port and for finding tokenizers.
    pub background: Handle,
    ledger: Arc<Ledger>,
    hangs: HangMonitor,
    hang_after: Duration,
    metrics: Arc<Metrics>,
    /// Those that all engines share.
    sinks: Vec<Arc<dyn Sink>>,
    tokens: Vec<Arc<Tokens>>,
    _stop_background: oneshot::Sender<()>,
}

impl Measuring {
    pub fn start(config: &MeasuringConfig) -> Result<Self, StartError> {
        let (background, _stop_background) = start_background()?;
        let (ledger, hang_after) = (Ledger::new(config.stall_after), config.hang_after);
        let hangs = HangMonitor::new(hang_after, ledger.clone());
        let metrics =
            Arc::new(Metrics::new(&config.metrics, ledger.clone(), hangs.clone()).map_err(StartError::Buckets)?);
        let recent = Arc::new(Recent::default());
        let mut sinks: Vec<Arc<dyn Sink>> =
            vec![Arc::new(hangs.clone()), Arc::new(Diagnostics::default()), recent.clone(), metrics.clone()];
        if let Some(path) = &config.request_log {
            let file = LogFile::open(path).map_err(|error| StartError::RequestLog(path.clone(), error))?;
            sinks.push(Arc::new(RequestLog::start(file, ledger.clone())?));
        }
        Ok(Self { recent, background, ledger, hangs, hang_after, metrics, sinks, tokens: Vec::new(), _stop_background })
    }

    /// Only the recorders that are made after this have it.
    pub fn add_sink(&mut self, sink: Arc<dyn Sink>) {
        self.sinks.push(sink);
    }

    pub fn add_otlp(&mut self, settings: OtlpSettings, instance: &str, upstream: BaseUrl) -> io::Result<()> {
        if let Some(otlp) = Otlp::start(settings, instance, upstream, self.metrics.clone(), &self.ledger)? {
            self.add_sink(Arc::new(otlp));
        }
        Ok(())
    }

    pub async fn start_counting(
        &mut self,
        settings: &tokens::Settings,
    ) -> Result<Option<Arc<dyn TokenCounter>>, StartError> {
        let tokens = Tokens::start(settings, &self.ledger, self.background.clone()).await?.map(Arc::new);
        self.tokens.extend(tokens.clone());
        Ok(tokens.map(|tokens| tokens as _))
    }

    /// For the requests of one engine or pool, whose cache and batches are its own.
    pub fn recorder(&self, settings: ExchangeSettings, token_counter: Option<Arc<dyn TokenCounter>>) -> Arc<Recorder> {
        let mut sinks = self.sinks.clone();
        if settings.hashes_prompts {
            sinks.push(Arc::new(ConversationMonitor::new(self.ledger.clone())));
        }
        if settings.scope == Some(Scope::Engine) {
            sinks.push(Arc::new(InterferenceMonitor::new(self.ledger.clone())));
        }
        Arc::new(Recorder { settings, ledger: self.ledger.clone(), token_counter, sinks })
    }

    /// `listen` is where clients connect, and `workers` are the runtimes that must respond for it to be ready.
    pub fn serve_admin(
        &self,
        listener: TcpListener,
        listen: SocketAddr,
        drain: Arc<Drain>,
        workers: Vec<Handle>,
    ) -> io::Result<()> {
        self.background.spawn(log_hangs(self.hangs.clone(), self.hang_after));
        let (recent, ledger, hangs) = (self.recent.clone(), self.ledger.clone(), self.hangs.clone());
        let feed = Feed { recent, ledger, hangs, drain: drain.clone(), listen, findings: Default::default() };
        let admin = Admin::new(self.metrics.clone(), feed, drain, workers);
        let _context = self.background.enter();
        self.background.spawn(admin.serve(tokio::net::TcpListener::from_std(listener)?));
        Ok(())
    }

    /// Blocks until the records so far have their counts and are in the request log.
    pub fn catch_up(&self) {
        self.tokens.iter().for_each(|tokens| _ = tokens.wait_until_idle(FLUSH_TIMEOUT));
        self.sinks.iter().for_each(|sink| sink.catch_up(FLUSH_TIMEOUT));
    }

    /// Blocks until all is written and sent. Call it once, when no more requests will end.
    pub fn flush(&self) {
        self.tokens.iter().for_each(|tokens| tokens.flush(FLUSH_TIMEOUT));
        self.sinks.iter().for_each(|sink| sink.flush(FLUSH_TIMEOUT));
    }
}

/// A host with several engines has a port for each. In Kubernetes, the usual name is the pod's.
pub fn default_instance(port: u16) -> String {
    const USUAL_PORT: u16 = 8800;
    if port == USUAL_PORT { net::host_name() } else { format!("{}:{port}", net::host_name()) }
}

/// The runtime stops when the sender is dropped.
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
