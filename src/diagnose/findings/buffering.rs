//! Streams that arrive in one lump, as when a gateway compresses them.

use super::finding::{Figure, Kind};
use super::order::{Draft, Why};
use super::sample::{Sample, ms};
use super::spell::{Spell, spells};
use super::statistics::{Samples, only};
use crate::support::text::{Clock, latency};

const HEALTHY_SHARE: f64 = 0.05;

pub fn find(samples: &[&Sample], clock: Clock) -> Vec<Draft> {
    let streams = only(samples, |one| one.is_lump.is_some());
    let found = spells(&streams, |one| one.is_lump == Some(true), HEALTHY_SHARE);
    found.iter().map(|spell| describe(spell, clock)).collect()
}

fn describe(spell: &Spell, clock: Clock) -> Draft {
    let mut text = format!(
        "Buffering: {}, {} arrived in one lump. Their TTFT p50 was {}",
        clock.during(spell.period),
        spell.how_many("streams"),
        latency(spell.hit.median(|one| Some(ms(one.wait())))),
    );
    if let Some(servers_ms) = spell.hit.median(|one| Some(one.prefill_ms? + one.queue_ms.unwrap_or(0.0))) {
        text += &format!(", and the server's own was {}", latency(servers_ms));
    }
    text +=
        ". Something between here and the engine holds them back. Turn off its compression and buffering for streams.";
    Draft::new(spell.finding(Kind::Buffering, Figure::Ttft, text), Why::Hop, spell.hit.sum(|one| ms(one.wait())))
}
