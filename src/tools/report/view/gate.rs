//! Why the gate passed or failed, or what would decide.

use super::baseline::{change, interval, value};
use crate::support::text::{counted, percent};
use crate::tools::report::baseline::{
    CheckResult, Gate, GateCheck, GateResult, RunFigure, Setback, SloCheck, Tolerance, Unanswered, UnansweredKind,
};
use crate::tools::show::{Page, Tone};

pub fn gate(page: &mut Page, gate: &Gate) {
    let tone = match gate.result {
        GateResult::Failed => Tone::Bad,
        GateResult::NotJudged => Tone::Unsure,
        GateResult::Passed => Tone::Good,
    };
    page.verdict(tone, headline(gate));
    page.list(reasons(gate));
}

/// The result and its first reason, on one line.
pub fn in_brief(gate: &Gate) -> String {
    format!("{}. {}", headline(gate), reasons(gate).first().map_or("", String::as_str))
}

fn headline(gate: &Gate) -> &'static str {
    match gate.result {
        GateResult::Failed => "Gate failed",
        GateResult::NotJudged => "Gate not judged",
        GateResult::Passed => "Gate passed",
    }
}

/// The worst come first. Default limits and groups are shown only if they did not pass, so that they bury nothing.
fn reasons(gate: &Gate) -> Vec<String> {
    let mut reasons = Vec::new();
    if gate.mostly_failed {
        let text = "FAILED: over half of the requests failed, so the latencies of the rest prove nothing.";
        reasons.push((GateResult::Failed, text.into()));
    }
    for group in &gate.missing_groups {
        let text = format!("Not judged: the new run has no request for {group}. Send both runs the same traffic.");
        reasons.push((GateResult::NotJudged, text));
    }
    reasons.extend(gate.unanswered.iter().map(|unanswered| (GateResult::NotJudged, of_unanswered(unanswered))));
    let of_groups = gate.slo_of_groups.iter().filter(|slo| slo.result != GateResult::Passed && !slo.is_excused);
    reasons.extend(gate.slo.iter().chain(of_groups).map(|slo| (slo.result, of_slo(slo))));
    let mut checks: Vec<&GateCheck> = gate.checks.iter().filter(|check| is_shown(check, gate)).collect();
    checks.sort_by_key(|check| check.result);
    reasons.extend(checks.into_iter().map(|check| (check.result.for_gate(), of_check(check))));
    reasons.extend(small_groups(gate).map(|text| (GateResult::Passed, text)));
    reasons.sort_by_key(|&(result, _)| std::cmp::Reverse(result));
    reasons.into_iter().map(|(_, text)| text).collect()
}

fn is_shown(check: &GateCheck, gate: &Gate) -> bool {
    let is_short_too = |other: &&GateCheck| other.result == CheckResult::TooFewSamples && other.group == check.group;
    match check.result {
        CheckResult::WithinLimit => !check.is_default && check.group.is_none(),
        CheckResult::SmallGroup => false,
        // A short run is too short for every default alike, and once is enough to say so.
        CheckResult::TooFewSamples if check.is_default => {
            gate.checks.iter().find(is_short_too).is_some_and(|first| std::ptr::eq(first, check))
        }
        _ => true,
    }
}

fn small_groups(gate: &Gate) -> Option<String> {
    let of_limits = gate.checks.iter().filter(|check| check.result == CheckResult::SmallGroup).map(|it| &it.group);
    let of_slo = gate.slo_of_groups.iter().filter(|slo| slo.is_excused).map(|slo| &slo.group);
    let mut names: Vec<&str> = of_limits.chain(of_slo).filter_map(Option::as_deref).collect();
    names.sort_unstable();
    names.dedup();
    (!names.is_empty()).then(|| format!("Too small to judge, except as part of the whole run: {}.", names.join(", ")))
}

fn for_group(group: Option<&String>) -> String {
    group.map_or(String::new(), |group| format!(" for {group}"))
}

fn of_unanswered(unanswered: &Unanswered) -> String {
    let requests = format!("{}{}", counted(unanswered.requests, "request"), for_group(unanswered.group.as_ref()));
    match unanswered.kind {
        UnansweredKind::Most => {
            format!("Not judged: {requests} got no answer, which is over half. Mend the cause, and run again.")
        }
        UnansweredKind::Last => format!(
            "Not judged: the run ends in {requests} with no answer, as when an engine hangs. Run again, and let every \
             request finish."
        ),
    }
}

fn of_slo(slo: &SloCheck) -> String {
    let subject = format!("the SLO{}", for_group(slo.group.as_ref()));
    let figures =
        format!("{} of requests were good, and the target is {}", percent(slo.good_share), percent(slo.target));
    match slo.result {
        GateResult::Failed => format!("FAILED: {subject} is missed: {figures}."),
        GateResult::Passed => format!("Passed: {subject} is met: {figures}."),
        GateResult::NotJudged if slo.samples < slo.samples_needed => {
            format!("Not judged: {subject} needs {} requests, and has {}.", slo.samples_needed, slo.samples)
        }
        GateResult::NotJudged if slo.best_possible_share >= slo.target => format!(
            "Not judged: {subject} needs a figure that is unknown for {} of {}. A limit on TTFT needs a stream, and one \
             on ITL needs a token count too. Supply those, or drop the limit.",
            slo.unknown,
            counted(slo.samples, "request")
        ),
        GateResult::NotJudged => {
            let advice = to_decide(slo.samples, slo.margin, slo.target - slo.best_possible_share);
            format!("Not judged: {subject} is missed, but within the noise: {figures}. {advice}")
        }
    }
}

fn of_check(check: &GateCheck) -> String {
    let difference = &check.difference;
    let figure = difference.figure;
    let default = if check.is_default { " (a default)" } else { "" };
    let subject = format!("{}{default}{}", check.limit, for_group(check.group.as_ref()));
    let is_relative = matches!(check.tolerance, Tolerance::Relative(_));
    let (before, after) = (value(figure, difference.baseline), value(figure, difference.new));
    let figures = match check.stretch {
        Some(stretch) => format!(
            "from {} to {}, between {:.0}% and {:.0}% of the way through the run",
            value(figure, Some(stretch.baseline)),
            value(figure, Some(stretch.new)),
            stretch.from * 100.0,
            stretch.to * 100.0
        ),
        None => format!(
            "from {before} to {after}, which is {} (with the noise, {})",
            change(difference, is_relative),
            interval(difference, is_relative)
        ),
    };
    let (old_samples, new_samples) = (difference.baseline_samples, difference.new_samples);
    match check.result {
        CheckResult::WithinNoise if check.stretch.is_some() => format!(
            "Not judged: {subject}: {figures}. The baseline swings widely too, so run both again at a steadier or \
             lighter load."
        ),
        CheckResult::Failed => format!("FAILED: {subject}: {figures}."),
        CheckResult::WithinLimit => format!("Passed: {subject}: {figures}."),
        CheckResult::WithinNoise => {
            format!(
                "Not judged: {subject}: {figures}. That is over the limit, but within the noise. {}",
                longer_runs(check)
            )
        }
        CheckResult::TooManyUnknown if figure == RunFigure::Share(Setback::Unreadable) => {
            let in_baseline =
                difference.baseline.map_or(String::new(), |_| format!(", and {before} of the baseline's"));
            format!(
                "Not judged: {after} of the requests{} could not be read{in_baseline}. Mend the cause of the unmeasured \
                 or damaged records, and run again.",
                for_group(check.group.as_ref())
            )
        }
        CheckResult::TooManyUnknown => format!(
            "Not judged: {subject}: more of the new run's requests lack the figures for it. Stream and count tokens \
             alike in both runs."
        ),
        CheckResult::LighterWork => format!(
            "Not judged: {subject}: the new run's prompts or replies are shorter, so its speed proves nothing. Replay \
             the same traffic in both runs."
        ),
        CheckResult::NeedsBaseline => format!(
            "Not judged: {after} of the requests{} were {figure}. A --baseline would show whether that is usual.",
            for_group(check.group.as_ref())
        ),
        CheckResult::TooFewSamples | CheckResult::SmallGroup => format!(
            "Not judged: {subject} needs {} samples in each run. The baseline has {old_samples}, and the new run \
             {new_samples}.",
            difference.samples_needed
        ),
    }
}

fn longer_runs(check: &GateCheck) -> String {
    let difference = &check.difference;
    let rise = difference.difference.unwrap_or_default();
    let nearer_end = if rise > 0.0 { difference.low } else { difference.high };
    let margin = (rise - nearer_end.unwrap_or_default()).abs();
    to_decide(difference.baseline_samples.min(difference.new_samples), margin, rise.abs())
}

/// Noise falls with the root of the number of samples. The estimate is rough, so it is at least twice as many.
fn to_decide(samples: u64, margin: f64, change: f64) -> String {
    let factor = (margin / change).powi(2).ceil().clamp(2.0, 1000.0);
    format!("About {} samples in a run should decide.", samples * factor as u64)
}
