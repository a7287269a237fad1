//! Measures a server from a client's position.
//!
//! `setup` turns the options into a `target` and `headers`, and `exchange` sends one request and measures it as
//! the proxy would. `sweep` does so under rising load, and `run` shows the result.

mod body;
mod error;
mod exchange;
mod form;
mod headers;
mod models;
mod options;
mod prompts;
mod run;
mod setup;
mod sweep;
mod target;
pub mod view;

pub use error::ProbeError;
pub use options::ProbeOptions;
pub use prompts::DEFAULT_PROMPT;
pub use run::run;
