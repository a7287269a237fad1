//! Measures a server from a client's position.
//!
//! `setup` turns the options into a `target`, and `exchange` sends one request and measures it as the proxy would. `run`
//! does that once, or under each load of a sweep, and shows the result. `open_loop` sends requests on a `schedule`, which
//! is of Poisson arrivals with numbered `prompts`, or of a log's requests with made-up `text`.

mod body;
mod error;
mod exchange;
mod open_loop;
mod options;
mod prompts;
mod run;
mod schedule;
mod setup;
mod target;
mod text;
pub mod view;

pub use error::ProbeError;
pub use options::{Arrivals, LoadLimits, ProbeOptions};
pub use prompts::DEFAULT_PROMPT;
pub use run::run;
