//! The real binary on port 0, between a client and an upstream that each test plays by hand.
//!
//! The tests in `tests/tools` are a module of this program, so that the harness is built and linked once.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports, reason = "some helpers serve only Linux tests"))]

mod added_delay;
mod addresses;
mod client_timeout;
mod departures;
mod differential;
mod draining;
mod early_answers;
mod faults;
mod forwarding;
mod hang;
mod heads;
mod hints;
mod http2;
mod http2_upstream;
mod limits;
mod loops;
mod memory;
mod metrics;
mod otlp;
mod outcomes;
mod overload;
mod privacy;
mod request_log;
mod reuse;
mod settings;
mod shortages;
mod silence;
mod stress;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod tokenizer_sources;
mod tokens;
#[path = "../tools/mod.rs"]
mod tools;
mod workloads;
