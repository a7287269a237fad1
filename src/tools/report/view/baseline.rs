//! Two runs side by side.

use std::path::{Path, PathBuf};

use super::conclusion::{Conclusion, is_main};
use super::gate::gate;
use crate::support::text::{UNKNOWN, number, percent, with_unit};
use crate::tools::report::baseline::{
    BaselineReport, Change, Difference, GateResult, Load, Quantity, RunFigure, SideBySide,
};
use crate::tools::show::{Page, Table, Tone};

const TERMS: [&str; 5] = [
    "ttft: time to first token. itl: one reply's mean time between tokens. longest_gap: its longest pause. \
     e2el: time to its last output. tps: one user's tokens a second.",
    "p50, p95: half, and 95%, of the requests were at or below this.",
    "failed, cancelled, refused, empty, unreadable, goodput: the shares of requests that failed, that their clients \
     gave up, that were turned down as their callers' mistake, that got no output, whose reply or record could not be \
     read, and that met the SLO. They change by percentage points (pt).",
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

/// Without `details`, it has the main figures of all requests, and a sentence on each group that is worse.
pub fn baseline_page(report: &BaselineReport, logs: &[PathBuf], baseline: &[PathBuf], details: bool) -> Page {
    let mut page = Page::default();
    if let Some(result) = &report.gate {
        gate(&mut page, result);
    }
    let mut conclusion = Conclusion::of(&report.all);
    // The gate also sees hangs, slow spells and lighter work, which these figures can hide.
    let is_held_up = report.gate.as_ref().is_some_and(|gate| gate.result != GateResult::Passed);
    if is_held_up && matches!(conclusion.tone, Tone::Good) {
        conclusion.tone = Tone::Unsure;
        conclusion.verdict = "looks no slower as a whole, but did not pass the gate";
    }
    page.verdict(conclusion.tone, format!("The new run {}", conclusion.verdict));
    page.paragraph(format!(
        "The new run is {}, and the baseline is {}. {}",
        names(logs),
        names(baseline),
        conclusion.grounds
    ));
    if let Some(name) = &report.baseline_model {
        page.paragraph(format!("Each run has one model, which the baseline calls {name}."));
    }
    let groups = report.groups.iter().filter(|_| report.groups.len() > 1);
    let of_groups = groups.clone().map(|(name, group)| (name, Conclusion::of(group)));
    let worse = of_groups.filter(|(_, conclusion)| matches!(conclusion.tone, Tone::Bad));
    page.list(worse.map(|(name, it)| format!("For {} {name}, it {}. {}", report.by, it.verdict, it.grounds)));
    if report.gate.as_ref().is_some_and(|gate| gate.checks.iter().any(|check| check.stretch.is_some())) {
        page.paragraph("This table is of the whole run. The gate also judges each part, and allows for more noise.");
    }
    section(&mut page, &report.all, details);

    let read = [format!("Baseline: {}", report.baseline_input.describe()), format!("New: {}", report.input.describe())];
    if !details {
        page.paragraph(read.join(" ") + " --details has every table.");
        return page;
    }
    for (name, group) in groups {
        page.heading(format!("By {}: {name}", report.by));
        section(&mut page, group, details);
    }
    page.heading("Logs");
    page.list(read);
    page.heading("Terms");
    page.list(TERMS.map(String::from));
    page
}

fn names(logs: &[PathBuf]) -> String {
    let name = |log: &PathBuf| if log == Path::new("-") { "stdin".into() } else { log.display().to_string() };
    match logs {
        [first, others @ ..] if others.len() > 1 => format!("{} plus {} more logs", name(first), others.len()),
        _ => logs.iter().map(name).collect::<Vec<_>>().join(" plus "),
    }
}

fn section(page: &mut Page, runs: &SideBySide, details: bool) {
    page.list(runs.warnings.iter().map(|warning| format!("Warning: {}", warning.message)));
    let mut table = Table::new(["Figure", "baseline", "new", "change", "95% interval", "verdict"]);
    for difference in runs.differences.iter().filter(|row| has_something_to_say(row, details)) {
        let (verdict, tone) = match difference.change {
            Change::Worse => ("WORSE", Some(Tone::Bad)),
            Change::Better => ("better", Some(Tone::Good)),
            Change::WithinNoise => ("within noise", None),
            Change::TooFewSamples => continue,
        };
        table.row([
            difference.figure.to_string(),
            value(difference.figure, difference.baseline),
            value(difference.figure, difference.new),
            change(difference, true),
            interval(difference, true),
            verdict.into(),
        ]);
        if let Some(tone) = tone {
            table.tone_last_row(tone);
        }
    }
    page.table(table);

    let mut loads = Table::new(["Load", "baseline", "new"]);
    for (title, cell) in LOAD_ROWS {
        let cells = [title.into(), cell(&runs.baseline), cell(&runs.new)];
        if cells[1..] != [UNKNOWN; 2] {
            loads.row(cells);
        }
    }
    page.table(loads);
}

fn has_something_to_say(row: &Difference, details: bool) -> bool {
    match row.figure {
        RunFigure::Of(..) => details || is_main(row.figure),
        RunFigure::Share(_) => row.baseline > Some(0.0) || row.new > Some(0.0),
        RunFigure::Goodput => true,
    }
}

pub fn value(figure: RunFigure, value: Option<f64>) -> String {
    if figure.is_share() { percent(value) } else { with_unit(value, unit(figure)) }
}

/// As `+12.0%`, or in the figure's own unit unless `is_relative`.
pub fn change(difference: &Difference, is_relative: bool) -> String {
    difference.difference.map_or(UNKNOWN.into(), |amount| signed(difference, amount, is_relative))
}

pub fn interval(difference: &Difference, is_relative: bool) -> String {
    let end = |amount| signed(difference, amount, is_relative);
    difference.low.zip(difference.high).map_or(UNKNOWN.into(), |(low, high)| format!("{} to {}", end(low), end(high)))
}

fn signed(difference: &Difference, amount: f64, is_relative: bool) -> String {
    match difference.baseline {
        _ if difference.figure.is_share() => format!("{:+.1} pt", amount * 100.0),
        Some(baseline) if is_relative && baseline > 0.0 => format!("{:+.1}%", amount / baseline * 100.0),
        _ => format!("{}{} {}", if amount < 0.0 { '-' } else { '+' }, number(amount.abs()), unit(difference.figure)),
    }
}

fn unit(figure: RunFigure) -> &'static str {
    if matches!(figure, RunFigure::Of(Quantity::Tps, _)) { "tok/s" } else { "ms" }
}
