//! Requests without their content, and which of their prompts start alike.

use std::sync::Arc;
use std::time::Duration;

use crate::record::Labels;

pub struct Traffic {
    /// In order of arrival, and never empty.
    pub requests: Vec<RequestShape>,
    /// Sentences on what was read, left out and estimated.
    pub notes: Vec<String>,
}

pub struct RequestShape {
    /// The time since the first request.
    pub arrival: Duration,
    pub input_tokens: u32,
    pub output_tokens: u32,
    /// Unknown if the server did not say.
    pub cached_tokens: Option<u32>,
    pub prefix: Option<SharedPrefix>,
    pub stream: bool,
    pub caller: Arc<Caller>,
}

/// A model and a set of labels. Many requests have the same, so they share one copy.
#[derive(PartialEq, Eq, Hash)]
pub struct Caller {
    pub model: Option<String>,
    pub labels: Labels,
}

/// The start of a prompt, which repeats that of an earlier request.
#[derive(Clone, Copy)]
pub struct SharedPrefix {
    /// The index of that request.
    pub source: usize,
    pub tokens: u32,
}

/// A stretch of a prompt. It starts where the one before it ends.
pub struct PromptPart {
    /// The index of the request that was first to send it.
    pub origin: usize,
    /// In tokens from the start of the prompt.
    pub end: u32,
}

impl RequestShape {
    pub fn shared_tokens(&self) -> u32 {
        self.prefix.map_or(0, |prefix| prefix.tokens)
    }
}

impl Traffic {
    /// The parts of one request's prompt, in order. The last is its own.
    pub fn prompt_parts(&self, index: usize) -> Vec<PromptPart> {
        let mut request = &self.requests[index];
        let mut parts = vec![PromptPart { origin: index, end: request.input_tokens }];
        while let Some(prefix) = request.prefix {
            parts.push(PromptPart { origin: prefix.source, end: prefix.tokens });
            request = &self.requests[prefix.source];
        }
        parts.reverse();
        parts
    }

    /// The share of all input tokens that `tokens` counts.
    pub fn share_of_input(&self, tokens: impl Fn(&RequestShape) -> u32) -> f64 {
        let part: f64 = self.requests.iter().map(|request| f64::from(tokens(request))).sum();
        let input: f64 = self.requests.iter().map(|request| f64::from(request.input_tokens)).sum();
        part / input
    }
}

/// How many requests back to look. An older prompt has probably left the cache.
const LOOKBACK: usize = 1024;

/// A log says how much of a prompt was cached, but not which earlier prompt it repeated. This picks one that fits.
pub(super) fn share_prefixes(requests: &mut [RequestShape]) {
    for index in 0..requests.len() {
        requests[index].prefix = find_prefix(&requests[..index], &requests[index]);
    }
}

fn find_prefix(earlier: &[RequestShape], request: &RequestShape) -> Option<SharedPrefix> {
    // An engine always computes a prompt's last token.
    let cached = request.cached_tokens?.min(request.input_tokens - 1);
    if cached == 0 {
        return None;
    }
    let recent = earlier.iter().enumerate().rev().take(LOOKBACK);
    let candidates = recent.filter(|(_, other)| other.caller.model == request.caller.model);
    // A prefix that was already repeated, as a system prompt is, is the surest to be in the cache.
    let repeated = candidates.clone().find(|(_, other)| other.shared_tokens() >= cached);
    let (mut source, other) = repeated
        .or_else(|| candidates.clone().find(|(_, other)| other.input_tokens >= cached))
        .or_else(|| candidates.max_by_key(|(_, other)| other.input_tokens))?;
    let tokens = cached.min(other.input_tokens);

    // The source is the request that was first to send the prefix's last token.
    while let Some(prefix) = earlier[source].prefix
        && prefix.tokens >= tokens
    {
        source = prefix.source;
    }
    Some(SharedPrefix { source, tokens })
}
