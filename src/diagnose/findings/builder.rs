//! Gathers the evidence, and keeps the few findings that are not the effect of another.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::causes::RiseCause;
use super::finding::{Evidence, Findings};
use super::interference::{FREEZE_MS, InterferenceTally};
use super::model_load::{LoadTally, is_a_load};
use super::rise::{Rise, rises};
use super::sample::{Sampler, StreamSample};
use super::silence::{ReplicaStall, SilenceTally, UsualPace};
use super::wording::describe;
use crate::record::names::{ByName, OTHER};
use crate::record::{Period, Record, RequestClass, Scope, percentile};
use crate::support::text::Clock;

const CLEAR: &str = "No rise in TTFT, interference, model load or stall stands out.";
const CLEAR_POOL: &str = "No rise in TTFT or model load stands out. Before a pool, interference and one engine's stall \
                          can't be seen.";
const MAX_MODELS: usize = 200;
const MAX_REPLICAS: usize = 200;
const MAX_OF_A_KIND: usize = 3;
/// Where streams lost this share of their time to a noisy neighbour, new requests waited for it too.
const MOSTLY_INTERRUPTED: f64 = 1.0 / 3.0;

#[derive(Debug, Default)]
struct ModelEvidence {
    sampler: Sampler,
    loads: LoadTally,
}

impl ModelEvidence {
    fn median(&self, value: fn(&StreamSample) -> Option<f64>) -> Option<f64> {
        percentile(self.sampler.samples().filter_map(value), 50)
    }

    fn pace(&self) -> UsualPace {
        UsualPace {
            prefill_ms: self.median(|sample| Some(sample.unqueued_ttft_ms() / sample.prompt.to_prefill()?)),
            decode_ms: self.median(|sample| sample.itl_ms),
            knows_cache: self.median(|sample| sample.prompt.cached).is_some(),
        }
    }
}

#[derive(Debug)]
pub struct FindingsBuilder {
    models: ByName<ModelEvidence>,
    /// A record without an instance has the empty name.
    replicas: ByName<SilenceTally>,
    interference: InterferenceTally,
    period: Period,
    has_ttft: bool,
    has_pool: bool,
}

impl Default for FindingsBuilder {
    fn default() -> Self {
        Self {
            models: ByName::new(MAX_MODELS),
            replicas: ByName::new(MAX_REPLICAS),
            interference: InterferenceTally::default(),
            period: Period::default(),
            has_ttft: false,
            has_pool: false,
        }
    }
}

impl FindingsBuilder {
    pub fn add(&mut self, record: &Record) {
        self.replicas
            .get_or_admit_from_log(record.instance.as_deref().unwrap_or_default(), true)
            .add(record.model_name(), record);
        self.interference.add(record);
        self.period.include(Period::of(record));
        self.has_ttft |= record.ttft_ms.is_some();
        self.has_pool |= record.scope == Some(Scope::Pool);
        let model = self.models.get_or_admit_from_log(record.model_name(), record.outcome.is_success());
        model.loads.add(record);
        if RequestClass::of(record) == RequestClass::Generation {
            model.sampler.add(record);
        }
    }

    pub fn finish(self) -> Findings {
        let clock = Clock::for_period(self.period);
        let mut models = self.models.into_map();
        // A change in the mix of the pooled models would look like a change in one.
        models.remove(OTHER);
        let paces = models.iter().map(|(name, model)| (name.clone(), model.pace())).collect();
        let (stalls, stalled) = find_stalls(self.replicas, &paces);
        let is_stalled = |period: Period| stalled.iter().any(|stall| stall.overlaps(period));

        // A stall ends with some request's first output, and so that request may have been blamed for it.
        let mut neighbours = self.interference.finish();
        neighbours.retain(|neighbour| !is_stalled(neighbour.period));

        let mut all_rises = Vec::new();
        let mut loads = Vec::new();
        for (name, model) in models {
            let usual_load_ms = model.median(|sample| sample.load_ms);
            let has_own_finding = |sample: &StreamSample| {
                is_stalled(sample.wait)
                    || sample.load_ms.is_some_and(|load_ms| is_a_load(load_ms, usual_load_ms))
                    || (!neighbours.is_empty() && sample.freeze_ms >= FREEZE_MS)
            };
            let mut samples: Vec<_> = model.sampler.samples().copied().filter(|one| !has_own_finding(one)).collect();
            samples.sort_by_key(|sample| sample.wait.start);
            all_rises.extend(rises(&name, &samples, model.sampler.weight()));
            loads.extend(model.loads.finish(&name, usual_load_ms));
        }
        if !neighbours.is_empty() {
            let is_about_prompts = |rise: &Rise| rise.causes.iter().any(|&cause| cause != RiseCause::Queueing);
            // Those who arrive during a freeze wait for its end, and so make a slow tail.
            let is_their_effect = |rise: &Rise| rise.tail_only || rise.interrupted_share >= MOSTLY_INTERRUPTED;
            all_rises.retain(|rise| is_about_prompts(rise) || !is_their_effect(rise));
        }
        loads.sort_by(|a, b| b.load_ms.total_cmp(&a.load_ms));

        let mut evidence: Vec<Evidence> = stalls.into_iter().take(MAX_OF_A_KIND).map(Evidence::Stall).collect();
        evidence.extend(neighbours.into_iter().take(MAX_OF_A_KIND).map(Evidence::Interference));
        evidence.extend(costliest(all_rises));
        evidence.extend(loads.into_iter().take(MAX_OF_A_KIND).map(Evidence::ModelLoad));
        let list: Vec<_> = evidence.iter().map(|one| one.clone().into_finding(describe(one, clock))).collect();
        let all_clear =
            (list.is_empty() && self.has_ttft).then(|| if self.has_pool { CLEAR_POOL } else { CLEAR }.into());
        Findings { list, all_clear }
    }
}

/// Each replica's longest stall, with the longest first, and the periods of all stalls.
fn find_stalls(
    replicas: ByName<SilenceTally>,
    paces: &BTreeMap<String, UsualPace>,
) -> (Vec<ReplicaStall>, Vec<Period>) {
    let mut longest = Vec::new();
    let mut periods = Vec::new();
    for (name, tally) in replicas.into_map() {
        let stalls = tally.finish(paces);
        periods.extend(stalls.iter().map(|&(period, _)| period));
        if let Some(&(period, recovered)) = stalls.iter().max_by_key(|(period, _)| period.micros()) {
            let instance = (!name.is_empty()).then_some(name);
            let seconds = period.length().as_secs_f64();
            longest.push(ReplicaStall { instance, period, seconds, recovered, stalls: stalls.len() });
        }
    }
    longest.sort_by_key(|stall| Reverse(stall.period.micros()));
    (longest, periods)
}

/// One finding for each cause of each rise, or for the rise alone if it has none.
fn costliest(mut rises: Vec<Rise>) -> Vec<Evidence> {
    rises.sort_by(|a, b| b.added_ms.total_cmp(&a.added_ms));
    let mut kept: Vec<Evidence> = Vec::new();
    for rise in rises {
        let with_cause = |cause: &RiseCause| match cause {
            RiseCause::LongerPrompts => Evidence::LongerPrompts(rise.clone()),
            RiseCause::ColderCache => Evidence::ColderCache(rise.clone()),
            RiseCause::Queueing => Evidence::Queueing(rise.clone()),
        };
        let mut found: Vec<Evidence> = rise.causes.iter().map(with_cause).collect();
        if found.is_empty() {
            found.push(Evidence::TtftRise(rise));
        }
        for evidence in found {
            let kind = std::mem::discriminant(&evidence);
            if kept.iter().filter(|other| std::mem::discriminant(*other) == kind).count() < MAX_OF_A_KIND {
                kept.push(evidence);
            }
        }
    }
    kept
}
