//! Request logs in; findings, percentiles, throughput and capacity out.
//!
//! `builder` hands the records of a `selection` to `diagnose`, and sorts them into a `group` for each model and
//! each value of `--by`. A group adds up its `throughput` over time and its `levels` of concurrency, `capacity`
//! judges those, and `view` presents it all. Memory does not grow with the number of records, and their order
//! does not matter. Only `run` touches a file. Requests that are not generation are added up apart, in a
//! `workload` for each class. `baseline` sets two runs side by side, and has the gate.

pub mod baseline;
mod builder;
mod capacity;
mod goodput;
mod group;
mod levels;
mod options;
mod outcomes;
mod prefill;
mod run;
mod selection;
mod sharing;
mod throughput;
mod token_curve;
pub mod view;
mod workload;

pub use builder::{Report, ReportBuilder};
pub use options::{Analysis, ReportOptions, ReportOutput};
pub use run::{ReportError, check_output, run, starts_with_records, write};
pub use selection::{GroupKey, TimeRange};
