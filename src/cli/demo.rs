//! `streamgauge demo`: the proxy between a simulated server and simulated users.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use clap::Arg;
use tokio::signal::unix::{SignalKind, signal};

use super::{Failure, runtime, serve};
use crate::sink::live::Recent;
use crate::support::client::Client;
use crate::support::tls::Trust;
use crate::tools::demo::{line, users};
use crate::tools::sim;

const FIRST_SUMMARY: Duration = Duration::from_secs(2);
const SUMMARY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_args = suit_the_demo)]
pub(super) struct DemoArgs {
    #[command(flatten)]
    proxy: serve::Args,
}

/// Defaults under which every metric has data soon, and a signal stops the demo promptly.
fn suit_the_demo(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "upstream" | "upstream_ca" => flag.hide(true),
        "slo" => flag.default_value("ttft=500ms,itl=50ms,e2el=10s"),
        "stall_after" => flag.default_value("3s").help("Silence after which a request counts as stalled"),
        "drain_delay" => flag.default_value("0s"),
        "drain_timeout" => flag.default_value("1s"),
        _ => flag,
    }
}

pub(super) fn run(DemoArgs { mut proxy }: DemoArgs) -> Result<ExitCode, Failure> {
    if proxy.upstream.is_some() {
        const FIX: &str = "the demo brings its own server; remove --upstream and STREAMGAUGE_UPSTREAM, \
            or leave out `demo` to measure a real one";
        return Err(Failure::Usage(FIX.into()));
    }
    runtime()?.block_on(async {
        let failed = |error: io::Error| Failure::Other(format!("can't start the demo: {error}"));
        let listener = sim::bind((Ipv4Addr::LOCALHOST, 0).into()).map_err(failed)?;
        proxy.upstream = Some(format!("http://{}", listener.local_addr().map_err(failed)?));
        tokio::spawn(sim::serve(listener, sim::Settings::default()));

        let config = proxy.into_config()?;
        let client = Client::new(Trust::Nobody).map_err(|error| Failure::Other(error.to_string()))?;
        let mut terminate = signal(SignalKind::terminate()).map_err(failed)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(failed)?;
        let serving = crate::app::Serving::start(config).await?;
        let (listen, admin) = (reachable(serving.app.listen), reachable(serving.app.admin));
        tracing::info!("simulated users are at work: open http://{admin}/ to watch, and press Ctrl-C to stop");
        tracing::info!(
            r#"to join in: curl -N http://{listen}/v1/chat/completions -d '{{"model":"mine","stream":true}}'"#
        );

        let (users, recent) = (users::start(&client, listen), serving.app.recent.clone());
        // The users leave at the signal that starts the drain, which then has nothing to wait for.
        tokio::spawn(async move {
            tokio::select! {
                () = print_summaries(&recent) => {}
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            drop(users);
        });
        Ok(serving.wait().await)
    })
}

async fn print_summaries(recent: &Recent) {
    tokio::time::sleep(FIRST_SUMMARY).await;
    loop {
        tracing::info!("{}", line::summarise(&recent.summary(SystemTime::now())));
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
