//! `streamgauge demo`: the proxy between a simulated server and simulated users.

mod run;
mod users;

pub use run::{DemoError, DemoServer, run};
