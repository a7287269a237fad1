//! The result of one request, as it is written to a request log and read from one.

mod cause;
mod controls;
mod outcome;
mod rate;
mod schema;
mod slo;

pub use cause::Cause;
pub use controls::{escape_controls, is_control};
pub use outcome::Outcome;
pub use rate::{system_tokens_per_second, tokens_per_second};
pub use schema::{RECORD_VERSION, Record, ServerTimings, TokenSource, round_ms, to_ms};
pub use slo::{Slo, SloResult};
