//! The result of one request, as it is written to a request log and read from one, and what many add up to.

mod cause;
mod class;
mod controls;
mod coverage;
mod distribution;
mod labels;
mod lenient;
pub mod names;
mod outcome;
mod prompt_size;
mod rate;
pub mod rfc3339;
mod schema;
mod slo;
mod summary;
mod workload;

pub use cause::Cause;
pub use class::RequestClass;
pub use controls::{escape_controls, is_control};
pub use coverage::Coverage;
pub use distribution::{Distribution, Precision, Stats};
pub use labels::{Labels, UNKNOWN_LABEL};
pub use lenient::RECORD_VERSION;
pub use outcome::Outcome;
pub use prompt_size::PromptSize;
pub use rate::{share, system_tokens_per_second, tokens_per_second};
pub use schema::{Record, ServerTimings, TokenSource, round_ms, to_ms};
pub use slo::{Slo, SloError, SloResult};
pub use summary::{Period, Summary};
pub use workload::Workload;
