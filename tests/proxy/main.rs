//! The real binary on port 0, between a client and an upstream that each test plays by hand.

mod draining;
mod faults;
mod forwarding;
mod http2;
mod limits;
mod memory;
mod metrics;
mod outcomes;
mod privacy;
mod request_log;
mod settings;
mod shortages;
mod stress;
mod support;
mod tls;
mod tokenizer_sources;
mod tokens;
