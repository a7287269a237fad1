use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use super::read_ahead::ReadAhead;
use super::{Failure, parse_duration, parse_positive_duration};
use crate::record::Slo;
use crate::tools::report::log::Input;
use crate::tools::report::{Builder, Entry, Options, Report, view};
use crate::tools::show::{self, Progress};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Request logs, plain or compressed, in any order. With none, or with -, stdin is read
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// The length of the sliding window [default: a tenth of the logs' time]
    #[arg(long, value_name = "D", value_parser = parse_positive_duration)]
    window: Option<Duration>,
    /// How much of the start the sliding window leaves out [default: a tenth]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    warm_up: Option<Duration>,
    /// How much of the end it leaves out [default: a tenth]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    cool_down: Option<Duration>,
    #[command(flatten)]
    output: Output,
}

/// The flags that a sweep shares, since it ends with a report.
#[derive(clap::Args)]
pub(super) struct Output {
    /// Find the highest load within these limits: any of ttft=D,itl=D,e2el=D
    #[arg(long, value_name = "LIMITS")]
    pub slo: Option<Slo>,
    /// The percentage of requests that must be within --slo
    #[arg(long, value_name = "PERCENT", default_value = "95", value_parser = parse_percent, requires = "slo")]
    slo_target: f64,
    /// Also write the report, with plots, as one self-contained page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Print JSON instead of tables
    #[arg(long)]
    pub json: bool,
}

impl Output {
    pub fn options(&self) -> Options {
        Options { slo: self.slo, slo_target: self.slo_target, window: None, warm_up: None, cool_down: None }
    }

    /// Refuses, before any long work, a page that has no folder or would replace a log.
    pub fn check(&self, logs: &[PathBuf]) -> Result<(), Failure> {
        let Some(html) = &self.html else { return Ok(()) };
        let has_folder = html.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
        if !has_folder || html.is_dir() {
            return Err(Failure::Usage(format!("--html {html:?}: name a file in a folder that exists")));
        }
        // `--html *.jsonl` takes the first log for the page's name.
        let is_log = File::open(html)
            .is_ok_and(|file| html.is_file() && Input::default().read("", file.take(1 << 16), &mut |_| {}).is_ok());
        if is_log || logs.contains(html) {
            return Err(Failure::Usage(format!("--html {html:?} would replace a request log; name another file")));
        }
        Ok(())
    }

    pub fn write(&self, report: &Report) -> Result<(), Failure> {
        show::print(&if self.json { show::json(report) } else { view::text(report) }).map_err(Failure::Other)?;
        let Some(path) = &self.html else { return Ok(()) };
        fs::write(path, view::html(report)).map_err(|error| Failure::Other(format!("can't write {path:?}: {error}")))
    }
}

pub(super) fn run(mut args: Args) -> Result<ExitCode, Failure> {
    if args.logs.is_empty() {
        if io::stdin().is_terminal() {
            return Err(Failure::Usage("name a request log, or pipe one in: streamgauge report LOG...".into()));
        }
        args.logs.push("-".into());
    }
    args.output.check(&args.logs)?;
    let Args { window, warm_up, cool_down, .. } = args;
    let mut builder = Builder::new(Options { window, warm_up, cool_down, ..args.output.options() });
    let input = read_logs(&args.logs, &mut |entry| builder.add(entry))?;
    args.output.write(&builder.finish(input))?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn read_logs(paths: &[PathBuf], each: &mut dyn FnMut(&Entry<'_>)) -> Result<Input, Failure> {
    let (mut input, mut progress, mut seen, mut records) =
        (Input::default(), Progress::default(), BTreeSet::new(), 0u64);
    for (index, path) in paths.iter().enumerate() {
        let (name, source) = open(path)?;
        // Patterns that overlap would otherwise double a replica's throughput.
        if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            input.warnings.push(format!("{name} is named twice, and was read once"));
            continue;
        }
        let mut each = |entry: &Entry<'_>| {
            each(entry);
            records += 1;
            if records.is_multiple_of(4096) {
                progress.update(|| format!("{records} records, log {} of {}: {name}", index + 1, paths.len()));
            }
        };
        input.read(&name, source, &mut each).map_err(Failure::Other)?;
    }
    Ok(input)
}

/// A file, or stdin for `-`, and what to call it in a message.
pub(super) fn open(path: &Path) -> Result<(String, Box<dyn Read>), Failure> {
    if path == Path::new("-") {
        return Ok(("stdin".into(), Box::new(io::stdin().lock())));
    }
    let name = show::plain(&path.to_string_lossy());
    let file = File::open(path).map_err(|error| Failure::Other(format!("{name} can't be read: {error}")))?;
    Ok((name, Box::new(ReadAhead::new(file))))
}

fn parse_percent(text: &str) -> Result<f64, String> {
    // 0.99 is far more likely a share than a wish for one good request in a hundred.
    let percent = text.trim_end_matches('%').parse().ok().filter(|percent: &f64| *percent > 1.0 && *percent <= 100.0);
    percent
        .and_then(|percent| crate::tools::report::share(percent, 100.0))
        .ok_or_else(|| "write a percentage, such as 99".into())
}
