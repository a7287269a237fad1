//! What callers can set, for the whole server or for one request.

use std::num::NonZero;
use std::time::Duration;

use super::scenario::Scenario;

/// Names a scenario for one request.
pub const SCENARIO_HEADER: &str = "x-sim-scenario";
/// A duration for which the batching server freezes halfway through one reply.
pub const STALL_HEADER: &str = "x-sim-stall";

#[derive(Clone, Copy, Debug)]
pub struct SimSettings {
    /// Played for every request. With none, the server acts like a batching engine.
    pub scenario: Option<Scenario>,
    /// How many requests are generated at once. The rest queue.
    pub slots: usize,
    /// The time between two tokens of a stream that runs alone.
    pub token_time: Duration,
    /// How many tokens of a prompt are read before the streams get their next token. With none, all are.
    pub prefill_chunk: Option<NonZero<u64>>,
}

impl Default for SimSettings {
    fn default() -> Self {
        Self { scenario: None, slots: 8, token_time: Duration::from_millis(20), prefill_chunk: None }
    }
}
