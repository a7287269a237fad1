//! The command line: one module for each command.

mod compare;
mod demo;
mod probe;
mod read_ahead;
mod report;
mod serve;
mod sim;

use std::io::Write;
use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};

/// `EX_USAGE` from sysexits.h.
const BAD_USAGE: u8 = 64;

/// A proxy that measures what the callers of an LLM inference server really experience.
///
/// Start it beside the server with --upstream URL, point clients at --listen, and scrape /metrics on
/// --admin-listen. To see it work without a server, run `streamgauge demo`.
#[derive(Parser)]
#[command(name = "streamgauge", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy, a simulated server and simulated clients in one process
    Demo(Box<demo::Args>),
    /// Run the simulated inference server alone
    Sim(sim::Args),
    /// Measure a server from a client's position, once or under rising load
    Probe(Box<probe::Args>),
    /// Percentiles, system throughput and capacity from request logs
    Report(report::Args),
    /// Set the observed figures beside the server's own
    Compare(compare::Args),
}

/// Why a command could not do its job.
#[derive(Debug)]
enum Failure {
    /// A bad flag or setting. The message names the flag and the fix.
    Usage(String),
    Other(String),
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { BAD_USAGE.into() } else { ExitCode::SUCCESS };
        }
    };
    let result = match cli.command {
        None => serve::run(cli.serve),
        Some(Command::Demo(args)) => demo::run(*args),
        Some(Command::Sim(args)) => sim::run(args),
        Some(Command::Probe(args)) => probe::run(*args),
        Some(Command::Report(args)) => report::run(args),
        Some(Command::Compare(args)) => compare::run(args),
    };
    crate::support::logging::flush_log();
    result.unwrap_or_else(|failure| {
        let (message, code) = match failure {
            Failure::Usage(message) => (message, BAD_USAGE.into()),
            Failure::Other(message) => (message, ExitCode::FAILURE),
        };
        let _ = writeln!(std::io::stderr(), "error: {message}");
        code
    })
}

/// A runtime on the calling thread.
fn runtime() -> Result<tokio::runtime::Runtime, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Failure::Other(format!("can't start the async runtime: {error}")))
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    // Bounded, so that adding one to an instant can't overflow.
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let duration = humantime::parse_duration(text).ok().filter(|&duration| duration <= YEAR);
    duration.ok_or_else(|| "write a number and a unit, such as 250ms, 30s or 5m, up to 365 days".into())
}

fn parse_positive_duration(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "it must be above zero, such as 30s".into())
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text.to_socket_addrs().into_iter().flatten();
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| "write HOST:PORT, such as 127.0.0.1:8800, 0.0.0.0:8800 or [::]:8800".into())
}
