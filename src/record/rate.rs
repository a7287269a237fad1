//! Rates and shares. Each is unknown where it would divide by zero.

use std::time::Duration;

/// One user's rate: all of a reply's tokens over the whole wait, the first token's included.
pub fn tokens_per_second(tokens: u64, e2el: Duration) -> Option<f64> {
    (!e2el.is_zero()).then(|| tokens as f64 / e2el.as_secs_f64())
}

/// The system's rate: all users' tokens over the time from the first request to the last response.
pub fn system_tokens_per_second(tokens: u64, first_request_to_last_response: Duration) -> Option<f64> {
    tokens_per_second(tokens, first_request_to_last_response)
}

/// `part / whole`, to six decimals.
pub fn share(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| (part / whole * 1e6).round() / 1e6)
}
