//! The library behind the `streamgauge` binary. `CONTRIBUTING.md` describes its modules.
//!
//! It has no public Rust API. Its modules are visible only so that the binary, the tests and the
//! fuzz targets can reach them, and they may change in any release.

#![deny(unsafe_code)]

#[doc(hidden)]
pub mod app;
#[doc(hidden)]
pub mod capture;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod diagnose;
#[doc(hidden)]
pub mod exchange;
#[doc(hidden)]
pub mod http;
#[doc(hidden)]
pub mod metrics;
#[doc(hidden)]
pub mod observe;
#[doc(hidden)]
pub mod proxy;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod sink;
#[doc(hidden)]
pub mod support;
#[doc(hidden)]
pub mod tap;
#[doc(hidden)]
pub mod tokens;
#[doc(hidden)]
pub mod tools;
