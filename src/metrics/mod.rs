//! The metric store: what is counted, and under which labels. `sink::prometheus` and `sink::otlp` write it out.
//!
//! `catalog` defines the metrics, `scope` the requests that each is about, and `key` the labels that
//! they share. Each request has a `meter`, which adds to sets of `series` in the `store`. The
//! `registry` and a `quota` for each label keep those few. `collect` reads the store one series at a
//! time, in no particular format.

mod catalog;
mod collect;
mod conventions;
mod counter;
mod exposition;
mod finish_reason;
pub mod gen_ai;
mod histogram;
mod key;
mod layouts;
mod meter;
mod process;
mod quota;
mod readers;
mod registry;
mod scope;
mod series;
mod settings;
mod sink;
mod store;

pub use exposition::{Family, LabelSet, MetricKind, ScrapeStep, ScrapeSteps, SeriesValue};
pub use histogram::{Exemplar, HistogramSnapshot, NATIVE_SCHEMA, ZERO_THRESHOLD};
pub use layouts::UnknownHistogram;
pub use settings::{Buckets, BucketsError, MetricsDetail, MetricsSettings};
pub use sink::Metrics;
