//! Markdown tables and the numbers in them.

use std::fmt::{self, Formatter};

use crate::stats::{self, Ratio};

/// Writes a table under a heading, unless it has no rows.
pub fn write(out: &mut Formatter, heading: &str, titles: &[&str], rows: &[Vec<String>]) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out, "### {heading}\n")?;
    writeln!(out, "| {} |", titles.join(" | "))?;
    writeln!(out, "|{}", "---|".repeat(titles.len()))?;
    for row in rows {
        writeln!(out, "| {} |", row.join(" | "))?;
    }
    writeln!(out)
}

/// A number with about three significant digits, or a dash for an unknown one.
pub fn number(value: Option<f64>) -> String {
    let Some(value) = value else {
        return "-".to_owned();
    };
    match value.abs() {
        ..0.9995 => format!("{value:.3}"),
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ if value < 0.0 => format!("-{}", count(-value.round() as usize)),
        _ => count(value.round() as usize),
    }
}

/// A whole number with its thousands set apart.
pub fn count(value: usize) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// The median, then the least and the greatest value.
pub fn spread(values: &[f64]) -> String {
    let median = number(stats::median(values));
    if values.len() < 2 {
        return median;
    }
    let [least, greatest] = [0.0, 1.0].map(|rank| number(stats::percentile(values, rank)));
    format!("{median} ({least} to {greatest})")
}

/// A ratio, then its interval in square brackets.
pub fn ratio(ratio: Option<Ratio>) -> String {
    let mean = number(ratio.map(|ratio| ratio.mean));
    match ratio.and_then(|ratio| ratio.interval) {
        Some((low, high)) => format!("{mean} [{}, {}]", number(Some(low)), number(Some(high))),
        None => mean,
    }
}

/// The median, the 99th percentile and the greatest value.
pub fn tail(values: &[f64]) -> String {
    [0.5, 0.99, 1.0].map(|rank| number(stats::percentile(values, rank))).join(" / ")
}
