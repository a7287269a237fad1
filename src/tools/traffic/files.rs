//! Reads traffic from logs, and writes it as a Mooncake trace.
//!
//! A trace has one request a line, with an id for each block of its prompt. Prompts that start alike share ids, so only
//! whole blocks are repeated.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::builder::{NoRequests, TrafficBuilder};
use super::shape::Traffic;
use crate::support::text::{counted, percent, seconds};
use crate::tools::input::{InputError, read_logs};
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
    #[error(transparent)]
    NoRequests(#[from] NoRequests),
    #[error(transparent)]
    Input(#[from] InputError),
}

impl TrafficError {
    /// Whether the command line is at fault.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::TraceIsLog(_))
    }
}

/// Says on stderr what it read, left out and estimated.
pub fn read(logs: &[PathBuf], range: TimeRange) -> Result<Traffic, TrafficError> {
    let mut builder = TrafficBuilder::new(range);
    let input = read_logs(logs, &mut |entry| builder.add(&entry.record))?;
    let traffic = builder.finish()?;
    remark(&input.describe());
    for note in &traffic.notes {
        remark(note);
    }
    Ok(traffic)
}

pub fn write_trace(logs: &[PathBuf], range: TimeRange, options: &TraceOptions) -> Result<(), TrafficError> {
    let &TraceOptions { ref path, format, block_size } = options;
    // In `--trace *.jsonl` the shell makes the first log the trace's name.
    if starts_with_records(path) {
        return Err(TrafficError::TraceIsLog(path.clone()));
    }
    let traffic = read(logs, range)?;
    let written = if path == Path::new("-") {
        write_lines(&traffic, format, block_size, BufWriter::new(io::stdout()))
    } else {
        File::create(path).and_then(|file| write_lines(&traffic, format, block_size, BufWriter::new(file)))
    };
    match written {
        // A reader that has left, such as `head`, is not an error.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(error) => return Err(TrafficError::Write(path.clone(), error)),
        Ok(()) => describe_trace(&traffic, block_size),
    }
    Ok(())
}

fn describe_trace(traffic: &Traffic, block_size: u32) {
    let requests = counted(traffic.requests.len() as u64, "request");
    let span = traffic.requests.last().map_or(0.0, |request| request.arrival.as_secs_f64());
    remark(&format!("Wrote {requests} over {}.", seconds(span)));

    let cached = traffic.share_of_input(|request| request.cached_tokens.unwrap_or(0));
    if cached > 0.0 {
        let repeated = percent(traffic.share_of_input(|request| request.shared_tokens() / block_size * block_size));
        remark(&format!("{} of the input was cached, and blocks of {block_size} repeat {repeated}.", percent(cached)));
    }
    let models: BTreeSet<_> = traffic.requests.iter().filter_map(|request| request.caller.model.as_ref()).collect();
    if models.len() > 1 {
        remark(&format!("A trace names no model, so it pools the logs' {}.", models.len()));
    }
}

/// The tools read the same keys, but not in the same unit of time.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum TraceFormat {
    /// Times in milliseconds
    Aiperf,
    /// Times in seconds
    Guidellm,
}

fn write_lines(traffic: &Traffic, format: TraceFormat, block_size: u32, mut out: impl Write) -> io::Result<()> {
    // Each request has a range of ids, one for each of its blocks.
    let mut first_ids = Vec::new();
    let mut next_id = 0;
    for (index, request) in traffic.requests.iter().enumerate() {
        first_ids.push(next_id);
        let blocks = request.input_tokens.div_ceil(block_size);
        next_id += u64::from(blocks);

        // An id stands for all text up to its block's end, so it comes from the part that holds that end.
        let mut hash_ids = Vec::new();
        for part in traffic.prompt_parts(index) {
            let end = if part.origin == index { blocks } else { part.end / block_size };
            hash_ids.extend((hash_ids.len() as u64..u64::from(end)).map(|block| first_ids[part.origin] + block));
        }
        let timestamp = match format {
            TraceFormat::Aiperf => json!(request.arrival.as_millis() as u64),
            TraceFormat::Guidellm => json!(request.arrival.as_millis() as f64 / 1e3),
        };
        let line = json!({
            "timestamp": timestamp,
            "input_length": request.input_tokens,
            "output_length": request.output_tokens,
            "hash_ids": hash_ids,
        });
        writeln!(out, "{line}")?;
    }
    out.flush()
}
