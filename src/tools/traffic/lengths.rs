//! Stands in for the token counts that records lack.
//!
//! A prompt is estimated from the bytes of its text, or else of its request, and a reply from its events. Failing that,
//! each gets the log's median, or 128 tokens.

use super::shape::MAX_TOKENS;
use crate::record::percentile;

/// The length of a prompt or a reply when no record has one.
const DEFAULT_TOKENS: u32 = 128;
/// The usual figure for English.
const DEFAULT_TOKENS_PER_BYTE: f64 = 0.25;
/// Where an estimate from a request's size stops, if no prompt's length is known.
const DEFAULT_LONGEST_INPUT: u32 = 16_384;

/// What a record says of one request's size.
#[derive(Clone, Copy)]
pub(super) struct KnownLengths {
    pub input_tokens: Option<u32>,
    pub prompt_bytes: Option<u32>,
    pub request_bytes: Option<u32>,
    pub output_tokens: Option<u32>,
    pub output_events: Option<u32>,
    pub ended_early: bool,
}

/// Stands in for the lengths that records lack, with what the other records show.
pub(super) struct LengthEstimator {
    median_input: u32,
    longest_input: u32,
    tokens_per_prompt_byte: f64,
    tokens_per_request_byte: f64,
    median_output: u32,
}

impl LengthEstimator {
    pub fn new(all: impl Iterator<Item = KnownLengths> + Clone) -> Self {
        let inputs = all.clone().filter_map(|known| known.input_tokens);
        let tokens_per = |bytes: fn(KnownLengths) -> Option<u32>| {
            let ratios =
                all.clone().filter_map(|known| Some(f64::from(known.input_tokens?) / f64::from(bytes(known)?)));
            median(ratios).unwrap_or(DEFAULT_TOKENS_PER_BYTE)
        };
        let outputs = all.clone().filter(|known| !known.ended_early).filter_map(|known| known.output_tokens);
        Self {
            median_input: median(inputs.clone().map(f64::from)).map_or(DEFAULT_TOKENS, |tokens| tokens as u32),
            longest_input: inputs.max().unwrap_or(DEFAULT_LONGEST_INPUT),
            tokens_per_prompt_byte: tokens_per(|known| known.prompt_bytes),
            tokens_per_request_byte: tokens_per(|known| known.request_bytes),
            median_output: median(outputs.map(f64::from)).map_or(DEFAULT_TOKENS, |tokens| tokens as u32),
        }
    }

    pub fn input_tokens(&self, known: KnownLengths) -> u32 {
        let tokens = match (known.input_tokens, known.prompt_bytes, known.request_bytes) {
            (Some(tokens), ..) => tokens,
            (None, Some(bytes), _) => self.tokens_of_text(bytes),
            // An image has far more bytes than tokens, so the estimate stops at the longest known prompt.
            (None, None, Some(bytes)) => {
                ((f64::from(bytes) * self.tokens_per_request_byte).round() as u32).min(self.longest_input)
            }
            (None, None, None) => self.median_input,
        };
        tokens.clamp(1, MAX_TOKENS)
    }

    pub fn tokens_of_text(&self, bytes: u32) -> u32 {
        ((f64::from(bytes) * self.tokens_per_prompt_byte).round() as u32).min(MAX_TOKENS)
    }

    /// A reply that ended early loaded the server only as far as it got.
    pub fn output_tokens(&self, known: KnownLengths) -> u32 {
        let otherwise = if known.ended_early { 1 } else { self.median_output };
        known.output_tokens.or(known.output_events).unwrap_or(otherwise).max(1)
    }
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    percentile(values, 50)
}
