//! Where measurements go. Each public module implements `exchange::Sink`, and `app` lists them.

pub mod diagnostics;
pub mod hints;
pub mod live;
pub mod otlp;
pub mod prometheus;
pub mod request_log;
