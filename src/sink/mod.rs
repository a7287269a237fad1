//! Where measurements go. Each module implements `exchange::Sink`, and `app` lists them.

pub mod diagnostics;
pub mod hints;
pub mod live;
pub mod prometheus;
pub mod request_log;
