//! Reads and writes Mooncake's trace.
//!
//! It has one request a line, with an id for each block of its prompt. Prompts that start alike share ids, so only whole
//! blocks are repeated. It states neither the size of a block nor its unit of time, and tools differ in both.

use std::collections::HashSet;
use std::io::{self, BufRead, Write};
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::shape::Traffic;
use super::trace::{Blocks, Row, Trace, TraceError, tokens};

const USUAL_BLOCK_SIZE: u32 = 512;
const FORMAT: &str = "a Mooncake trace has one JSON object a line, with timestamp, input_length and output_length";

/// The tools read the same keys, but not in the same unit of time.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum TraceFormat {
    /// Times in milliseconds
    Aiperf,
    /// Times in seconds
    Guidellm,
}

struct Line {
    number: u64,
    timestamp: f64,
    has_decimal_point: bool,
    input_tokens: u32,
    output_tokens: u32,
    ids: Vec<i128>,
}

pub(super) fn read(text: impl BufRead, trace: &mut Trace) -> Result<(), TraceError> {
    let mut lines = Vec::new();
    for (number, line) in (1..).zip(text.split(b'\n')) {
        let line = line?;
        if !line.trim_ascii().is_empty() {
            lines.push(parse(number, &line).map_err(|problem| TraceError::Line(number, problem))?);
        }
    }
    let size = block_size(&lines)?;
    // Milliseconds are whole numbers in Mooncake's own traces and in ours.
    let is_in_seconds = lines.iter().all(|line| line.has_decimal_point);
    let (unit, per_second) = if is_in_seconds { ("seconds", 1.0) } else { ("milliseconds", 1e3) };
    let file = trace.notes.len();
    trace.notes.push(format!("This is a Mooncake trace, taken to have times in {unit} and blocks of {size} tokens."));
    for Line { number, timestamp, input_tokens, output_tokens, ids, .. } in lines {
        let time = Duration::try_from_secs_f64(timestamp / per_second).map_err(|_| {
            TraceError::Line(number, format!("timestamp is {timestamp:?}, which is negative or too large"))
        })?;
        trace.add(Row { time, input_tokens, output_tokens, blocks: Some(Box::new(Blocks { file, size, ids })) });
    }
    Ok(())
}

fn parse(number: u64, line: &[u8]) -> Result<Line, String> {
    let object: Map<String, Value> =
        serde_json::from_slice(line).map_err(|_| format!("it is not a whole JSON object; {FORMAT}"))?;
    let value = |key: &str| match object.get(key) {
        Some(value) => value.as_f64().ok_or_else(|| format!("{key} is {value}, but must be a number")),
        None => Err(format!("it has no {key}; {FORMAT}")),
    };
    let ids = match object.get("hash_ids") {
        None | Some(Value::Null) => Some(Vec::new()),
        Some(ids) => ids.as_array().and_then(|ids| ids.iter().map(|id| id.as_number()?.as_i128()).collect()),
    };
    Ok(Line {
        number,
        timestamp: value("timestamp")?,
        has_decimal_point: object.get("timestamp").is_some_and(Value::is_f64),
        input_tokens: tokens("input_length", value("input_length")?)?,
        output_tokens: tokens("output_length", value("output_length")?)?,
        ids: ids.ok_or("hash_ids must be a list of whole numbers")?,
    })
}

/// The size at which each line has an id for every block. Failing that, ids may cover only a prompt's start.
fn block_size(lines: &[Line]) -> Result<u32, TraceError> {
    let with_ids = || lines.iter().filter(|line| !line.ids.is_empty());
    let blocks = |line: &Line, size: u32| line.input_tokens.div_ceil(size) as usize;
    let fits = |&size: &u32| with_ids().all(|line| blocks(line, size) == line.ids.len());
    let least = with_ids().map(|line| line.input_tokens.div_ceil(line.ids.len() as u32)).max().unwrap_or(1);
    if let Some(size) = [USUAL_BLOCK_SIZE, least.next_power_of_two(), least].into_iter().find(fits) {
        return Ok(size);
    }
    match with_ids().find(|line| line.ids.len() > blocks(line, USUAL_BLOCK_SIZE)) {
        Some(line) => {
            let problem = "it has too many hash_ids for blocks of 512 tokens, and no other size fits every line";
            Err(TraceError::Line(line.number, problem.into()))
        }
        None => Ok(USUAL_BLOCK_SIZE),
    }
}

/// Returns how many tokens are in blocks that an earlier line has.
pub(super) fn write(traffic: &Traffic, format: TraceFormat, block_size: u32, mut out: impl Write) -> io::Result<u64> {
    // Each prompt has a range of ids, one for each of its blocks.
    let mut first_ids = Vec::new();
    let mut next_id = 0;
    for prompt in &traffic.prompts.0 {
        first_ids.push(next_id);
        next_id += u64::from(prompt.tokens.div_ceil(block_size));
    }
    let mut written = HashSet::new();
    let mut repeated_tokens = 0;
    for request in &traffic.requests {
        let input_tokens = traffic.prompts.tokens(request.prompt);
        // An id stands for all text up to its block's end, so it comes from the prompt that was first to have that end.
        let mut hash_ids = Vec::new();
        for (origin, end) in traffic.prompts.origins(request.prompt, input_tokens) {
            let blocks = if end == input_tokens { end.div_ceil(block_size) } else { end / block_size };
            hash_ids.extend((hash_ids.len() as u64..u64::from(blocks)).map(|block| first_ids[origin] + block));
        }
        let repeated = hash_ids.iter().filter(|&&id| !written.insert(id)).count() as u64;
        repeated_tokens += (repeated * u64::from(block_size)).min(input_tokens.into());
        let timestamp = match format {
            TraceFormat::Aiperf => json!(request.arrival.as_millis() as u64),
            TraceFormat::Guidellm => json!(request.arrival.as_millis() as f64 / 1e3),
        };
        let line = json!({
            "timestamp": timestamp,
            "input_length": input_tokens,
            "output_length": request.output_tokens,
            "hash_ids": hash_ids,
        });
        writeln!(out, "{line}")?;
    }
    out.flush()?;
    Ok(repeated_tokens)
}
