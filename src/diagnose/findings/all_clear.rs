//! What to say of a log with no finding: what was checked, and what the log can't decide.

use super::account::value;
use super::cohort::grouped;
use super::detector::MIN_LENGTH;
use super::finding::Figure;
use super::sample::{Ending, Sample};
use super::statistics::{Samples, only};
use super::wording::{VLLM_FLAGS, count, listed};
use crate::record::RequestClass;
use crate::support::text::latency;

/// The rises in latency that were seen, and are no incident.
#[derive(Clone, Copy, Debug, Default)]
pub struct Excused {
    pub follows_load: bool,
    pub by_chance: bool,
}

pub fn all_clear(samples: &[&Sample], Excused { follows_load, by_chance }: Excused) -> Option<String> {
    if !samples.iter().any(|one| one.ending == Ending::Success || one.has_failed()) {
        return None;
    }
    let has_enough = |figure| samples.iter().filter(|one| value(figure, one).is_some()).count() >= 2 * MIN_LENGTH;
    let latencies = [(Figure::Ttft, "TTFT"), (Figure::Itl, "ITL"), (Figure::E2el, "E2EL")];
    let checked: Vec<&str> =
        latencies.into_iter().filter(|&(figure, _)| has_enough(figure)).map(|(_, name)| name).collect();
    let replicas = grouped(samples, |one| &one.names.replica)
        .iter()
        .filter(|(name, of)| name.is_some() && of.len() >= MIN_LENGTH)
        .count();

    let mut sentences = vec![if follows_load {
        "The load was raised on purpose, as in a sweep, and latency rose with it. That is no incident.".into()
    } else if checked.is_empty() {
        "There are too few answered requests to tell whether latency changed.".into()
    } else {
        let between = if replicas > 1 { ", over time or between replicas" } else { " over time" };
        format!("No incident stands out in {}{between}.", listed(&checked))
    }];

    if by_chance && !follows_load {
        sentences.push("There were slow spells, but too brief to tell from the chance of a steady load.".into());
    }

    let (failed, abandoned) = (only(samples, Sample::has_failed), only(samples, Sample::is_abandoned));
    let how_many = |of: &[&Sample]| if of.is_empty() { "none".into() } else { count(of.requests(), of.are_exact()) };
    sentences.push(if failed.is_empty() && abandoned.is_empty() {
        "No request failed or was abandoned.".into()
    } else {
        format!(
            "Of the requests, {} failed, and clients gave up waiting for {}.",
            how_many(&failed),
            how_many(&abandoned)
        )
    });

    let unmeasured = only(samples, |one| one.ending == Ending::Unmeasured);
    if let Some(longest_ms) = unmeasured.iter().map(|one| one.duration_ms()).reduce(f64::max) {
        // A tap's record ends where the tap lost sight of the request.
        let how_long = format!(" The longest of those was open for at least {}.", latency(longest_ms));
        let how_long = if longest_ms >= 1000.0 { &how_long } else { "" };
        sentences.push(format!("But {} could not be measured.{how_long}", how_many(&unmeasured)));
    }

    let streams = only(samples, |one| one.ttft_ms.is_some());
    let queued = streams.median(|one| Some((one.queue_ms.unwrap_or(0.0) + one.outside_ms?) / one.ttft_ms?.max(200.0)));
    if !follows_load && queued > Some(0.5) {
        sentences.push("But all along, most of TTFT was a wait before the prefill, as in a queue.".into());
    }
    sentences.extend(blind_spot(&only(samples, |one| {
        one.class == RequestClass::Generation && one.ending == Ending::Success
    })));
    Some(sentences.join(" "))
}

/// The largest, with what would mend it.
fn blind_spot(generations: &[&Sample]) -> Option<String> {
    let mostly = |has: fn(&Sample) -> bool| generations.share(has) > 0.5;
    if mostly(|one| one.is_probe) {
        None
    } else if mostly(|one| one.is_pool) {
        Some("Before a pool, interference and a slow or stalled engine can't be seen. A proxy beside each engine, with `--scope engine`, would show them.".into())
    } else if mostly(|one| one.is_turn.is_none()) {
        Some("Cache misses were not checked: that needs a proxy of this release, without `--no-conversations`.".into())
    } else if generations.iter().any(|one| one.is_turn == Some(true)) && mostly(|one| one.cached_tokens.is_none()) {
        Some(format!("The server does not say what its cache kept: for vLLM, add {VLLM_FLAGS}."))
    } else {
        None
    }
}
