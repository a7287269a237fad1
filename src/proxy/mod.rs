//! The data path: sockets and the clock, and nothing about inference.
//!
//! `workers` accepts connections, `client` reads requests from them, and `supervisor` owns each request from then
//! on: it has `relay` carry the request to `upstream` and the response back, and tells the request's `Exchange`.
//! Each socket belongs to one task at a time.

mod alarm;
mod client;
mod context;
mod deadline;
mod downstream;
mod drain;
pub mod http;
mod http2_body;
mod limit;
mod own_address;
mod pause_watch;
mod peer_wait;
mod quiet_writes;
mod receipt;
mod refusal;
mod relay;
mod settings;
mod socket;
mod supervisor;
mod timestamps;
mod upload;
mod upstream;
mod when_woken;
mod workers;

pub use drain::Drain;
pub use own_address::leads_to_listener;
pub use settings::{ProxySettings, ServerQuirks};
pub use workers::Workers;
