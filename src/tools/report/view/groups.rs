//! The tables that set groups or conversations side by side. Each takes at most `max_rows`, and returns how many it
//! left out.

use super::cache::misses_in_words;
use super::cells::{cell, count, share_cell, time};
use super::sections::in_slo;
use crate::support::text::counted;
use crate::tools::report::builder::Report;
use crate::tools::report::options::GroupKey;
use crate::tools::report::overview::OverviewRow;
use crate::tools::show::{BLANK, Page, Table};

type Column = (&'static str, fn(&OverviewRow) -> String);

/// In the order in which they are kept, if there is no room for all.
const COLUMNS: [Column; 14] = [
    ("requests", |row| row.requests.to_string()),
    ("failed", |row| count(row.failed)),
    ("gave up", |row| count(row.abandoned)),
    ("TTFT p50", |row| time(row.ttft_ms.p50)),
    ("TTFT p95", |row| time(row.ttft_ms.p95)),
    ("ITL p50", |row| time(row.itl_ms.p50)),
    ("E2EL p50", |row| time(row.e2el_ms.p50)),
    ("E2EL p95", |row| time(row.e2el_ms.p95)),
    ("in SLO", |row| cell(row.slo, |slo| in_slo(Some(slo)))),
    ("reusable", |row| share_cell(row.reuse.as_ref().and_then(|reuse| reuse.reusable_share))),
    ("cached", |row| share_cell(row.cache.and_then(|cache| cache.cached_share))),
    ("misses", |row| count(row.reuse.as_ref().map_or(0, |reuse| reuse.cost.misses))),
    ("lost", |row| time(row.interruptions.and_then(|sums| sums.interrupted_ms).filter(|&ms| ms > 0.0))),
    ("cost others", |row| time(row.interruptions.and_then(|sums| sums.interrupted_others_ms).filter(|&ms| ms > 0.0))),
];

/// Unless it was asked for, a key with one group would only repeat the headline.
pub fn rows(report: &Report) -> Vec<&OverviewRow> {
    let has_others =
        |row: &OverviewRow| report.overview.iter().any(|other| other.by == row.by && other.name != row.name);
    report.overview.iter().filter(|row| report.is_grouping_chosen || has_others(row)).collect()
}

pub fn name(report: &Report, row: &OverviewRow) -> String {
    if report.is_grouping_chosen { row.name.clone() } else { format!("{} {}", row.by, row.name) }
}

pub fn overview(page: &mut Page, report: &Report, max_rows: usize) -> usize {
    let rows = rows(report);
    let title = match &report.by {
        _ if !report.is_grouping_chosen => "Worst first".into(),
        GroupKey::Input => "By input tokens".into(),
        key => format!("By {key}"),
    };
    let with_columns = |columns: usize| {
        let columns = &COLUMNS[..columns];
        let mut table = Table::new([&*title].into_iter().chain(columns.iter().map(|&(title, _)| title)));
        for row in rows.iter().take(max_rows) {
            table.row([name(report, row)].into_iter().chain(columns.iter().map(|(_, cell)| cell(row))));
        }
        table.without_empty_columns()
    };
    let is_whole = max_rows == usize::MAX;
    let mut tables = (1..=COLUMNS.len()).rev().map(with_columns);
    if let Some(table) = tables.find(|table| is_whole || table.fits_a_screen()) {
        page.table(table);
    }
    rows.len().saturating_sub(max_rows)
}

pub fn conversations(page: &mut Page, report: &Report, max_rows: usize) -> usize {
    let Some(conversations) = &report.conversations else { return 0 };
    let all = counted(conversations.count, "conversation");
    page.paragraph(format!("Of {all}, these waited longest for their turns' first output."));
    let header = ["Conversation", "began", "turns", "total wait", "longest", "tokens read again", "misses"];
    let mut table = Table::new(header);
    for conversation in conversations.worst.iter().take(max_rows) {
        let model = conversation.model.as_ref().filter(|_| report.models.len() > 1);
        let who = conversation.who.as_ref().or(model).map_or(String::new(), |who| format!(" ({who})"));
        let misses = misses_in_words(conversation.misses.iter().map(|(&reason, &count)| (reason, count)));
        table.row([
            format!("{}{who}", conversation.id),
            conversation.started_at.get(11..19).unwrap_or(BLANK).into(),
            conversation.turns.to_string(),
            time(Some(conversation.wait_ms)),
            time(Some(conversation.longest_wait_ms)),
            cell(conversation.reread_tokens, count),
            if misses.is_empty() { BLANK.into() } else { misses },
        ]);
    }
    page.table(table.without_empty_columns());
    conversations.worst.len().saturating_sub(max_rows)
}
