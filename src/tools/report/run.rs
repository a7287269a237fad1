//! Reads the logs, and writes the report.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use super::builder::{Report, ReportBuilder};
use super::options::{ReportOptions, ReportOutput};
use super::selection::NoMatch;
use super::view;
use crate::tools::input::{InputError, InputStats, read_logs};
use crate::tools::show::{self, PrintError};

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("name a request log, or pipe one in: streamgauge report LOG...")]
    NoLog,
    #[error("--html {0:?}: name a file in a folder that exists")]
    HtmlHasNoFolder(PathBuf),
    #[error("--html {0:?} would replace a request log; name another file")]
    HtmlIsLog(PathBuf),
    #[error("can't write {0:?}: {1}")]
    WriteHtml(PathBuf, io::Error),
    #[error("--since must be earlier than --until")]
    EmptyRange,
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
        matches!(self, Self::NoLog | Self::EmptyRange | Self::HtmlHasNoFolder(_) | Self::HtmlIsLog(_))
    }
}

pub fn run(options: ReportOptions) -> Result<(), ReportError> {
    let ReportOptions { mut logs, range, by, analysis, output } = options;
    if logs.is_empty() {
        if io::stdin().is_terminal() {
            return Err(ReportError::NoLog);
        }
        logs.push("-".into());
    }
    check_output(&output, &logs)?;
    if range.is_empty() {
        return Err(ReportError::EmptyRange);
    }
    let mut builder = ReportBuilder::selecting(analysis, range, by);
    let input = read_logs(&logs, &mut |entry| builder.add(entry))?;
    builder.check()?;
    write(&builder.finish(input), &output)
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

fn starts_with_records(path: &Path) -> bool {
    path.is_file()
        && File::open(path).is_ok_and(|file| InputStats::default().read("", file.take(1 << 16), &mut |_| {}).is_ok())
}

pub fn write(report: &Report, output: &ReportOutput) -> Result<(), ReportError> {
    show::print(&if output.json { show::json(report) } else { view::text(report) })?;
    if let Some(path) = &output.html {
        fs::write(path, view::html(report)).map_err(|error| ReportError::WriteHtml(path.clone(), error))?;
    }
    Ok(())
}
