//! Measures a server from a client's position.
//!
//! `setup` turns the options into a `target` and `headers`, and `exchange` sends one request and measures it as
//! the proxy would. `sweep` does so under rising load. `open_loop` does so after a `warm_up`, on a `schedule` of
//! Poisson arrivals or of a log's requests with `filler` for text, and tracks its `fidelity`. `run` shows the result.

mod body;
mod error;
mod exchange;
mod fidelity;
mod filler;
mod form;
mod headers;
mod models;
mod open_loop;
mod options;
mod prompts;
mod run;
mod schedule;
mod setup;
mod sweep;
mod target;
pub mod view;
mod warm_up;

pub use error::ProbeError;
pub use options::{Arrivals, LoadLimits, ProbeOptions};
pub use prompts::DEFAULT_PROMPT;
pub use run::run;
