//! The pure core, on a made-up clock.

mod apis;
mod cache;
mod compression;
mod counts;
mod definitions;
mod engine;
mod exchange;
mod failures;
mod fixtures;
mod framing;
mod json;
mod labels;
mod limits;
mod metrics;
mod outcomes;
mod output;
mod progress;
mod requests;
mod scenarios;
mod server_timings;
mod slo;
mod sse_standard;
mod support;
mod usage;
mod workloads;
