//! The data path: accepts clients, forwards their requests, and shows the core what passes.

pub mod drain;
mod express;
mod forward;
mod headers;
mod listener;
mod measurement;
mod relay;
mod shield;
mod socket;
mod tunnel;
mod upload;
mod upstream;

use std::sync::Arc;

pub use listener::Workers;
pub use upstream::{Chunked, HeadEnd};

use crate::app::config::Config;
use crate::observe::Observation;
use crate::proxy::drain::Drain;
use crate::sink::prometheus::{Meter, Metrics};
use crate::tokens::Tokens;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Takes each finished request with its tokenizer's count, on any thread. It must not block.
pub type Finish = Arc<dyn Fn(Observation, Option<u64>, Meter) + Send + Sync>;

/// What all connections share.
pub struct Proxy {
    pub config: Config,
    pub metrics: Arc<Metrics>,
    pub tokens: Option<Tokens>,
    pub drain: Arc<Drain>,
    pub finish: Finish,
}
