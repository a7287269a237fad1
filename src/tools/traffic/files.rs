//! Reads traffic from logs or traces, which it tells apart by their content, and writes it as a trace.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Cursor, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::azure;
use super::builder::{NoRequests, TrafficBuilder};
use super::mooncake::{self, TraceFormat};
use super::shape::Traffic;
use super::trace::{Trace, TraceError};
use crate::support::text::{counted, percent, seconds};
use crate::tools::input::{InputError, SeenRequests, decode, open, read_logs_from};
use crate::tools::report::{TimeRange, starts_with_records};
use crate::tools::show::remark;

pub struct TraceOptions {
    /// `-` is stdout.
    pub path: PathBuf,
    pub format: TraceFormat,
    /// How many tokens a hash id stands for.
    pub block_size: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum TrafficError {
    #[error("--trace {0:?} would replace a request log; name another file")]
    TraceIsLog(PathBuf),
    #[error("can't write {0:?}: {1}")]
    Write(PathBuf, io::Error),
    #[error("{0} can't be replayed: {1}")]
    Trace(String, TraceError),
    #[error("{0} is not of the same kind as the file before it; give request logs, or traces of one kind")]
    MixedKinds(String),
    #[error("a Mooncake trace has no dates for --since and --until; use --duration or --requests")]
    NoDates,
    #[error("the trace has no request between --since and --until")]
    NoneInRange,
    #[error(transparent)]
    NoRequests(#[from] NoRequests),
    #[error(transparent)]
    Input(#[from] InputError),
}

impl TrafficError {
    /// Whether the command line is at fault.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::TraceIsLog(_) | Self::NoDates)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FileKind {
    Log,
    Mooncake,
    Azure,
}

/// More than one block of zstd, which must be whole to be read.
const PEEK_BYTES: u64 = 256 << 10;

/// A file that is open at its start. It may be a pipe, which can't be opened again.
struct Opened {
    name: String,
    kind: FileKind,
    bytes: Box<dyn Read>,
}

fn open_and_peek(path: &Path) -> Result<Opened, InputError> {
    let (name, mut bytes) = open(path)?;
    let mut start = Vec::new();
    if let Err(error) = bytes.by_ref().take(PEEK_BYTES).read_to_end(&mut start) {
        return Err(InputError::Unreadable { name, error });
    }
    let mut text = Vec::new();
    // The start of a compressed file ends in an error. If the file is at fault, its reader will say so.
    let _ = decode::text(&start[..]).and_then(|decoded| decoded.take(PEEK_BYTES).read_to_end(&mut text));
    let text = String::from_utf8_lossy(&text).to_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let kind = if has_any(&["started_at"]) {
        FileKind::Log
    } else if has_any(&["\"input_length\"", "\"output_length\"", "\"hash_ids\""]) {
        FileKind::Mooncake
    } else if text.lines().any(azure::is_header) {
        FileKind::Azure
    } else {
        FileKind::Log
    };
    Ok(Opened { name, kind, bytes: Box::new(Cursor::new(start).chain(bytes)) })
}

/// Says on stderr what it read, left out and estimated. Requests that come after `span` may be left out.
pub fn read(paths: &[PathBuf], range: TimeRange, span: Option<Duration>) -> Result<Traffic, TrafficError> {
    let first = paths.first().map(|path| open_and_peek(path)).transpose()?;
    let traffic = match first {
        Some(first) if first.kind != FileKind::Log => read_traces(first, &paths[1..], range, span)?,
        first => read_logs(first, paths, range)?,
    };
    for note in &traffic.notes {
        remark(note);
    }
    Ok(traffic)
}

fn read_logs(mut first: Option<Opened>, paths: &[PathBuf], range: TimeRange) -> Result<Traffic, TrafficError> {
    let mut builder = TrafficBuilder::new(range);
    let mut trace = None;
    let mut open_log = |path: &Path| {
        let Opened { name, kind, bytes } = first.take().map_or_else(|| open_and_peek(path), Ok)?;
        if kind != FileKind::Log {
            trace = Some(name.clone());
        }
        Ok((name, bytes))
    };
    let input =
        read_logs_from(paths, &mut open_log, &mut SeenRequests::default(), &mut |entry| builder.add(&entry.record));
    if let Some(name) = trace {
        return Err(TrafficError::MixedKinds(name));
    }
    let input = input?;
    let traffic = builder.finish()?;
    remark(&input.describe());
    Ok(traffic)
}

fn read_traces(
    first: Opened,
    others: &[PathBuf],
    range: TimeRange,
    span: Option<Duration>,
) -> Result<Traffic, TrafficError> {
    let first_kind = first.kind;
    if first_kind == FileKind::Mooncake && range.since.or(range.until).is_some() {
        return Err(TrafficError::NoDates);
    }
    let mut trace = Trace::new(span);
    for file in std::iter::once(Ok(first)).chain(others.iter().map(|path| open_and_peek(path))) {
        let Opened { name, kind, bytes } = file?;
        if kind != first_kind {
            return Err(TrafficError::MixedKinds(name));
        }
        let text = decode::text(bytes).map(BufReader::new).map_err(TraceError::from);
        let result = text.and_then(|text| match kind {
            FileKind::Azure => azure::read(text, range, &mut trace),
            _ => mooncake::read(text, &mut trace),
        });
        result.map_err(|error| TrafficError::Trace(name, error))?;
    }
    trace.finish().ok_or(TrafficError::NoneInRange)
}

pub fn write_trace(logs: &[PathBuf], range: TimeRange, options: &TraceOptions) -> Result<(), TrafficError> {
    let &TraceOptions { ref path, format, block_size } = options;
    // In `--trace *.jsonl` the shell makes the first log the trace's name.
    if starts_with_records(path) {
        return Err(TrafficError::TraceIsLog(path.clone()));
    }
    let traffic = read(logs, range, None)?;
    let written = if path == Path::new("-") {
        mooncake::write(&traffic, format, block_size, BufWriter::new(io::stdout()))
    } else {
        File::create(path).and_then(|file| mooncake::write(&traffic, format, block_size, BufWriter::new(file)))
    };
    match written {
        // A reader that has left, such as `head`, is not an error.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(error) => return Err(TrafficError::Write(path.clone(), error)),
        Ok(repeated_tokens) => describe_trace(&traffic, block_size, repeated_tokens),
    }
    Ok(())
}

fn describe_trace(traffic: &Traffic, block_size: u32, repeated_tokens: u64) {
    let requests = counted(traffic.requests.len() as u64, "request");
    let span = traffic.requests.last().map_or(0.0, |request| request.arrival.as_secs_f64());
    remark(&format!("Wrote {requests} over {}.", seconds(span)));

    let input: f64 = traffic.requests.iter().map(|request| f64::from(traffic.prompts.tokens(request.prompt))).sum();
    let cached: f64 = traffic.requests.iter().filter_map(|request| request.cached_tokens).map(f64::from).sum();
    let repeated = percent(repeated_tokens as f64 / input);
    if cached > 0.0 {
        remark(&format!(
            "{} of the input was cached, and blocks of {block_size} repeat {repeated}.",
            percent(cached / input)
        ));
    } else if repeated_tokens > 0 {
        remark(&format!("Blocks of {block_size} repeat {repeated} of the input."));
    }
    let models: BTreeSet<_> = traffic.requests.iter().filter_map(|request| request.caller.model.as_ref()).collect();
    if models.len() > 1 {
        remark(&format!("A trace names no model, so it pools the logs' {}.", models.len()));
    }
}
