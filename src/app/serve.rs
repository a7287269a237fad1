//! The sidecar's life as a process, from start to the last signal.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::assembly::App;
use super::config::{Config, MeasuringConfig};
use super::error::StartError;
use crate::support::{logging, net};

/// A sidecar that is serving, and the signals that will stop it.
pub struct Serving {
    pub app: App,
    signals: StopSignals,
}

impl Serving {
    /// A signal meanwhile ends the process, as there is nothing to drain yet.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        // A container's first process loses each signal for which it has no handler, so these come first.
        let mut signals = StopSignals::catch()?;
        net::make_room_for_descriptors();
        prepare_process(&config.measuring)?;

        let (upstream, threads) = (config.proxy.upstream.url.clone(), config.proxy.threads);
        let app = tokio::select! {
            app = App::start(config) => app?,
            _ = signals.next() => {
                logging::flush_log();
                std::process::exit(0)
            }
        };
        tracing::info!("listening on http://{} and forwarding to {upstream} (threads: {threads})", app.listen);
        tracing::info!("metrics on http://{0}/metrics and the live page on http://{0}/", app.admin);
        Ok(Self { app, signals })
    }

    /// Serves until a signal, and then drains. A second signal exits at once.
    pub async fn wait(self) -> ExitCode {
        let Self { app, mut signals } = self;
        // The delay is for load balancers. Ctrl-C comes from a person, who has none to wait for.
        let with_delay = signals.next().await == SignalKind::terminate();
        tracing::info!("draining open requests; a second signal exits at once");
        let mut drain = std::pin::pin!(app.drain(with_delay));
        tokio::select! {
            () = &mut drain => ExitCode::SUCCESS,
            _ = signals.next() => std::process::exit(1),
        }
    }
}

/// Starts the log, and keeps what happens to the request log from ending the process. It needs a runtime.
pub fn prepare_process(config: &MeasuringConfig) -> io::Result<()> {
    logging::start_logging(config.log_level)?;
    // By default, a write past `ulimit -f` kills the process. With a handler, it fails like any other write.
    let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    // Log rotation often sends SIGHUP. We notice a rotation without it, so it only must not kill us.
    if config.request_log.as_ref().is_some_and(|log| log != Path::new("-")) {
        let _ = signal(SignalKind::hangup())?;
    }
    Ok(())
}

struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn catch() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) -> SignalKind {
        tokio::select! {
            _ = self.terminate.recv() => SignalKind::terminate(),
            _ = self.interrupt.recv() => SignalKind::interrupt(),
        }
    }
}
