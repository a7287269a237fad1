//! Conversations whose history was read again: whose, why, and at what cost.

use serde_json::json;

use super::cohort::{Who, grouped, mostly};
use super::finding::{Figure, Kind};
use super::order::{Draft, Why};
use super::prefill::{PrefillSpeed, Reread};
use super::sample::Sample;
use super::spell::{Spell, spells};
use super::statistics::{Samples, only};
use super::wording::count;
use crate::record::{CacheMiss, PromptPart, round_ms};
use crate::support::text::{Clock, latency};

/// Clients must trim a history now and then, and a cache must drop an idle one.
const HEALTHY_SHARE: f64 = 0.1;
/// Misses that add less than this to what their turns had to read anyway are not worth mending.
const MIN_SHARE_OF_READING: f64 = 0.2;

pub fn find(samples: &[&Sample], clock: Clock) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for (model, samples) in grouped(samples, |one| &one.names.model) {
        let mut speed = PrefillSpeed::default();
        for one in &samples {
            one.reading.into_iter().for_each(|reading| speed.add_reading(reading, one.weight.round() as u64));
        }
        let turns = only(&samples, |one| one.is_turn == Some(true) || one.miss.is_some());
        for miss in grouped(&turns, |one| one.miss).into_keys().flatten() {
            for spell in spells(&turns, |one| one.miss == Some(miss), HEALTHY_SHARE) {
                let read = spell.all.sum(|one| one.read().unwrap_or(0.0));
                if spell.hit.sum(Sample::reread_size) >= MIN_SHARE_OF_READING * read {
                    drafts.push(describe(&spell, model, miss, &speed, clock));
                }
            }
        }
    }
    drafts
}

fn describe(
    spell: &Spell,
    model: &str,
    miss: (CacheMiss, Option<PromptPart>),
    speed: &PrefillSpeed,
    clock: Clock,
) -> Draft {
    let (what, fix) = match miss {
        (CacheMiss::PromptChanged, Some(PromptPart::System)) => {
            ("changed the system prompt", "Move what changes to the end, after the history.")
        }
        (CacheMiss::PromptChanged, Some(PromptPart::Tools)) => {
            ("changed the tools", "Send the same tools in the same order.")
        }
        (CacheMiss::PromptChanged, Some(PromptPart::Messages)) => {
            ("changed earlier messages", "Only add to a history, and trim it seldom.")
        }
        (CacheMiss::PromptChanged, _) => {
            ("changed the start of the prompt", "Move what changes to the end, after the history.")
        }
        (CacheMiss::ServedElsewhere, _) => (
            "followed a turn that was served elsewhere",
            "Route each conversation to one replica, by session or by prefix.",
        ),
        (CacheMiss::NotKept, _) => (
            "found that the server had not kept the history",
            "Give its cache more room, or run fewer conversations on each replica.",
        ),
    };
    let mut reread = Reread::default();
    spell.hit.iter().for_each(|one| reread.add_times(one.reread, one.weight));
    let size = match reread.tokens() {
        // A token count is a share of the server's, so it is close but not exact.
        Some(tokens) => format!("{} tokens", count(tokens as f64, false)),
        None => format!("{} bytes of prompt", count(reread.bytes as f64, false)),
    };
    let seconds = speed.seconds_for(reread);
    let time = seconds.map_or(String::new(), |seconds| format!(", which took about {} in sum", latency(seconds * 1e3)));

    // The sender is the one to mend it, so it is named even if it is the only one.
    let mut senders = mostly(&spell.hit, |_| 1.0);
    senders.retain(|&who| matches!(who, Who::Label(..)) && who != spell.who);
    let from: String = senders.iter().take(2).map(|who| who.phrase()).collect();
    let text = format!(
        "Cache misses: {}, {} {what}. So {model} read {size} again{time}. {fix}",
        clock.during(spell.period),
        spell.how_many(&format!("turns{from}")),
    );
    let mut finding = spell.finding(Kind::CacheMiss, Figure::Ttft, text).with(json!({
        "reason": miss.0,
        "changed_part": miss.1,
        "reread_tokens": reread.tokens(),
        "reread_bytes": reread.bytes,
        "seconds": seconds.map(round_ms),
    }));
    senders.into_iter().chain([Who::Model(model)]).for_each(|who| who.mark(&mut finding));
    Draft::new(finding, Why::Miss, 1e3 * seconds.unwrap_or(0.0) + spell.hit.sum(|one| one.cost_others_ms))
}
