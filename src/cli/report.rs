//! The flags of `streamgauge report`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use super::error::CommandError;
use super::values::{parse_duration, parse_percent, parse_positive_duration, parse_time};
use crate::record::Slo;
use crate::tools::report::baseline::{GateResult, GateRule};
use crate::tools::report::{self, Analysis, GroupKey, ReportOptions, ReportOutput, TimeRange};
use crate::tools::traffic::{self, TraceFormat, TraceOptions};

const GATE_FAILED: u8 = 3;
const GATE_NOT_JUDGED: u8 = 4;

// --baseline takes every name that follows it, so the usage puts the logs first.
#[derive(clap::Args)]
#[command(override_usage = "streamgauge report [LOG]... [OPTIONS]")]
pub(super) struct ReportArgs {
    /// Request logs, plain or compressed, in any order. With none, or with -, stdin is read
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// Set an earlier run's logs beside these, and say what changed. A record that is in both counts only there. --since and
    /// --until leave it whole
    #[arg(long, value_name = "LOG", num_args = 1.., conflicts_with_all = ["window", "warm_up", "cool_down"])]
    baseline: Vec<PathBuf>,
    /// Limits on how much worse than --baseline the run may be: ttft.p95=+10%,e2el.mean=+50ms,tps.p50=-10%,failed=+1%,
    /// or slo, which needs no baseline. Exits with 0 if the run and each group are within them and no more requests go
    /// unanswered, with 3 if worse beyond both a limit and the noise, and otherwise with 4
    #[arg(long, value_name = "LIMITS", value_delimiter = ',')]
    fail_on: Vec<GateRule>,
    /// The log of a proxy or probe further out, as before a gateway. Its requests are matched to those of the other logs,
    /// to show what the hops between add. Repeat it for several
    #[arg(long, value_name = "LOG", conflicts_with = "baseline")]
    front: Vec<PathBuf>,
    /// Compare requests by model, api, instance, input (the prompt's size) or the name of a label; repeat it for their
    /// combinations. With conversation, list those that waited longest [default: model]
    #[arg(long, value_name = "KEY")]
    by: Vec<String>,
    /// Keep requests that arrived from this time on: 2026-01-31T12:00:00Z, or an age such as 1h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Keep requests that arrived before this time, which is written likewise
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<SystemTime>,
    /// The length of the sliding window [default: a tenth of the logs' time]
    #[arg(long, value_name = "D", value_parser = parse_positive_duration)]
    window: Option<Duration>,
    /// How much of the start the sliding window leaves out [default: a tenth]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    warm_up: Option<Duration>,
    /// How much of the end it leaves out [default: a tenth]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    cool_down: Option<Duration>,
    /// Write the traffic's shape for a load tool to this file, instead of a report; - is stdout
    #[arg(long, value_name = "FILE", conflicts_with_all = ["baseline", "front", "fail_on", "by", "details", "slo", "html", "json", "window", "warm_up", "cool_down"])]
    trace: Option<PathBuf>,
    /// The tool that will read --trace
    #[arg(long, value_name = "TOOL", default_value = "aiperf", requires = "trace")]
    trace_format: TraceFormat,
    /// The tokens that each hash id of --trace stands for; give the tool the same number
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = clap::value_parser!(u32).range(1..), requires = "trace")]
    trace_block_size: u32,
    #[command(flatten)]
    shared: SharedReportArgs,
}

/// The flags that a sweep shares, since it ends with a report.
#[derive(clap::Args)]
pub(super) struct SharedReportArgs {
    /// Count the requests within these limits, and find the highest load that meets them: any of ttft=D,itl=D,e2el=D
    #[arg(long, value_name = "LIMITS")]
    slo: Option<Slo>,
    /// The percentage of requests that must be within --slo
    #[arg(long, value_name = "PERCENT", default_value = "95", value_parser = parse_percent, requires = "slo")]
    slo_target: f64,
    /// Also write the report as one self-contained HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print every table, and not only one screen
    #[arg(long)]
    details: bool,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
}

impl SharedReportArgs {
    pub fn analysis(&self) -> Analysis {
        Analysis { slo: self.slo, slo_target: self.slo_target, window: None, warm_up: None, cool_down: None }
    }

    pub fn output(self) -> ReportOutput {
        ReportOutput { json: self.json, details: self.details, html: self.html }
    }
}

pub(super) fn run(mut args: ReportArgs) -> Result<ExitCode, CommandError> {
    if args.logs.is_empty() {
        if io::stdin().is_terminal() {
            return Err(CommandError::Usage("name a request log, or pipe one in: streamgauge report LOG...".into()));
        }
        args.logs.push("-".into());
    }
    if let Some(path) = args.trace {
        let options = TraceOptions { path, format: args.trace_format, block_size: args.trace_block_size };
        let range = TimeRange { since: args.since, until: args.until };
        traffic::write_trace(&args.logs, range, &options)
            .map_err(|error| CommandError::new(error.is_usage(), error))?;
        return Ok(ExitCode::SUCCESS);
    }
    let ReportArgs { logs, baseline, front, fail_on, by, since, until, window, warm_up, cool_down, shared, .. } = args;
    let analysis = Analysis { window, warm_up, cool_down, ..shared.analysis() };
    let (conversation, keys): (Vec<_>, Vec<_>) = by.into_iter().partition(|key| key == "conversation");
    let options = ReportOptions {
        logs,
        baseline,
        front,
        fail_on,
        range: TimeRange { since, until },
        by: GroupKey::named(&keys),
        lists_conversations: !conversation.is_empty(),
        analysis,
        output: shared.output(),
    };
    let gate = report::run(options).map_err(|error| CommandError::new(error.is_usage(), error))?;
    Ok(match gate {
        None | Some(GateResult::Passed) => ExitCode::SUCCESS,
        Some(GateResult::Failed) => GATE_FAILED.into(),
        Some(GateResult::NotJudged) => GATE_NOT_JUDGED.into(),
    })
}
