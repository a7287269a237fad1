//! Plumbing that knows nothing about inference.

pub mod cause;
pub mod client;
pub mod line_queue;
pub mod log_file;
pub mod logging;
pub mod memory;
pub mod net;
pub mod runtime;
pub mod text;
pub mod threads;
pub mod tls;
pub mod url;
