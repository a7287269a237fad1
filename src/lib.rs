//! The library behind the `streamgauge` binary.
//!
//! It has no public Rust API. Its modules are visible only so that the binary, the tests and the
//! fuzz targets can reach them, and they may change in any release.

#![forbid(unsafe_code)]

mod admin;
mod drain;
mod net;
mod sync;

#[doc(hidden)]
pub mod app;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod compare;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod metrics;
#[doc(hidden)]
pub mod observe;
#[doc(hidden)]
pub mod output;
#[doc(hidden)]
pub mod probe;
#[doc(hidden)]
pub mod proxy;
#[doc(hidden)]
pub mod recent;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod show;
#[doc(hidden)]
pub mod sim;
#[doc(hidden)]
pub mod tokens;
