//! A simulated inference server, for the demo and the tests.
//!
//! It plays a fixed `scenario`, or acts like a batching server (`engine`). It writes each API's
//! events without `observe`, so that one mistake can't sit on both sides of a test.

mod api;
mod body;
mod cache;
mod engine;
mod reply;
mod request;
mod scenario;
mod server;
mod tokenize;
mod wire;

pub use engine::SimSettings;
pub use request::{MODEL, api_names, example_request, other_api_names};
pub use scenario::{Scenario, Script};
pub use server::{SCENARIO_HEADER, STALL_HEADER, SimError, bind, run, serve, spawn};
