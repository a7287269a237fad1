//! Joins the proxy to the diagnoses and sinks, and takes them down in order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::config::Config;
use super::error::StartError;
use super::measuring::{Measuring, default_instance};
use crate::proxy::{Drain, ProxySettings, Workers, leads_to_listener};
use crate::sink::hints::Hints;
use crate::sink::live::Recent;
use crate::support::memory::return_free_memory;
use crate::support::net;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

/// A running sidecar. Dropping it cuts all connections.
pub struct App {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    drain: Arc<Drain>,
    workers: Workers,
    pub measuring: Measuring,
}

impl App {
    /// Checks every setting before it binds a port.
    pub async fn start(Config { measuring: config, mut exchange, tokens, proxy }: Config) -> Result<Self, StartError> {
        if is_own_upstream(&proxy).await {
            return Err(StartError::Loop);
        }
        let mut measuring = Measuring::start(&config)?;
        let upstream = proxy.upstream.url.clone();
        measuring.add_sink(Arc::new(Hints::new(upstream.clone(), proxy.keep_host, config.admin_listen.port())));

        // The tokenizers may talk to the upstream too, so a bad CA file is named for what it is first.
        proxy.upstream.trust().client_config()?;
        let token_counter = measuring.start_counting(&tokens).await?;

        let listener = net::bind(proxy.listen).map_err(|error| StartError::Bind("--listen", error))?;
        let admin_listener =
            net::bind(config.admin_listen).map_err(|error| StartError::Bind("--admin-listen", error))?;
        let (listen, admin) = (listener.local_addr()?, admin_listener.local_addr()?);
        let instance = exchange.instance.get_or_insert_with(|| default_instance(listen.port()));
        measuring.add_otlp(config.otlp, instance, upstream)?;

        let drain = Drain::new(proxy.drain_delay, proxy.drain_timeout);
        let workers = Workers::start(listener, proxy, measuring.recorder(exchange, token_counter), drain.clone())?;
        measuring.background.spawn(return_memory_after_bursts(workers.burst_passed(), measuring.recent.clone()));
        measuring.serve_admin(admin_listener, listen, drain.clone(), workers.runtimes())?;
        Ok(Self { listen, admin, drain, workers, measuring })
    }

    /// Lets open requests finish, and writes their records. `/metrics` answers to the end.
    pub async fn drain(self, with_delay: bool) {
        self.drain.run(with_delay).await;
        let flush = move || {
            drop(self.workers);
            self.measuring.flush();
        };
        let _ = tokio::task::spawn_blocking(flush).await;
    }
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

async fn return_memory_after_bursts(burst_passed: Arc<Notify>, recent: Arc<Recent>) {
    loop {
        burst_passed.notified().await;
        // More of the burst is probably about to end.
        tokio::time::sleep(Duration::from_secs(1)).await;
        recent.reallocate();
        return_free_memory();
    }
}
