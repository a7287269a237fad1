//! The flags of `streamgauge tap`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, value_parser};

use super::error::CommandError;
use super::measuring::MeasuringArgs;
use crate::app::TappedPort;
use crate::observe::{LabelRule, LabelSource};
use crate::record::{Scope, Source};
use crate::support::client::Origin;
use crate::tools::tap::{self, TapError};

const MAX_PORTS: usize = 256;

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_args = with_tap_help)]
pub(super) struct TapArgs {
    /// The port that the server listens on; repeatable, and each port is one engine
    #[arg(long, env = "STREAMGAUGE_TAP_PORT", value_name = "N", required = true, value_delimiter = ',', value_parser = value_parser!(u16).range(1..))]
    port: Vec<u16>,
    /// Read this pcap or pcapng file instead of watching, and exit at its end; - is stdin
    #[arg(long, value_name = "FILE")]
    read: Option<PathBuf>,
    #[command(flatten)]
    measuring: MeasuringArgs,
}

fn with_tap_help(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "scope" => flag.help("Whether each port is one engine, or leads to several [default: engine]"),
        _ => flag,
    }
}

pub(super) fn run(TapArgs { port: mut ports, read, measuring }: TapArgs) -> Result<ExitCode, CommandError> {
    ports.sort_unstable();
    ports.dedup();
    if ports.len() > MAX_PORTS {
        return Err(CommandError::Usage(format!("--port: one tap watches at most {MAX_PORTS}; start another")));
    }
    let tapped = ports.iter().map(|&port| tapped_port(&measuring, port, ports.len() > 1, read.is_some()));
    let tapped = tapped.collect::<Result<Vec<_>, _>>()?;
    let config = measuring.config(&tapped[0].exchange)?;
    match read {
        Some(path) => tap::read(&path, config, tapped)?,
        None => tap::watch(config, tapped)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn tapped_port(
    args: &MeasuringArgs,
    port: u16,
    is_one_of_several: bool,
    is_file: bool,
) -> Result<TappedPort, CommandError> {
    // All the engines' metrics are in one scrape, where only a label can tell them apart.
    let label =
        is_one_of_several.then(|| LabelRule { name: "port".into(), source: LabelSource::Fixed(port.to_string()) });
    let mut exchange = args.exchange_settings(Source::Tap, Scope::Engine, label)?;
    exchange.engine_port = Some(port);
    if is_one_of_several {
        exchange.instance = exchange.instance.map(|name| format!("{name}:{port}"));
    }

    let url =
        format!("http://localhost:{port}").parse().map_err(|error| CommandError::Other(format!("--port: {error}")))?;
    let mut tokens = args.token_settings(Origin { url, ca_file: None, server_name: None, http2: false })?;
    if is_file {
        tokens.leave_server_alone();
    }
    Ok(TappedPort { port, exchange, tokens })
}

impl From<TapError> for CommandError {
    fn from(error: TapError) -> Self {
        match error {
            TapError::Start(error) => error.into(),
            _ => Self::Other(error.to_string()),
        }
    }
}
