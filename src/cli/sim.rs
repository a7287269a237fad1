//! The flags of `streamgauge sim`.

use std::net::SocketAddr;
use std::num::NonZero;
use std::process::ExitCode;
use std::time::Duration;

use super::error::CommandError;
use super::values::{parse_address, parse_slots, parse_token_time};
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
    #[arg(long, value_name = "N", default_value_t = SimSettings::default().slots, value_parser = parse_slots)]
    slots: usize,
    /// The time between two tokens of a stream that runs alone
    #[arg(long, value_name = "D", default_value = "20ms", value_parser = parse_token_time)]
    token_time: Duration,
    /// Read a prompt this many tokens at a time, so that it slows the other streams instead of freezing them
    #[arg(long, value_name = "TOKENS")]
    prefill_chunk: Option<NonZero<u64>>,
}

pub(super) fn run(args: SimArgs) -> Result<ExitCode, CommandError> {
    let SimArgs { listen, scenario, slots, token_time, prefill_chunk } = args;
    sim::run(listen, SimSettings { scenario, slots, token_time, prefill_chunk })
        .map_err(|error| CommandError::new(error.is_usage(), error))?;
    Ok(ExitCode::SUCCESS)
}
