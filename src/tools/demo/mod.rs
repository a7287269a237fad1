//! `streamgauge demo`: the proxy between a simulated server and simulated users.

mod agents;
mod run;
mod traffic;
mod users;

pub use run::{DemoError, DemoServer, run};
