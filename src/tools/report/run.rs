//! Reads the logs, and writes the report.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::baseline::{Gate, GateResult, GateRule, RunFigure, Runs, Side};
use super::builder::{Report, ReportBuilder};
use super::conversations::ConversationTally;
use super::front::FrontSample;
use super::options::{GroupKey, NoMatch, ReportOptions, ReportOutput, Selection};
use super::view;
use crate::tools::input::{InputError, InputStats, SeenRequests, read_logs, read_logs_noting};
use crate::tools::show::{self, PrintError};

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("--html {0:?}: name a file in a folder that exists")]
    HtmlHasNoFolder(PathBuf),
    #[error("--html {0:?} would replace a request log; name another file")]
    HtmlIsLog(PathBuf),
    #[error("can't write {0:?}: {1}")]
    WriteHtml(PathBuf, io::Error),
    #[error("--since must be earlier than --until")]
    EmptyRange,
    #[error("only one run can come from stdin; name the new run first: streamgauge report NEW... --baseline OLD...")]
    StdinTwice,
    #[error("--fail-on {0} needs a run to compare with; add --baseline LOG")]
    NoBaseline(String),
    #[error("--fail-on {0} needs limits to hold requests to; add them, as in --slo ttft=500ms")]
    NoSlo(String),
    #[error("only one of the logs and --front can come from stdin")]
    FrontFromStdinToo,
    #[error("--by conversation can't be used with --baseline, as two runs share no conversation")]
    ConversationsOfTwoRuns,
    #[error("--by conversation needs temporary files for this many; set TMPDIR to a folder with room: {0}")]
    TemporaryFile(io::Error),
    #[error(transparent)]
    NoMatch(#[from] NoMatch),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Print(#[from] PrintError),
}

impl ReportError {
    /// Whether the command line is at fault.
    pub fn is_usage(&self) -> bool {
        !matches!(
            self,
            Self::WriteHtml(..) | Self::TemporaryFile(_) | Self::NoMatch(_) | Self::Input(_) | Self::Print(_)
        )
    }
}

/// Returns the gate's result, if there is a gate.
pub fn run(options: ReportOptions) -> Result<Option<GateResult>, ReportError> {
    check_output(&options.output, &[&options.logs[..], &options.baseline, &options.front].concat())?;
    if options.range.is_empty() {
        return Err(ReportError::EmptyRange);
    }
    check_rules(&options)?;
    let gate = if options.baseline.is_empty() { report_one_run(options)? } else { report_two_runs(options)? };
    let Some(gate) = gate else { return Ok(None) };
    // In CI, stdout often goes to a file, and the exit status would then have no explanation.
    if gate.result != GateResult::Passed {
        show::remark(&view::in_brief(&gate));
    }
    Ok(Some(gate.result))
}

fn check_rules(options: &ReportOptions) -> Result<(), ReportError> {
    let has_slo = options.analysis.slo.is_some();
    for rule in &options.fail_on {
        match rule {
            GateRule::Slo if !has_slo => return Err(ReportError::NoSlo("slo".into())),
            GateRule::Limit(limit) if options.baseline.is_empty() => {
                return Err(ReportError::NoBaseline(limit.text.clone()));
            }
            GateRule::Limit(limit) if limit.figure == RunFigure::Goodput && !has_slo => {
                return Err(ReportError::NoSlo(limit.text.clone()));
            }
            _ => {}
        }
    }
    Ok(())
}

fn has_stdin(logs: &[PathBuf]) -> bool {
    logs.iter().any(|log| log == Path::new("-"))
}

fn report_one_run(options: ReportOptions) -> Result<Option<Gate>, ReportError> {
    let ReportOptions { logs, front, fail_on, range, by, lists_conversations, analysis, output, .. } = options;
    if has_stdin(&logs) && has_stdin(&front) {
        return Err(ReportError::FrontFromStdinToo);
    }
    let mut matcher = None;
    if !front.is_empty() {
        let mut sample = FrontSample::default();
        let input = read_logs(&front, &mut |entry| {
            if range.contains(entry.record.started_at) {
                sample.add(&entry.record);
            }
        })?;
        matcher = Some(sample.into_matcher(input));
    }
    let mut runs = (!fail_on.is_empty()).then(|| Runs::new(analysis, by.clone().unwrap_or(GroupKey::Model)));
    let mut conversations = lists_conversations.then(ConversationTally::default);
    let mut builder = ReportBuilder::selecting(analysis, range, by);
    let input = read_logs(&logs, &mut |entry| {
        builder.add(entry);
        let record = &entry.record;
        if !range.contains(record.started_at) {
            return;
        }
        if let Some(runs) = &mut runs {
            runs.add(Side::New, record);
        }
        if let Some(matcher) = &mut matcher {
            matcher.add(record);
        }
        if let Some(conversations) = &mut conversations {
            conversations.add(record);
        }
    })?;
    builder.check()?;
    let mut report = builder.finish_with_front(input, matcher.map(|matcher| matcher.finish()));
    report.gate = runs.map(|runs| runs.gate(&fail_on, &InputStats::default(), &report.input));
    report.conversations = conversations.map(|tally| tally.finish()).transpose().map_err(ReportError::TemporaryFile)?;
    if report.conversations.as_ref().is_some_and(|conversations| conversations.count == 0) {
        return Err(NoMatch::Conversation.into());
    }
    write(&report, &output)?;
    Ok(report.gate)
}

fn report_two_runs(options: ReportOptions) -> Result<Option<Gate>, ReportError> {
    let ReportOptions { logs, baseline, fail_on, range, by, lists_conversations, analysis, output, .. } = options;
    if has_stdin(&logs) && has_stdin(&baseline) {
        return Err(ReportError::StdinTwice);
    }
    if lists_conversations {
        return Err(ReportError::ConversationsOfTwoRuns);
    }
    let by = by.unwrap_or(GroupKey::Model);
    let mut runs = Runs::new(analysis, by.clone());
    let mut in_baseline = SeenRequests::default();
    let baseline_input =
        read_logs_noting(&baseline, &mut in_baseline, &mut |entry| runs.add(Side::Baseline, &entry.record))?;
    let mut selection = Selection::new(range, by);
    let mut records_in_baseline = 0;
    let mut input = read_logs(&logs, &mut |entry| {
        if !selection.admit(&entry.record) {
            return;
        }
        // A request log is appended to, so it may well begin with the baseline.
        if in_baseline.contains(&entry.record) {
            records_in_baseline += 1;
        } else {
            runs.add(Side::New, &entry.record);
        }
    })?;
    in_baseline.check()?;
    input.records_in_baseline = records_in_baseline;
    selection.check()?;

    let report = runs.finish(&fail_on, baseline_input, input);
    let page = |details| view::baseline_page(&report, &logs, &baseline, details);
    show::print(&if output.json { show::json(&report) } else { page(output.details).text() })?;
    write_html(&output, || view::html_of(&page(true)))?;
    Ok(report.gate)
}

/// Refuses, before any long work, a page that has no folder or would replace a log.
pub fn check_output(output: &ReportOutput, logs: &[PathBuf]) -> Result<(), ReportError> {
    let Some(html) = &output.html else { return Ok(()) };
    let has_folder = html.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
    if !has_folder || html.is_dir() {
        return Err(ReportError::HtmlHasNoFolder(html.clone()));
    }
    // In `--html *.jsonl` the shell makes the first log the page's name, and it is then not among `logs`.
    if logs.contains(html) || starts_with_records(html) {
        return Err(ReportError::HtmlIsLog(html.clone()));
    }
    Ok(())
}

pub fn starts_with_records(path: &Path) -> bool {
    path.is_file()
        && File::open(path).is_ok_and(|file| InputStats::default().read("", file.take(1 << 16), &mut |_| {}).is_ok())
}

pub fn write(report: &Report, output: &ReportOutput) -> Result<(), ReportError> {
    let text = if output.details { view::text } else { view::brief_text };
    show::print(&if output.json { show::json(report) } else { text(report) })?;
    write_html(output, || view::html(report))
}

fn write_html(output: &ReportOutput, html: impl FnOnce() -> String) -> Result<(), ReportError> {
    let Some(path) = &output.html else { return Ok(()) };
    fs::write(path, html()).map_err(|error| ReportError::WriteHtml(path.clone(), error))
}
