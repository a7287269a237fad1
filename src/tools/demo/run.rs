//! Starts the server, the proxy and the users, sums up their traffic on the terminal, and stops them at a signal.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use super::users;
use crate::app::{Config, Serving, StartError};
use crate::sink::live::Recent;
use crate::support::client::Client;
use crate::support::net;
use crate::support::runtime::{RuntimeError, block_on, stop_signal};
use crate::support::text::terminal_safe;
use crate::support::tls::{Trust, TrustError};
use crate::tools::show::summary_line;
use crate::tools::sim::{self, SimSettings};

const FIRST_SUMMARY: Duration = Duration::from_secs(2);
const SUMMARY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error("can't start the demo: {0}")]
    System(#[from] io::Error),
    #[error(transparent)]
    Proxy(#[from] StartError),
    #[error(transparent)]
    Client(#[from] TrustError),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
}

/// The simulated server's port. The proxy's settings name it as the upstream, so it is bound first.
pub struct DemoServer {
    listener: TcpListener,
    pub url: String,
}

impl DemoServer {
    pub fn bind() -> Result<Self, DemoError> {
        let listener = net::listen((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self { url: format!("http://{}", listener.local_addr()?), listener })
    }
}

pub fn run(server: DemoServer, config: Config) -> Result<ExitCode, DemoError> {
    block_on(async {
        tokio::spawn(sim::serve(tokio::net::TcpListener::from_std(server.listener)?, SimSettings::default()));
        let client = Client::new(Trust::Nobody)?;
        let stop = stop_signal()?;
        let serving = Serving::start(config).await?;
        let listen = reachable(serving.app.listen);
        let admin = reachable(serving.app.admin);
        tracing::info!("simulated users are at work: open http://{admin}/ to watch, and press Ctrl-C to stop");
        tracing::info!(
            r#"to join in: curl -N http://{listen}/v1/chat/completions -d '{{"model":"mine","stream":true}}'"#
        );

        let users = users::start(&client, listen);
        let recent = serving.app.measuring.recent.clone();
        // The same signal starts the proxy's drain. The users leave at once, so that it has nothing to wait for.
        tokio::spawn(async move {
            tokio::select! {
                () = print_summaries(&recent) => {}
                () = stop => {}
            }
            drop(users);
        });
        Ok(serving.wait().await)
    })?
}

async fn print_summaries(recent: &Recent) {
    tokio::time::sleep(FIRST_SUMMARY).await;
    let mut told = BTreeSet::new();
    loop {
        let now = SystemTime::now();
        tracing::info!("{}", summary_line(&recent.summary(now)));
        // A finding's numbers grow for as long as it lasts, so each is told only once.
        for finding in recent.findings(now).list {
            if told.insert((finding.kind, finding.model, finding.labels)) {
                tracing::info!("{}", terminal_safe(&finding.text));
            }
        }
        tokio::time::sleep(SUMMARY_INTERVAL).await;
    }
}

/// A listener on every address is reached on loopback.
fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => address,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
    }
}
