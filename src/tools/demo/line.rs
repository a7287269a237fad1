//! The demo's lines on the terminal.

use crate::sink::live::{Breakdown, GroupOverview, Overview, Percentiles};
use crate::support::text::{UNKNOWN, seconds, terminal_safe};

pub fn summarise(summary: &Overview) -> String {
    let latency = |percentiles: Option<Percentiles>| match percentiles {
        Some(Percentiles { p50, p95, .. }) if p50 >= 1e3 => format!("{:.1}/{:.1} s", p50 / 1e3, p95 / 1e3),
        Some(Percentiles { p50, p95, .. }) => format!("{p50:.0}/{p95:.0} ms"),
        None => UNKNOWN.into(),
    };
    let rate = |rate: Option<f64>| rate.map_or(UNKNOWN.into(), |rate| format!("{rate:.0}"));
    let succeeded: u64 = summary.outcomes.iter().filter(|(outcome, _)| outcome.is_success()).map(|(_, n)| n).sum();
    format!(
        "{succeeded}/{} ok | p50/p95 TTFT {}, ITL {}, E2EL {} | tokens/s {} per user, {} in all",
        summary.requests,
        latency(summary.ttft_ms),
        latency(summary.itl_ms),
        latency(summary.e2el_ms),
        rate(summary.tokens_per_second.map(|percentiles| percentiles.p50)),
        rate(summary.system_tokens_per_second),
    )
}

/// Who has held up other streams the most, by the first label, and who has lost the most. `None` until someone has.
pub fn name_noisy_neighbour(breakdown: &Breakdown) -> Option<String> {
    let (label, groups) = breakdown.labels.first_key_value()?;
    let (culprit, caused) = greatest(groups, |group| group.interrupted_others_ms)?;
    let (victim, lost) = greatest(groups, |group| group.interrupted_ms)?;
    Some(format!("prompts from {label} {culprit} held up other streams for {caused}; {label} {victim} lost {lost}"))
}

/// The group's value and its time, as text.
fn greatest(groups: &[GroupOverview], ms: fn(&GroupOverview) -> Option<f64>) -> Option<(String, String)> {
    let known = groups.iter().filter_map(|group| Some((group, ms(group)?)));
    let (group, ms) = known.filter(|&(_, ms)| ms > 0.0).max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    Some((terminal_safe(&group.value), seconds(ms / 1e3)))
}
