//! A simulated inference server, for the demo and the tests.
//!
//! It plays a fixed `scenario`, or acts like a batching server (`engine`). It writes each API's
//! events without `observe`, so that one mistake can't sit on both sides of a test.

mod api;
mod body;
mod engine;
mod reply;
mod request;
mod route;
mod run;
mod scenario;
mod server;
mod wire;

use std::time::Duration;

pub use route::{api_names, example_request};
pub use run::{SimError, run, spawn};
pub use scenario::{Scenario, Script};
pub use server::{bind, serve};

/// The model that the server lists, and answers as when a request names none.
pub const MODEL: &str = "sim";
/// Names a scenario for one request.
pub const SCENARIO_HEADER: &str = "x-sim-scenario";
/// A duration for which the batching server freezes halfway through one reply.
pub const STALL_HEADER: &str = "x-sim-stall";

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Played for every request. With none, the server acts like a batching engine.
    pub scenario: Option<Scenario>,
    /// How many requests are generated at once. The rest queue.
    pub slots: usize,
    /// The time between two tokens of a stream that runs alone.
    pub token_time: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { scenario: None, slots: 8, token_time: Duration::from_millis(20) }
    }
}
