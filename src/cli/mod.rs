//! The command line: each command's flags, which are turned into options and handed on.

mod compare;
mod error;
mod measuring;
mod probe;
mod report;
mod serve;
mod sim;
mod tap;
mod values;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use error::{BAD_USAGE, CommandError};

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
    /// Measure a running server from its packets, with no proxy in its path
    Tap(Box<tap::TapArgs>),
    /// Run the proxy, a simulated server and simulated clients in one process
    Demo(Box<sim::DemoArgs>),
    /// Run the simulated inference server alone
    Sim(sim::SimArgs),
    /// Measure a server from a client's position, once or under load
    Probe(Box<probe::ProbeArgs>),
    /// Percentiles, system throughput and capacity from request logs
    Report(report::ReportArgs),
    /// Set the observed figures beside the server's own
    Compare(compare::CompareArgs),
    /// Print a shell's completion script, as in `source <(streamgauge completions bash)`
    Completions { shell: Shell },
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
        Some(Command::Tap(args)) => tap::run(*args),
        Some(Command::Demo(args)) => sim::run_demo(*args),
        Some(Command::Sim(args)) => sim::run_sim(args),
        Some(Command::Probe(args)) => probe::run(*args),
        Some(Command::Report(args)) => report::run(args),
        Some(Command::Compare(args)) => compare::run(args),
        Some(Command::Completions { shell }) => print_completions(shell),
    };
    crate::support::logging::flush_log();
    result.unwrap_or_else(CommandError::report)
}

fn print_completions(shell: Shell) -> Result<ExitCode, CommandError> {
    // `generate` panics if it can't write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "streamgauge", &mut script);
    io::stdout().write_all(&script).map_err(|error| CommandError::Other(format!("can't write the script: {error}")))?;
    Ok(ExitCode::SUCCESS)
}
