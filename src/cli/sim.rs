//! The flags of `streamgauge sim` and `streamgauge demo`, which run the simulated server.

use std::net::SocketAddr;
use std::num::NonZero;
use std::process::ExitCode;
use std::time::Duration;

use clap::Arg;

use super::error::CommandError;
use super::serve;
use super::values::{parse_address, parse_count, parse_token_time};
use crate::tools::demo::{self, DemoError, DemoServer};
use crate::tools::sim::{self, Scenario, SimSettings};

#[derive(clap::Args)]
pub(super) struct SimArgs {
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8000", value_parser = parse_address)]
    listen: SocketAddr,
    /// Answer every request with this fixed reply, instead of acting like a batching server
    #[arg(long, value_name = "NAME")]
    scenario: Option<Scenario>,
    /// How many requests are generated at once; the rest queue
    #[arg(long, value_name = "N", default_value_t = SimSettings::default().slots, value_parser = parse_count)]
    slots: usize,
    /// The time between two tokens of a stream that runs alone
    #[arg(long, value_name = "D", default_value = "20ms", value_parser = parse_token_time)]
    token_time: Duration,
    /// Read a prompt this many tokens at a time, so that it slows the other streams instead of freezing them
    #[arg(long, value_name = "TOKENS")]
    prefill_chunk: Option<NonZero<u64>>,
    /// How many tokens of prompt the prefix cache holds; 0 turns it off
    #[arg(long, value_name = "N", default_value_t = SimSettings::default().cache_tokens)]
    cache_tokens: usize,
}

pub(super) fn run_sim(args: SimArgs) -> Result<ExitCode, CommandError> {
    let SimArgs { listen, scenario, slots, token_time, prefill_chunk, cache_tokens } = args;
    sim::run(listen, SimSettings { scenario, slots, token_time, prefill_chunk, cache_tokens })
        .map_err(|error| CommandError::new(error.is_usage(), error))?;
    Ok(ExitCode::SUCCESS)
}

// The proxy's own flags, with other defaults.
#[derive(clap::Args)]
#[group(skip)]
#[command(mut_args = with_demo_defaults)]
pub(super) struct DemoArgs {
    #[command(flatten)]
    proxy: serve::Args,
}

/// Defaults under which every generation metric has data soon, and a signal stops the demo promptly.
fn with_demo_defaults(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "upstream" | "upstream_ca" | "upstream_server_name" => flag.hide(true),
        "label" => flag.default_value("team=header:X-Team"),
        "slo" => flag.default_value("ttft=500ms,itl=50ms,e2el=10s"),
        "stall_after" => flag.default_value("3s"),
        "drain_delay" => flag.default_value("0s"),
        "drain_timeout" => flag.default_value("1s"),
        _ => flag,
    }
}

pub(super) fn run_demo(DemoArgs { mut proxy }: DemoArgs) -> Result<ExitCode, CommandError> {
    if proxy.upstream.is_some() {
        const FIX: &str = "the demo brings its own server; remove --upstream and STREAMGAUGE_UPSTREAM, \
            or leave out `demo` to measure a real one";
        return Err(CommandError::Usage(FIX.into()));
    }
    let server = DemoServer::bind()?;
    proxy.upstream = Some(server.url.clone());
    Ok(demo::run(server, proxy.into_config()?)?)
}

impl From<DemoError> for CommandError {
    fn from(error: DemoError) -> Self {
        match error {
            DemoError::Proxy(error) => error.into(),
            _ => Self::Other(error.to_string()),
        }
    }
}
