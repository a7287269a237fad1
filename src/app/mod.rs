//! The sidecar as a whole: the proxy joined to the sinks, the admin port, and the signals that stop them.

mod admin;
mod assembly;
mod config;
mod hang_log;
mod serve;

pub use assembly::{App, StartError};
pub use config::Config;
pub use serve::Serving;
