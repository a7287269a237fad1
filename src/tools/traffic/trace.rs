//! Writes traffic as a Mooncake trace: one request a line, with an id for each block of its prompt.

use std::io::{self, Write};

use serde_json::json;

use super::shape::Traffic;

/// The tools read the same keys, but not in the same unit of time.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum TraceFormat {
    /// Times in milliseconds
    Aiperf,
    /// Times in seconds
    Guidellm,
}

pub(super) fn write(traffic: &Traffic, format: TraceFormat, block_size: u32, mut out: impl Write) -> io::Result<()> {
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
