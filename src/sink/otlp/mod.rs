//! The OpenTelemetry sink: a span for each request, and the scrape's metrics, sent over OTLP.
//!
//! `variables` reads the environment into `settings`. On a forwarding thread, the `sampler` picks requests and their
//! records join the `queue`. All else is on the `exporter`'s own thread: `span` and `points` make the messages,
//! with `delta` for that temporality, and `delivery` sends them in a `protocol`.

mod attributes;
mod delivery;
mod delta;
mod exporter;
mod points;
mod protocol;
mod queue;
mod sampler;
mod settings;
mod span;
mod variables;

pub use exporter::Otlp;
pub use settings::OtlpSettings;
