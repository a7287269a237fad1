//! Which metrics the comparison depends on.

use strum::IntoEnumIterator;

use super::engine::ServerKind;

pub(super) const PROXY_PREFIX: &str = "streamgauge_";

/// The plain counters that are compared, without their prefix.
const COUNTERS: [&str; 14] = [
    "requests",
    "prefill_legs",
    "further_prompts",
    "further_choices",
    "forked_prompts",
    "input_tokens",
    "output_tokens",
    "token_counts",
    "request_success",
    "num_requests",
    "prompt_tokens",
    "generation_tokens",
    "tokens_predicted",
    "tokens_predicted_seconds",
];

/// Whether this is a metric of the proxy or of a server that can only grow.
pub(super) fn is_cumulative(name: &str) -> bool {
    let mut prefixes = ServerKind::iter().map(ServerKind::prefix).chain([PROXY_PREFIX]);
    let own_name = prefixes.find_map(|prefix| name.strip_prefix(prefix));
    own_name.is_some_and(|name| COUNTERS.contains(&name) || name.ends_with("_sum") || name.ends_with("_bucket"))
}
