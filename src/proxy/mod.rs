//! The data path: sockets and the clock, and nothing about inference.
//!
//! A request passes through these, in order:
//!
//! 1. `workers` accepts its connection, and `downstream` reads its head.
//! 2. `supervisor` owns it from then on. It holds the deadlines, and sees to it that the request has one ending.
//! 3. `relay` sends it to the `upstream`, with `upload`, and passes the response's first read back.
//! 4. `download` copies the rest of the response. That loop is all that runs for an event.

mod client;
mod context;
mod deadline;
mod download;
mod downstream;
mod drain;
mod http2;
mod limit;
mod refusal;
mod relay;
mod settings;
mod socket;
mod state;
mod supervisor;
mod upload;
mod upstream;
mod wait;
mod workers;

pub use drain::Drain;
pub use settings::ProxySettings;
pub use upstream::leads_to_listener;
pub use workers::Workers;
