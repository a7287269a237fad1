//! Whose prompts cost other streams their time.
//!
//! Every prefill delays the streams beside it a little. So a finding needs prompts that are far longer than those of the
//! streams that they delayed. They must have frozen those streams, or taken a tenth of their time. Models are not set
//! apart, since those that share an engine interrupt each other.

use serde_json::json;

use super::cohort::{Who, grouped, mostly};
use super::finding::{Figure, Finding, Kind};
use super::order::{Draft, Why};
use super::sample::{Sample, ms};
use super::statistics::{Samples, arriving_in, only, span};
use super::wording::count;
use crate::record::{Period, round_ms};
use crate::support::text::{Clock, latency};

/// A pause that a reader notices.
const FREEZE_MS: f64 = 1000.0;
/// Many shorter pauses matter too, once they take this share of the streams' time.
const HEAVY_SHARE: f64 = 0.1;
/// How many times longer than its victims' a prompt must be.
const OUTSIZED: f64 = 5.0;
const MAX_SENDERS: usize = 8;

pub fn find(samples: &[&Sample], clock: Clock) -> Vec<Draft> {
    let lost_ms = |one: &Sample| one.lost_ms.filter(|_| one.prompt.is_some()).unwrap_or(0.0);
    let log_prompt = |one: &Sample| one.prompt.unwrap_or(1.0).max(1.0).ln();
    let victims_prompt = (samples.sum(|one| lost_ms(one) * log_prompt(one)) / samples.sum(lost_ms)).exp();
    let culprits = only(samples, |one| one.cost_others_ms > 0.0 && one.prompt >= Some(OUTSIZED * victims_prompt));

    let mut senders: Vec<_> = grouped(&culprits, |one| &one.names.labels).into_values().collect();
    senders.sort_by(|a, b| cost_ms(b).total_cmp(&cost_ms(a)));
    // Beside the costliest, one who cost a tenth as much is not the problem.
    let least_ms = senders.first().map_or(0.0, |first| cost_ms(first) / 10.0);
    senders.retain(|prompts| cost_ms(prompts) >= least_ms);
    senders.iter().take(MAX_SENDERS).filter_map(|prompts| judge(prompts, samples, clock)).collect()
}

fn cost_ms(prompts: &[&Sample]) -> f64 {
    prompts.sum(|one| one.cost_others_ms)
}

/// What its prefill cost each of the other requests that were open.
fn freeze_ms(one: &Sample) -> f64 {
    (one.cost_others_ms / (one.open - 1.0).max(1.0)).min(ms(one.wait()))
}

fn judge(prompts: &[&Sample], samples: &[&Sample], clock: Clock) -> Option<Draft> {
    let labels = &prompts.first()?.names.labels;
    let own_loss_ms = samples.sum(|one| one.lost_ms.filter(|_| one.names.labels == *labels).unwrap_or(0.0));
    let is_one_sided = own_loss_ms < cost_ms(prompts) / 3.0;
    // Any mix of prompts has a longest, so it takes more to blame a sender for holding up its own streams.
    let least_ms = if is_one_sided { FREEZE_MS } else { 2.5 * FREEZE_MS };
    let freezes = only(prompts, |one| freeze_ms(one) >= least_ms);
    let is_frozen = freezes.sum(freeze_ms) >= 2.0 * FREEZE_MS;
    let prompts = if is_frozen { &freezes } else { prompts };
    let period = span(prompts.iter().map(|one| one.wait()));
    let replica = mostly(prompts, |one| one.cost_others_ms).into_iter().find(|who| matches!(who, Who::Replica(_)));
    let replica = replica.unwrap_or(Who::Everyone);
    let beside = only(arriving_in(samples, Period { start: 0, ..period }), |one| {
        one.period.overlaps(period) && replica.has(one)
    });
    let streaming_ms = beside.sum(|one| one.output.map_or(0.0, ms));
    if !is_frozen && cost_ms(prompts) < (5.0 * FREEZE_MS).max(HEAVY_SHARE * streaming_ms) {
        return None;
    }

    let worst = prompts.iter().max_by(|a, b| a.cost_others_ms.total_cmp(&b.cost_others_ms))?;
    let senders = worst.names.labels.iter().map(|(name, value)| Who::Label(name, value));
    let victims =
        mostly(&beside, |one| one.lost_ms.unwrap_or(0.0)).into_iter().find(|who| matches!(who, Who::Label(..)));
    let tokens = worst.prompt.filter(|_| worst.is_counted);
    let text = format!(
        "Interference: {}, {} long prompt{}{} held up other streams{}{}, for {} in sum over those streams. \
         The worst{}{} cost them {}. Give long prompts their own replica, or have the engine read them in smaller chunks.",
        clock.during(period),
        count(prompts.requests(), prompts.are_exact()),
        if prompts.len() == 1 { "" } else { "s" },
        senders.clone().map(Who::phrase).collect::<String>(),
        victims.map_or(String::new(), Who::phrase),
        replica.phrase(),
        latency(cost_ms(prompts)),
        worst.names.id.as_ref().map_or(String::new(), |id| format!(", request {id},")),
        tokens.map_or(String::new(), |tokens| format!(" had {} input tokens and", count(tokens, true))),
        latency(worst.cost_others_ms),
    );
    let mut finding = Finding::new(Kind::Interference, Figure::Itl, period, text).with(json!({
        "requests": prompts.requests().round() as u64,
        "interrupted_others_ms": round_ms(cost_ms(prompts)),
        "worst": {
            "id": worst.names.id,
            "model": worst.names.model,
            "input_tokens": tokens.map(|tokens| tokens as u64),
            "interrupted_others_ms": worst.cost_others_ms,
        },
    }));
    senders.chain([replica]).for_each(|who| who.mark(&mut finding));
    Some(
        Draft::new(finding, if is_one_sided { Why::Neighbour } else { Why::OwnLongPrompts }, cost_ms(prompts))
            .of_reading(prompts),
    )
}
