//! The flags of `streamgauge compare`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::error::CommandError;
use super::values::parse_positive_duration;
use crate::tools::compare::{self, CompareOptions};

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub(super) struct CompareArgs {
    /// The proxy's /metrics, as a URL or a saved file. Give two, the earlier first, for what came between
    #[arg(long, value_name = "URL|FILE", num_args = 1..=2, requires = "server")]
    proxy: Vec<String>,
    /// The server's /metrics, likewise. For an engine under Ray, give the node's metrics port
    #[arg(long, value_name = "URL|FILE", num_args = 1..=2, requires = "proxy")]
    server: Vec<String>,
    /// Scrape both URLs now and again after this long [default: totals since each one started]
    #[arg(long, value_name = "D", value_parser = parse_positive_duration, requires = "proxy")]
    window: Option<Duration>,
    /// Compare request by request, with the timings that the server put in its replies. - is stdin
    #[arg(long, value_name = "LOG", num_args = 1.., required_unless_present = "proxy")]
    request_log: Vec<PathBuf>,
    /// Count only this model, as far as the server's metrics tell models apart
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Trust the CA certificates in this PEM file instead of the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: CompareArgs) -> Result<ExitCode, CommandError> {
    let CompareArgs { proxy, server, window, request_log, model, ca, json } = args;
    let options = CompareOptions { proxy, server, window, request_logs: request_log, model, ca, json };
    compare::run(&options).map_err(|error| CommandError::new(error.is_usage(), error))?;
    Ok(ExitCode::SUCCESS)
}
