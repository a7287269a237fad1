//! A simulated inference server, for the demo and the tests.
//!
//! It plays a fixed `scenario`, or acts like a batching server (`engine`). It writes each API's
//! events without `observe`, so that one mistake can't sit on both sides of a test.

mod api;
mod body;
mod engine;
mod form;
mod model;
mod reply;
mod request;
mod route;
mod run;
mod scenario;
mod server;
mod settings;
mod wire;

pub use model::MODEL;
pub use route::{api_names, example_request, other_api_names};
pub use run::{SimError, run, spawn};
pub use scenario::{Scenario, Script};
pub use server::{bind, serve};
pub use settings::{SCENARIO_HEADER, STALL_HEADER, SimSettings};
