//! What a prefix cache could have given, what it gave, and what its misses cost.

use super::cells::{cell, count, share_cell, time};
use super::groups;
use crate::record::CacheMiss;
use crate::support::text::{counted, latency, percent};
use crate::tools::report::builder::Report;
use crate::tools::report::counts::CacheUse;
use crate::tools::report::group::GroupReport;
use crate::tools::report::reuse::{MissCost, Reuse};
use crate::tools::show::{BLANK, Page, Table};

fn in_words(reason: CacheMiss) -> &'static str {
    match reason {
        CacheMiss::PromptChanged => "prompt changed",
        CacheMiss::ServedElsewhere => "served elsewhere",
        CacheMiss::NotKept => "not kept",
    }
}

/// As `12 prompt changed, 3 not kept`.
pub fn misses_in_words(misses: impl Iterator<Item = (CacheMiss, u64)>) -> String {
    misses.map(|(reason, count)| format!("{count} {}", in_words(reason))).collect::<Vec<_>>().join(", ")
}

pub fn sentence(all: &GroupReport) -> Option<String> {
    let reusable = all.reuse.as_ref().and_then(|reuse| reuse.reusable_share);
    let mut text = match (reusable, all.cache.and_then(|cache| cache.cached_share)) {
        (Some(reusable), Some(cached)) => {
            format!("Cache: {} of the input was reusable, and {} was cached.", percent(reusable), percent(cached))
        }
        (Some(reusable), None) => format!("Cache: {} of the input was reusable.", percent(reusable)),
        (None, Some(cached)) => format!("Cache: {} of the input was cached.", percent(cached)),
        (None, None) => return None,
    };
    if let Some(reuse) = all.reuse.as_ref().filter(|reuse| reuse.cost.misses > 0) {
        let reasons = misses_in_words(reuse.by_reason.iter().map(|(&reason, cost)| (reason, cost.misses)));
        text += &format!(" {} missed ({reasons})", counted(reuse.cost.misses, "turn"));
        let tokens = reuse.cost.reread_tokens.map(|tokens| counted(tokens, "token"));
        let time = reuse.cost.reread_seconds.map(|seconds| format!("about {}", latency(seconds * 1e3)));
        let costs: Vec<String> = tokens.into_iter().chain(time).collect();
        text += &if costs.is_empty() { ".".into() } else { format!(", which cost {}.", costs.join(" and ")) };
    }
    Some(text)
}

pub fn section(page: &mut Page, report: &Report) {
    let Some(all) = report.all.reuse.as_ref().filter(|reuse| reuse.cost.misses > 0) else { return };
    let mut table =
        Table::new(["Whose, and why", "reusable", "cached", "misses", "tokens read again", "which took about"]);
    add_rows(&mut table, "all", all, report.all.cache);
    for row in groups::rows(report) {
        if let Some(reuse) = &row.reuse {
            add_rows(&mut table, &groups::name(report, row), reuse, row.cache);
        }
    }
    page.heading("Cache misses");
    page.table(table.without_empty_columns());
}

fn add_rows(table: &mut Table, name: &str, reuse: &Reuse, cache: Option<CacheUse>) {
    let costs = |cost: &MissCost| {
        let ms = cost.reread_seconds.filter(|_| cost.misses > 0).map(|seconds| seconds * 1e3);
        [count(cost.misses), cell(cost.reread_tokens, count), time(ms)]
    };
    let shares = [reuse.reusable_share, cache.and_then(|cache| cache.cached_share)].map(share_cell);
    table.row([name.into()].into_iter().chain(shares).chain(costs(&reuse.cost)));
    for (&reason, cost) in &reuse.by_reason {
        table.row([format!("· {}", in_words(reason)), BLANK.into(), BLANK.into()].into_iter().chain(costs(cost)));
    }
}
