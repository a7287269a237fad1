//! The metric store: what is counted, and under which labels. `sink::prometheus` and `sink::otlp` write it out.
//!
//! `catalog` defines the metrics, so start there to add one. All the series of one model and API, and of one value of
//! each `--label`, share a `key` and form a set of `series`. The `registry` keeps the sets few.
//!
//! Counting: the `sink` gives each request a `meter`, which adds to the request's sets in the `store`.
//! Reading: `collect` turns the store into a `family` for each metric.

mod catalog;
mod collect;
mod counter;
mod family;
pub mod gen_ai;
mod histogram;
mod key;
mod meter;
mod process;
mod prompt;
mod registry;
mod series;
mod settings;
mod sink;
mod store;

pub use family::{Families, Family, LabelSet, MetricKind, Series, SeriesValue};
pub use histogram::{Exemplar, HistogramSnapshot, NATIVE_SCHEMA, ZERO_THRESHOLD};
pub use prompt::PromptBytes;
pub use settings::{Buckets, BucketsError, MetricsDetail, MetricsSettings, UnknownHistogram};
pub use sink::Metrics;
