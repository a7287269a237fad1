//! Why the gate passed or failed.

use super::difference::{change, interval, value};
use crate::support::text::{counted, percent};
use crate::tools::report::baseline::{Change, CheckResult, Gate, GateCheck, GateResult, Tolerance};
use crate::tools::show::Page;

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

/// A limit that nobody asked for, or a group that is well, would bury what matters.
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
