//! The proxy or the tap as a whole: joined to the sinks and the admin port, with the signals that stop them.

mod admin;
mod assembly;
mod config;
mod error;
mod hang_log;
mod measuring;
mod serve;
mod tapping;

pub use assembly::App;
pub use config::{Config, MeasuringConfig, TappedPort};
pub use error::StartError;
pub use measuring::Measuring;
pub use serve::{Serving, prepare_process};
pub use tapping::{open_admin, start_tap};
