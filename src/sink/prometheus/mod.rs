//! The Prometheus sink: what is counted, under which labels, and how a scrape is written.
//!
//! `catalog` defines the metrics, `scope` the requests that each is about, and `key` the labels that
//! they share. Each request has a `meter`, which adds to sets of `series` in the `store`. The
//! `registry` and a `quota` for each label keep those few. `collect` reads the store one series at a
//! time, in no particular format, and for a `scrape`, `text` or `protobuf` writes each.
//! OTLP is the other of its `readers`, and gets the histograms of `conventions` too.

mod catalog;
mod collect;
mod conventions;
mod counter;
mod exposition;
mod finish_reason;
mod format;
mod histogram;
mod key;
mod layouts;
mod meter;
mod metrics;
mod process;
mod protobuf;
mod quota;
mod readers;
mod registry;
mod scope;
mod scrape;
mod series;
mod settings;
mod store;
mod text;

pub use exposition::{Family, LabelSet, MetricKind, ScrapeStep, SeriesValue};
pub use format::ScrapeFormat;
pub use histogram::{HistogramSnapshot, NATIVE_SCHEMA, ZERO_THRESHOLD};
pub use layouts::UnknownHistogram;
pub use metrics::Metrics;
pub use scrape::Scrape;
pub use settings::{Buckets, BucketsError, MetricsDetail, MetricsSettings};
