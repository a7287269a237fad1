//! The result of one request, as it is written to a request log and read from one, and what many add up to.

mod cache_miss;
mod coverage;
mod distribution;
mod lenient;
pub mod names;
mod outcome;
pub mod rfc3339;
mod schema;
mod slo;
mod summary;
mod vantage;
mod workload;

pub use cache_miss::{CacheMiss, PromptPart};
pub use coverage::Coverage;
pub use distribution::{Distribution, Precision, Stats, percentile, weighted_percentile};
pub use lenient::RECORD_VERSION;
pub use outcome::{Cause, Outcome, is_callers_status};
pub use schema::{
    Labels, Record, ServerTimings, TokenSource, UNKNOWN_LABEL, escape_controls, format_id, is_control, round_ms, to_ms,
};
pub use slo::{Slo, SloError, SloResult};
pub use summary::{Period, Summary, share, system_tokens_per_second, tokens_per_second};
pub use vantage::{Scope, Source};
pub use workload::{PromptSize, RequestClass, Workload};
