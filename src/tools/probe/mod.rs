//! Measures a server from a client's position.
//!
//! `target`, `headers` and `body` say what to send, `exchange` sends it and hands the reply to
//! `observe`, and `sweep` does so under rising load.

mod body;
mod exchange;
mod headers;
mod models;
mod prompts;
mod sweep;
mod target;
pub mod view;

pub use exchange::{Probe, Probed};
pub use headers::headers;
pub use prompts::{DEFAULT_PROMPT, Prompts};
pub use sweep::Sweep;
pub use target::Target;
