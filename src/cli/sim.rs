//! `streamgauge sim`: the simulated server alone.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::{Failure, parse_address, parse_duration, runtime};
use crate::tools::sim::{self, Scenario, Settings};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8000", value_parser = parse_address)]
    listen: SocketAddr,
    /// Answer every request with this fixed reply, instead of acting like a batching server
    #[arg(long, value_name = "NAME")]
    scenario: Option<Scenario>,
    /// How many requests are generated at once; the rest queue
    #[arg(long, value_name = "N", default_value_t = Settings::default().slots, value_parser = parse_slots)]
    slots: usize,
    /// The time between two tokens of a stream that runs alone
    #[arg(long, value_name = "D", default_value = "20ms", value_parser = parse_token_time)]
    token_time: Duration,
}

pub(super) fn run(args: Args) -> Result<ExitCode, Failure> {
    let Args { listen, scenario, slots, token_time } = args;
    runtime()?.block_on(async {
        let other = |error: io::Error| Failure::Other(format!("can't start the simulated server: {error}"));
        let mut terminate = signal(SignalKind::terminate()).map_err(other)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(other)?;
        let listener = sim::bind(listen).map_err(|error| {
            Failure::Usage(format!("can't listen on {listen} ({error}); choose another address with --listen"))
        })?;
        let address = listener.local_addr().map_err(other)?;
        let role = scenario.map_or_else(|| format!("{slots} slots"), |scenario| format!("scenario {scenario}"));
        let _ = writeln!(io::stderr(), "simulated server ({role}) listening on http://{address}");
        tokio::select! {
            () = sim::serve(listener, Settings { scenario, slots, token_time }) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn parse_slots(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&slots| slots > 0).ok_or("write a whole number above zero, such as 8")
}

fn parse_token_time(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|&time| time <= Duration::from_secs(3600))
        .ok_or_else(|| "it must be an hour or less, such as 20ms".into())
}
