//! Requests that failed, with their status and cause.

use serde_json::json;

use super::cohort::grouped;
use super::finding::{Figure, Kind};
use super::order::{Draft, Why};
use super::sample::{Ending, Sample};
use super::spell::{Spell, spells};
use super::statistics::{Samples, only};
use crate::record::{Cause, Outcome};
use crate::support::text::Clock;

const HEALTHY_SHARE: f64 = 0.02;

pub fn find(samples: &[&Sample], clock: Clock) -> Vec<Draft> {
    let judged = only(samples, |one| !matches!(one.ending, Ending::CallersFault | Ending::Unmeasured));
    // A request that fails is taken to cost its caller as much as two that succeed.
    let each_ms = 2.0 * judged.mean(|one| Some(one.duration_ms())).unwrap_or(0.0);
    let found = spells(&judged, Sample::has_failed, HEALTHY_SHARE);
    found.iter().filter_map(|spell| describe(spell, each_ms, clock)).collect()
}

fn describe(spell: &Spell, each_ms: f64, clock: Clock) -> Option<Draft> {
    let ways = grouped(&spell.hit, |one| match one.ending {
        Ending::Failure { outcome, status, cause } => Some((outcome, status, cause.map(|cause| cause as u8))),
        _ => None,
    });
    let commonest = ways.into_values().max_by(|a, b| a.requests().total_cmp(&b.requests()))?;
    let Ending::Failure { outcome, status, cause } = commonest.first()?.ending else { return None };
    let share = commonest.requests() / spell.hit.requests();
    let which = if share == 1.0 { "All".into() } else { format!("{:.0}% of them", (100.0 * share).min(99.0)) };
    let code = status.map_or("no status".into(), |status| format!("status {status}"));
    let how =
        cause.map_or(format!("the outcome {outcome}"), |cause| format!("the cause {cause}: {}", cause.explanation()));
    let advice = match (outcome, status, cause) {
        (_, _, Some(Cause::Overloaded)) => "Raise that limit, or add replicas.",
        (_, Some(429), _) => "Raise the server's limit, or add replicas.",
        (Outcome::Timeout, ..) => "Check whether the server was stuck, or the limit is too short.",
        (Outcome::UpstreamError, ..) => "Check whether the server was down or restarting.",
        _ => "Read the server's log for that time.",
    };
    let text = format!(
        "Failures: {}, {} failed. {which} had {code} and {how}. {advice}",
        clock.during(spell.period),
        spell.how_many("requests"),
    );
    let finding = spell.finding(Kind::Failures, Figure::Failures, text);
    let finding = finding.with(json!({ "status": status, "outcome": outcome, "cause": cause }));
    // A server that is too slow or too full turns requests away. One that is broken needs no other cause.
    let is_overload = outcome == Outcome::Timeout || status == Some(429) || cause == Some(Cause::Overloaded);
    Some(Draft::new(finding, if is_overload { Why::GivenUp } else { Why::Broken }, each_ms * spell.hit.requests()))
}
