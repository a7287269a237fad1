//! Figures as the cells of a table. What is unknown, and a count of nothing, are blank.

use crate::support::text::{latency, percent};
use crate::tools::show::BLANK;

pub fn cell<T>(value: Option<T>, write: impl FnOnce(T) -> String) -> String {
    value.map_or(BLANK.into(), write)
}

pub fn count(count: u64) -> String {
    cell((count > 0).then_some(count), |count| count.to_string())
}

pub fn share_cell(share: Option<f64>) -> String {
    cell(share, percent)
}

/// Never in minutes, so that a column can be read down.
pub fn time(ms: Option<f64>) -> String {
    cell(ms, |ms| match ms {
        _ if ms.abs() < 9.95 => format!("{ms:.1} ms"),
        ..100_000.0 => latency(ms),
        _ => format!("{:.0} s", ms / 1e3),
    })
}
