//! Measures a server from a client's position.
//!
//! `target`, `headers` and `body` say what to send, `exchange` sends it and hands the reply to
//! `observe`, and `sweep` does so under rising load.

mod body;
mod error;
mod exchange;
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
