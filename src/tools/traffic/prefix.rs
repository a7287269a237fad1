//! A log says how much of a prompt was cached, but not which earlier prompt it repeated. This picks one that fits.

use super::shape::{RequestShape, SharedPrefix};

/// How many requests back to look. An older prompt has probably left the cache.
const LOOKBACK: usize = 1024;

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
