//! What went wrong in a log, and why, where the records decide that.
//!
//! `builder` takes records in any order. It keeps a `sample` of each model's, in which `segments` finds where
//! TTFT changed, `rise` which changes are more than noise, and `causes` what explains them. `interference`,
//! `model_load` and `silence` each follow every record, since one request can make their finding.

mod builder;
mod causes;
mod conditions;
mod finding;
mod interference;
mod model_load;
mod prefill;
mod rise;
mod sample;
mod segments;
mod silence;
mod statistics;
mod wording;

pub use builder::FindingsBuilder;
pub use finding::{Figure, Finding, Findings, Kind};
pub use prefill::{PrefillSpeed, Reread};
pub use statistics::mean;
