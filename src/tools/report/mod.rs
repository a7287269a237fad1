//! Request logs in; findings, percentiles, throughput and capacity out.
//!
//! `builder` hands the records to `diagnose`, and sorts them into a `group` for each model and each value of `--by`. A
//! group adds up its `throughput` over time and its `levels` of concurrency, `capacity` judges those, and `view` presents
//! it all. The first screen has the `overview` of groups, and the page plots the `timeline`. `front` matches a log from
//! further out, and `conversations` finds the worst. `baseline` sets two runs side by side, and has the gate.
//!
//! Memory here does not grow with the number of records, and their order does not matter.

pub mod baseline;
mod builder;
mod capacity;
mod conversations;
mod counts;
mod front;
mod group;
mod levels;
mod options;
mod overview;
mod reuse;
mod run;
mod service;
mod throughput;
mod timeline;
pub mod view;

pub use builder::{Report, ReportBuilder};
pub use options::{Analysis, GroupKey, ReportOptions, ReportOutput, TimeRange};
pub use run::{ReportError, check_output, run, starts_with_records, write};
