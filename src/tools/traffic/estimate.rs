//! Stands in for the lengths that records lack, with what the other records show.

/// The length of a prompt or a reply when no record has one.
const DEFAULT_TOKENS: u32 = 128;
/// The usual figure for English.
const DEFAULT_TOKENS_PER_BYTE: f64 = 0.25;

/// What a record says of one request's size.
#[derive(Clone, Copy)]
pub(super) struct KnownLengths {
    pub input_tokens: Option<u32>,
    pub request_bytes: Option<u32>,
    pub output_tokens: Option<u32>,
    pub output_events: Option<u32>,
    pub ended_early: bool,
}

pub(super) struct LengthEstimator {
    median_input: u32,
    longest_input: u32,
    tokens_per_byte: f64,
    median_output: u32,
}

impl LengthEstimator {
    pub fn new(all: impl Iterator<Item = KnownLengths> + Clone) -> Self {
        let inputs = all.clone().filter_map(|known| known.input_tokens);
        let ratios =
            all.clone().filter_map(|known| Some(f64::from(known.input_tokens?) / f64::from(known.request_bytes?)));
        let outputs = all.filter(|known| !known.ended_early).filter_map(|known| known.output_tokens);
        Self {
            median_input: median(inputs.clone().map(f64::from)).map_or(DEFAULT_TOKENS, |tokens| tokens as u32),
            longest_input: inputs.max().unwrap_or(u32::MAX),
            tokens_per_byte: median(ratios).unwrap_or(DEFAULT_TOKENS_PER_BYTE),
            median_output: median(outputs.map(f64::from)).map_or(DEFAULT_TOKENS, |tokens| tokens as u32),
        }
    }

    pub fn input_tokens(&self, known: KnownLengths) -> u32 {
        let tokens = match (known.input_tokens, known.request_bytes) {
            (Some(tokens), _) => tokens,
            // An image has far more bytes than tokens, so the estimate stops at the longest known prompt.
            (None, Some(bytes)) => ((f64::from(bytes) * self.tokens_per_byte).round() as u32).min(self.longest_input),
            (None, None) => self.median_input,
        };
        tokens.max(1)
    }

    /// A reply that ended early loaded the server only as far as it got.
    pub fn output_tokens(&self, known: KnownLengths) -> u32 {
        let otherwise = if known.ended_early { 1 } else { self.median_output };
        known.output_tokens.or(known.output_events).unwrap_or(otherwise).max(1)
    }
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
