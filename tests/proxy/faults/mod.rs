//! A seeded mix of every API, outcome and fault, after which the bytes and the books must agree exactly.
//!
//! `FAULT_REQUESTS` and `FAULT_SEED` make a larger or a different run. `FAULT_MINUTES` spreads it over that long,
//! and checks that memory and descriptors stay flat. `FAULT_BINARY` names another build to run.
#![cfg(target_os = "linux")]

mod books;
mod client;
mod plan;
mod progress;
mod route;
mod run;
mod server;

use route::Protocol::{Http1, Http2};
use route::Route;
use run::run;

#[test]
fn from_http1_to_http1() {
    run(Route::new(Http1, Http1, 2000));
}

#[test]
fn from_http2_to_http1() {
    run(Route::new(Http2, Http1, 500));
}

#[test]
fn from_http1_to_http2() {
    run(Route::new(Http1, Http2, 500));
}

#[test]
fn from_http2_to_http2() {
    run(Route::new(Http2, Http2, 500));
}

#[test]
fn from_http1_to_http1_over_tls() {
    run(Route { tls: true, ..Route::new(Http1, Http1, 500) });
}

#[test]
fn from_http2_to_http2_over_tls() {
    run(Route { tls: true, ..Route::new(Http2, Http2, 500) });
}

/// The clients call `FAULT_FRONT`, where another proxy forwards to `FAULT_LISTEN`.
#[test]
#[ignore = "needs tests/system/run real"]
fn behind_a_front() {
    run(Route { has_front: true, ..Route::new(Http1, Http1, 2000) });
}
