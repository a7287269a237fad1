//! Two runs side by side.

use super::difference::{change, interval, value};
use super::gate::gate;
use crate::support::text::{number, percent};
use crate::tools::report::baseline::{BaselineReport, Change, Difference, Load, SideBySide};
use crate::tools::show::{Page, Table};

const TERMS: [&str; 5] = [
    "ttft: time to first token. itl: one reply's mean time between tokens. longest_gap: its longest pause. \
     e2el: time to its last output. tps: one user's tokens a second.",
    "p50, p95: half, and 95%, of the requests were at or below this.",
    "failed, cancelled, goodput: the shares of requests that failed, that their clients gave up, and that met the \
     SLO. They change by percentage points (pt).",
    "95% interval: where the true change lies, given how the runs vary within themselves. So about one row in 20 is \
     worse or better by chance. The gate allows for that by widening its intervals with each check.",
    "Concurrency: the requests open when one arrived. A slower server raises it even at the same load.",
];

type LoadRow = (&'static str, fn(&Load) -> String);
const LOAD_ROWS: [LoadRow; 6] = [
    ("requests", |load| load.requests.to_string()),
    ("requests a second", |load| number(load.requests_per_second)),
    ("mean input tokens", |load| number(load.input_tokens)),
    ("mean output tokens", |load| number(load.output_tokens)),
    ("cached share", |load| percent(load.cached_share)),
    ("mean concurrency", |load| number(load.concurrency)),
];

pub fn baseline_page(report: &BaselineReport) -> Page {
    let mut page = Page::default();
    if let Some(result) = &report.gate {
        gate(&mut page, result);
    }
    match report.groups.keys().next() {
        Some(name) if report.groups.len() == 1 => page.heading(format!("All requests, {} {name}", report.by)),
        _ => page.heading("All requests"),
    }
    if let Some(name) = &report.baseline_model {
        page.paragraph(format!("Each run has one model, which the baseline calls {name}."));
    }
    section(&mut page, &report.all);
    if report.groups.len() > 1 {
        for (name, group) in &report.groups {
            page.heading(format!("By {}: {name}", report.by));
            section(&mut page, group);
        }
    }
    page.heading("Logs");
    page.list([format!("Baseline: {}", report.baseline_input.describe()), format!("New: {}", report.input.describe())]);
    page.heading("Terms");
    page.list(TERMS.map(String::from));
    page
}

fn section(page: &mut Page, runs: &SideBySide) {
    page.list(runs.warnings.iter().map(|warning| format!("Warning: {}", warning.message)));
    let mut loads = Table::new(["Load", "baseline", "new"]);
    for (title, cell) in LOAD_ROWS {
        loads.row([title.into(), cell(&runs.baseline), cell(&runs.new)]);
    }
    page.table(loads);
    if runs.baseline.requests == 0 || runs.new.requests == 0 {
        return;
    }

    let mut table = Table::new(["Figure", "baseline", "new", "change", "95% interval", "verdict"]);
    for difference in runs.differences.iter().filter(|row| row.baseline.is_some() || row.new.is_some()) {
        table.row([
            difference.figure.to_string(),
            value(difference.figure, difference.baseline),
            value(difference.figure, difference.new),
            change(difference, true),
            interval(difference, true),
            verdict(difference),
        ]);
    }
    page.table(table);
}

fn verdict(difference: &Difference) -> String {
    let samples = difference.baseline_samples.min(difference.new_samples);
    match difference.change {
        Change::Worse => "WORSE".into(),
        Change::Better => "better".into(),
        Change::WithinNoise => "within noise".into(),
        Change::TooFewSamples => format!("too few: {samples} of {}", difference.samples_needed),
    }
}
