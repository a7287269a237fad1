//! A table with one distribution in each row.

use super::page::Table;
use crate::record::Stats;
use crate::support::text::number;

pub fn stats_table(title: &str) -> Table {
    Table::new([title, "samples", "p50", "p90", "p95", "p99", "mean", "max"])
}

pub fn stats_row(table: &mut Table, name: &str, stats: &Stats) {
    let values = [stats.p50, stats.p90, stats.p95, stats.p99, stats.mean, stats.max].map(number);
    table.row([name.into(), stats.count.to_string()].into_iter().chain(values));
}
