//! The groups of `--by`, side by side.

use strum::IntoEnumIterator;

use crate::record::{PromptSize, share};
use crate::support::text::{latency, percent};
use crate::tools::report::builder::Report;
use crate::tools::report::group::GroupReport;
use crate::tools::report::selection::GroupKey;
use crate::tools::show::{Page, Table};

type Column = (&'static str, fn(&GroupReport) -> String);

pub fn comparison(page: &mut Page, report: &Report) {
    if report.by == GroupKey::Model && report.groups.len() < 2 {
        return;
    }
    let mut groups: Vec<(&String, &GroupReport)> = report.groups.iter().collect();
    if report.by == GroupKey::Input {
        groups.sort_by_key(|(name, _)| PromptSize::iter().take_while(|size| size.to_string() != **name).count());
    }
    let columns = columns(&report.all);
    let key = if report.by == GroupKey::Input { "input tokens".into() } else { report.by.to_string() };
    let mut table = Table::new([&*key].into_iter().chain(columns.iter().map(|&(title, _)| title)));
    for (name, group) in groups {
        table.row([name.clone()].into_iter().chain(columns.iter().map(|(_, cell)| cell(group))));
    }
    page.heading(format!("By {key}"));
    page.table(table);
}

/// A figure that no record has gets no column.
fn columns(all: &GroupReport) -> Vec<Column> {
    let mut columns: Vec<Column> = vec![
        ("requests", |group| group.requests.to_string()),
        ("completed", completed),
        ("TTFT p50", |group| latency(group.ttft_ms.p50)),
        ("TTFT p95", |group| latency(group.ttft_ms.p95)),
        ("ITL p50", |group| latency(group.itl_ms.p50)),
        ("longest gap", |group| latency(group.longest_gap_ms.max)),
    ];
    if all.cache.is_some() {
        columns.push(("cached", |group| percent(group.cache.and_then(|cache| cache.cached_share))));
    }
    if all.interruptions.is_some() {
        columns.push(("lost", |group| latency(group.interruptions.and_then(|sums| sums.interrupted_ms))));
        columns.push(("cost others", |group| latency(group.interruptions.and_then(|sums| sums.interrupted_others_ms))));
    }
    if all.slo.is_some() {
        columns.push(("in SLO", |group| percent(group.slo.and_then(|slo| slo.good_share))));
    }
    columns
}

fn completed(group: &GroupReport) -> String {
    let completed = group.outcomes.0.get("completed").copied().unwrap_or(0);
    percent(share(completed as f64, group.requests as f64))
}
