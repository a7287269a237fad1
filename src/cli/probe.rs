//! The flags of `streamgauge probe`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Map, Value};

use super::error::CommandError;
use super::report::SharedReportArgs;
use super::values::{parse_count, parse_object, parse_positive_duration, parse_rate, parse_time, parse_users};
use crate::observe::Api;
use crate::tools::probe::{self, Arrivals, DEFAULT_PROMPT, LoadLimits, ProbeOptions};
use crate::tools::report::TimeRange;
use crate::tools::sim::Scenario;

/// The exit status when a request was neither `completed` nor `empty`.
const REQUEST_FAILED: u8 = 2;

// --replay takes every name that follows it, so the usage puts the URL first.
#[derive(clap::Args)]
#[command(arg_required_else_help = true, override_usage = "streamgauge probe <URL|--scenario NAME> [OPTIONS]")]
pub(super) struct ProbeArgs {
    /// The server's base URL, with or without /v1, or the whole URL of one endpoint
    #[arg(required_unless_present = "scenario", conflicts_with = "scenario")]
    url: Option<String>,
    /// Probe a built-in simulated server that plays this scenario
    #[arg(long, value_name = "NAME", conflicts_with = "concurrency")]
    scenario: Option<Scenario>,
    /// The API to speak [default: by the URL's path, else chat; delta for --scenario]
    #[arg(long, value_parser = PossibleValuesParser::new(Api::ALL.iter().map(|api| api.name())).try_map(|name| name.parse::<Api>()))]
    api: Option<Api>,
    /// Send to the URL as it is, although its path is not a known endpoint's
    #[arg(long, conflicts_with = "scenario")]
    exact_url: bool,
    /// The model to ask for [default: the first that the server lists; for --replay, the log's]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// What to ask. Under load, each request puts a different number before it
    #[arg(long, value_name = "TEXT", default_value = DEFAULT_PROMPT)]
    prompt: String,
    /// Read the prompt from this file; - is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// The limit on each reply's tokens, on a generation API
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..))]
    max_tokens: u32,
    /// Ask for the whole reply at once
    #[arg(long)]
    no_stream: bool,
    /// A JSON object to merge into the request's body, such as {"ignore_eos":true}; null removes a key
    #[arg(long, value_name = "JSON", value_parser = parse_object)]
    body: Option<Map<String, Value>>,
    /// One more request header. Repeatable
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The environment variable that holds the API key [default: STREAMGAUGE_API_KEY, if it is set]
    #[arg(long, value_name = "VARIABLE")]
    api_key_env: Option<String>,
    /// Trust the CA certificates in this PEM file instead of the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The deadline for each request, body included [default: 5m; 250ms for --scenario timeout]
    #[arg(long, value_name = "D", value_parser = parse_positive_duration)]
    timeout: Option<Duration>,
    /// Count a finish reason and a clean end as the done signal
    #[arg(long)]
    accept_missing_done: bool,
    /// Sweep these numbers of simultaneous users, such as 1,2,4,8,16, and end with a report
    #[arg(long, value_name = "N,N,...", value_delimiter = ',', value_parser = parse_users)]
    concurrency: Vec<u64>,
    /// How many requests each user makes at each level of a sweep, at least 2; a lone user makes twice as many
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u64).range(2..=100_000))]
    rounds: u64,
    /// Append each request's record to this file
    #[arg(long, value_name = "PATH")]
    request_log: Option<PathBuf>,
    #[command(flatten)]
    report: SharedReportArgs,
    #[command(flatten)]
    open_loop: OpenLoopArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Open-loop load, which ends with a report")]
#[command(group = clap::ArgGroup::new("arrivals").conflicts_with_all(["scenario", "concurrency", "rounds"]))]
struct OpenLoopArgs {
    /// Send the conversations of these request logs, or a Mooncake or Azure trace, with made-up text; - is stdin
    #[arg(long, value_name = "LOG", num_args = 1.., group = "arrivals", conflicts_with_all = ["prompt", "prompt_file", "max_tokens"])]
    replay: Vec<PathBuf>,
    /// Replay this many times as fast [default: 1]
    #[arg(long, value_name = "FACTOR", value_parser = parse_rate, requires = "replay", conflicts_with = "rate")]
    speed: Option<f64>,
    /// Replay requests that arrived from this time on: 2026-01-31T12:00:00Z, or an age such as 1h
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "replay", conflicts_with = "rate")]
    since: Option<SystemTime>,
    /// Replay requests that arrived before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "replay", conflicts_with = "rate")]
    until: Option<SystemTime>,
    /// Send Poisson arrivals, this many a second on average
    #[arg(long, value_name = "N", value_parser = parse_rate, group = "arrivals")]
    rate: Option<f64>,
    /// Picks the arrivals of --rate; runs with the same seed have the same ones
    #[arg(long, value_name = "N", default_value_t = 0, requires = "rate", conflicts_with = "replay")]
    seed: u64,
    /// Stop sending after this many requests [default: 100 for --rate without --duration]
    #[arg(long, value_name = "N", value_parser = parse_count, requires = "arrivals")]
    requests: Option<usize>,
    /// Send only the requests that are due within this time
    #[arg(long, value_name = "D", value_parser = parse_positive_duration, requires = "arrivals")]
    duration: Option<Duration>,
    /// With this many requests open, the next one waits
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = parse_count, requires = "arrivals")]
    max_open: usize,
}

impl OpenLoopArgs {
    fn limits(&self) -> LoadLimits {
        LoadLimits { requests: self.requests, duration: self.duration, max_open: self.max_open }
    }

    fn arrivals(self) -> Option<Arrivals> {
        if self.replay.is_empty() {
            return self.rate.map(|rate| Arrivals::Poisson { rate, seed: self.seed });
        }
        let range = TimeRange { since: self.since, until: self.until };
        Some(Arrivals::Replay { logs: self.replay, range, speed: self.speed.unwrap_or(1.0) })
    }
}

pub(super) fn run(args: ProbeArgs) -> Result<ExitCode, CommandError> {
    let options = ProbeOptions {
        url: args.url,
        scenario: args.scenario,
        api: args.api,
        exact_url: args.exact_url,
        model: args.model,
        prompt: args.prompt,
        prompt_file: args.prompt_file,
        max_tokens: args.max_tokens,
        stream: !args.no_stream,
        extra_body: args.body.unwrap_or_default(),
        headers: args.header,
        api_key_variable: args.api_key_env,
        ca: args.ca,
        timeout: args.timeout,
        accept_missing_done: args.accept_missing_done,
        levels: args.concurrency,
        rounds: args.rounds,
        limits: args.open_loop.limits(),
        arrivals: args.open_loop.arrivals(),
        request_log: args.request_log,
        analysis: args.report.analysis(),
        output: args.report.output(),
    };
    let all_succeeded = probe::run(&options).map_err(|error| CommandError::new(error.is_usage(), error))?;
    Ok(if all_succeeded { ExitCode::SUCCESS } else { REQUEST_FAILED.into() })
}
