//! The data path: accepts clients, forwards their requests, and shows the core what passes.

mod drain;
mod express;
mod forward;
mod headers;
mod listener;
mod measurement;
mod relay;
mod settings;
mod socket;
mod tunnel;
mod upload;
mod upstream;

use std::sync::Arc;

pub use drain::{Drain, Stage};
pub use listener::Workers;
pub use settings::ProxySettings;
pub use upstream::{Chunked, HeadEnd};

use crate::exchange::Recorder;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What all connections share.
struct Proxy {
    config: ProxySettings,
    recorder: Arc<Recorder>,
    drain: Arc<Drain>,
}
