//! Clients that gave up, the timeout that they seem to have, and what their retries cost.

use serde_json::json;

use super::detector::MIN_LENGTH;
use super::finding::{Figure, Kind};
use super::order::{Draft, Why};
use super::sample::{Ending, Sample, ms};
use super::spell::{Spell, spells};
use super::statistics::{Samples, arriving_in, only};
use super::wording::count;
use crate::record::round_ms;
use crate::support::text::{Clock, latency};

const HEALTHY_SHARE: f64 = 0.02;
/// A timer fires within this share of its time.
const TIMER_SPREAD: f64 = 0.02;
/// A reader who stops a reply that is flowing has not given up on the server.
const STUCK_MS: f64 = 2000.0;
/// An editor drops most of its completions sooner than this.
const BRIEF_MS: f64 = 500.0;

pub fn find(samples: &[&Sample], clock: Clock) -> Vec<Draft> {
    let left = only(samples, |one| matches!(one.ending, Ending::Left { .. }) && one.duration_ms() >= BRIEF_MS);
    // Clients that leave at one time, however much they have got by then, have a deadline for the whole reply.
    let deadline_ms = timeout_ms(&left).filter(|&timeout_ms| {
        let steps = |one: &Sample| Some(one.output.zip(one.itl_ms).map_or(0.0, |(output, itl_ms)| ms(output) / itl_ms));
        let timed = only(&left, |one| left_at(timeout_ms, one));
        timed.percentile(90, steps) >= timed.percentile(10, steps).map(|fewest| fewest + 1.5)
    });
    let gave_up = |one: &Sample| {
        let Ending::Left { silent_ms, is_abandoned } = one.ending else { return false };
        (is_abandoned && (one.output.is_none() || silent_ms >= STUCK_MS))
            || deadline_ms.is_some_and(|ms| left_at(ms, one))
    };
    spells(samples, gave_up, HEALTHY_SHARE).iter().map(|spell| describe(spell, samples, clock)).collect()
}

fn left_at(timeout_ms: f64, one: &Sample) -> bool {
    (one.duration_ms() - timeout_ms).abs() <= TIMER_SPREAD * timeout_ms + 10.0
}

/// The time at which far more clients left than just before or after it.
fn timeout_ms(abandoned: &[&Sample]) -> Option<f64> {
    let mut times: Vec<f64> = abandoned.iter().map(|one| one.duration_ms()).collect();
    times.sort_by(f64::total_cmp);
    let near = |ms: f64, spread: f64| {
        times.partition_point(|&time| time < ms * (1.0 - spread))
            ..times.partition_point(|&time| time <= ms * (1.0 + spread))
    };
    let peak = times.iter().map(|&ms| near(ms, TIMER_SPREAD)).max_by_key(|range| range.len())?;
    let ms = times[(peak.start + peak.end) / 2];
    let stands_out = 3 * peak.len() >= 2 * near(ms, 10.0 * TIMER_SPREAD).len() && 4 * peak.len() >= times.len();
    (peak.len() >= MIN_LENGTH && stands_out).then_some(ms)
}

fn describe(spell: &Spell, samples: &[&Sample], clock: Clock) -> Draft {
    let waited_ms = spell.hit.sum(Sample::duration_ms);
    let mut text = format!(
        "Abandoned requests: {}, clients gave up on {}.",
        clock.during(spell.period),
        spell.how_many("requests")
    );
    let timeout_ms = timeout_ms(&spell.hit);
    text += &match timeout_ms {
        Some(ms) => {
            let share = 100.0 * spell.hit.share(|one| left_at(ms, one));
            format!(" {share:.0}% of them left after {}, which looks like a timeout.", latency(ms))
        }
        None => format!(" The median one had waited {}.", latency(spell.hit.median(|one| Some(one.duration_ms())))),
    };

    // The last retry comes a moment after the last client gave up.
    let mut period = spell.period;
    period.end = period.end.saturating_add(1_000_000);
    let retries = only(arriving_in(samples, period), |one| one.is_retry && spell.who.has(one));
    let retried_ms = retries.sum(Sample::duration_ms);
    if !retries.is_empty() {
        let how_many = count(retries.requests(), retries.are_exact());
        text +=
            &format!(" Retries added {how_many} to the requests, and were open for {} in sum.", latency(retried_ms));
    }
    text += match timeout_ms {
        Some(_) => " Raise the timeout or shorten the wait, and have clients back off before they retry.",
        None => " Look at what those requests have in common.",
    };
    let knows_retries = spell.all.iter().any(|one| one.is_turn.is_some() || one.is_retry);
    let finding = spell.finding(Kind::Abandoned, Figure::Abandoned, text).with(json!({
        "timeout_ms": timeout_ms.map(round_ms),
        "retries": knows_retries.then(|| retries.requests().round() as u64),
        "retries_ms": knows_retries.then(|| round_ms(retried_ms)),
    }));
    Draft::new(finding, Why::GivenUp, 2.0 * waited_ms)
}
