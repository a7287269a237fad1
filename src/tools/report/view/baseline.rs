//! Two runs side by side, and why the gate passed or failed.

use crate::support::text::{UNKNOWN, counted, number, percent, with_unit};
use crate::tools::report::baseline::{
    BaselineReport, Change, CheckResult, Difference, Gate, GateCheck, GateResult, Load, Quantity, RunFigure,
    SideBySide, Tolerance,
};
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

pub fn headline(gate: &Gate) -> String {
    let count = |result| gate.checks.iter().filter(|check| is_shown(check) && check.result == result).count() as u64;
    let mut text = match gate.result {
        GateResult::Failed => return "Gate failed".into(),
        GateResult::NotJudged if count(CheckResult::TooNoisy) > 0 => {
            return "Gate not judged: too few samples for so much noise".into();
        }
        GateResult::NotJudged => return "Gate not judged: too few samples".into(),
        GateResult::Passed => String::from("Gate passed"),
    };
    let doubts =
        [(CheckResult::WithinNoise, "over the limit but within the noise"), (CheckResult::TooFewSamples, "not judged")];
    for (result, doubt) in doubts {
        if count(result) > 0 {
            text += &format!("; {} {doubt}", counted(count(result), "check"));
        }
    }
    text
}

pub fn gate(page: &mut Page, gate: &Gate) {
    let mut items = Vec::new();
    if gate.mostly_failed {
        items.push("FAILED: over half of the requests failed, so the latencies of the rest prove nothing.".into());
    }
    if let Some(slo) = &gate.slo {
        let figures =
            format!("{} of requests were good, and the target is {}", percent(slo.good_share), percent(slo.target));
        items.push(match slo.result {
            GateResult::Failed => format!("FAILED: the SLO is missed: {figures}."),
            GateResult::Passed => format!("Passed: the SLO is met: {figures}."),
            GateResult::NotJudged => {
                format!("Not judged: the SLO needs {} requests, and has {}.", slo.samples_needed, slo.samples)
            }
        });
    }
    let mut checks: Vec<&GateCheck> = gate.checks.iter().filter(|check| is_shown(check)).collect();
    // There may be hundreds of small groups, so they come last.
    checks.sort_by_key(|check| (check.result == CheckResult::TooFewSamples && check.group.is_some(), check.result));
    items.extend(checks.into_iter().map(sentence));
    page.heading(headline(gate));
    page.list(items);
}

/// Default limits and groups are shown only if they did not pass, so that they don't bury what matters.
fn is_shown(check: &GateCheck) -> bool {
    match check.result {
        CheckResult::Failed | CheckResult::TooNoisy | CheckResult::WithinNoise => true,
        CheckResult::TooFewSamples => !check.is_default || check.group.is_none(),
        CheckResult::WithinLimit => !check.is_default && check.group.is_none(),
    }
}

fn sentence(check: &GateCheck) -> String {
    let difference = &check.difference;
    let mut subject = check.limit.clone();
    if check.is_default {
        subject += " (a default)";
    }
    if let Some(group) = &check.group {
        subject += &format!(" for {group}");
    }
    let is_relative = matches!(check.tolerance, Tolerance::Relative(_));
    let figures = format!(
        "from {} to {}, which is {} (with the noise, {})",
        value(difference.figure, difference.baseline),
        value(difference.figure, difference.new),
        change(difference, is_relative),
        interval(difference, is_relative)
    );
    match check.result {
        CheckResult::Failed if difference.change != Change::Worse => {
            format!("FAILED: {subject}: {figures}. So many failures are never put down to noise.")
        }
        CheckResult::Failed => format!("FAILED: {subject}: {figures}."),
        CheckResult::WithinLimit => format!("Passed: {subject}: {figures}."),
        CheckResult::WithinNoise => format!("Within the noise: {subject}: {figures}. Longer runs would tell."),
        CheckResult::TooNoisy => {
            format!("Not judged: {subject}: {figures}. That is too large to pass, but only longer runs can tell.")
        }
        CheckResult::TooFewSamples => format!(
            "Not judged: {subject} needs {} samples in each run. The baseline has {}, and the new run {}.",
            difference.samples_needed, difference.baseline_samples, difference.new_samples
        ),
    }
}

fn value(figure: RunFigure, value: Option<f64>) -> String {
    if figure.is_share() { percent(value) } else { with_unit(value, unit(figure)) }
}

/// As `+12.0%`, or in the figure's own unit unless `is_relative`.
fn change(difference: &Difference, is_relative: bool) -> String {
    difference.difference.map_or(UNKNOWN.into(), |amount| signed(difference, amount, is_relative))
}

fn interval(difference: &Difference, is_relative: bool) -> String {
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
