//! The Prometheus sink: what is counted, under which labels, and how a scrape is written.
//!
//! `catalog` defines the metrics, `scope` the requests that each is about, and `key` the labels that
//! they share. Each request has a `meter`, which adds to one set of `series` in the `store`. For a
//! `scrape`, `collect` reads the store one series at a time, and `text` or `protobuf` writes each.

mod catalog;
mod collect;
mod exposition;
mod finish_reason;
mod format;
mod histogram;
mod key;
mod meter;
mod metrics;
mod process;
mod protobuf;
mod scope;
mod scrape;
mod series;
mod settings;
mod store;
mod text;

pub use format::ScrapeFormat;
pub use metrics::Metrics;
pub use scrape::Scrape;
pub use settings::{Buckets, BucketsError, MetricsSettings};
pub use store::UnknownHistogram;
