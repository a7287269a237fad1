//! Brings together the records of both sides that share an id, in bounded memory.
//!
//! The front's log is read first. Of a long one, we keep the ids with the lowest hashes. That is a fair sample, and has
//! all of a trace or none of it.

use std::collections::{BTreeMap, HashMap};

use super::delay::{DelaySums, Front};
use super::pairing::{Leg, hash_of, pairs};
use crate::record::{Record, RequestClass};
use crate::tools::input::InputStats;

const MAX_SAMPLED: usize = 50_000;
/// Some clients give every request the same trace id. Beyond this many, only a response id can match them.
const MAX_IN_BUNDLE: usize = 256;

/// The records of one trace, or without a trace, of one response id.
#[derive(Debug, Default)]
struct Bundle {
    front: Vec<Leg>,
    /// The replicas' records with a response id that the front has.
    known: Vec<Leg>,
    /// Their others.
    strangers: Vec<Leg>,
    /// A request can't be told by its place among the others if some of those were dropped.
    is_partial: bool,
}

#[derive(Debug, Default)]
pub struct FrontSample {
    requests: u64,
    without_id: u64,
    sampled: usize,
    bundles: BTreeMap<u64, Bundle>,
    /// No hash from this one on is kept.
    cut: Option<u64>,
}

impl FrontSample {
    pub fn add(&mut self, record: &Record) {
        if !RequestClass::of(record).is_from_a_caller() {
            return;
        }
        self.requests += 1;
        let leg = Leg::of(record);
        let trace = record.trace_id.as_deref().map(hash_of);
        self.without_id += u64::from(trace.or(leg.response).is_none());
        let Some(key) = [trace, leg.response].into_iter().flatten().find(|&key| self.has_room(key)) else { return };
        if self.cut.is_some_and(|cut| key >= cut) {
            return;
        }
        let front = &mut self.bundles.entry(key).or_default().front;
        push(front, leg);
        self.sampled += 1;
        if self.sampled > MAX_SAMPLED
            && let Some((key, dropped)) = self.bundles.pop_last()
        {
            self.sampled -= dropped.front.len();
            self.cut = Some(key);
        }
    }

    /// A bundle that turns a record away is partial from then on.
    fn has_room(&mut self, key: u64) -> bool {
        let Some(bundle) = self.bundles.get_mut(&key) else { return true };
        bundle.is_partial |= bundle.front.len() == MAX_IN_BUNDLE;
        !bundle.is_partial
    }

    pub fn into_matcher(self, input: InputStats) -> FrontMatcher {
        let mut keys_by_response = HashMap::new();
        for (&key, bundle) in &self.bundles {
            keys_by_response.extend(bundle.front.iter().filter_map(|leg| Some((leg.response?, key))));
        }
        FrontMatcher { sample: self, keys_by_response, input }
    }
}

#[derive(Debug)]
pub struct FrontMatcher {
    sample: FrontSample,
    keys_by_response: HashMap<u64, u64>,
    input: InputStats,
}

impl FrontMatcher {
    /// Takes a replica's record.
    pub fn add(&mut self, record: &Record) {
        if !RequestClass::of(record).is_from_a_caller() {
            return;
        }
        let leg = Leg::of(record);
        let bundles = &mut self.sample.bundles;
        let by_response = leg.response.and_then(|response| self.keys_by_response.get(&response).copied());
        let by_trace = record.trace_id.as_deref().map(hash_of);
        // Ollama's response ids repeat, so the trace comes first.
        let by_whole_trace = by_trace.filter(|key| bundles.get(key).is_some_and(|bundle| !bundle.is_partial));
        let Some(bundle) = by_whole_trace.or(by_response).and_then(|key| bundles.get_mut(&key)) else { return };
        let is_known = leg.response.is_some() && bundle.front.iter().any(|front| front.response == leg.response);
        let legs = if is_known { &mut bundle.known } else { &mut bundle.strangers };
        // That is room for a gateway's retries.
        if legs.len() < 3 * bundle.front.len() + 3 {
            push(legs, leg);
        } else {
            bundle.is_partial = true;
        }
    }

    pub fn finish(self) -> Front {
        let FrontSample { requests, without_id, sampled, bundles, .. } = self.sample;
        let mut sums = DelaySums::default();
        for Bundle { front, mut known, strangers, is_partial } in bundles.into_values() {
            known.extend(strangers);
            for (front, replica) in pairs(front, known, is_partial) {
                sums.add(&front, &replica);
            }
        }
        sums.finish(self.input, requests, without_id, sampled as u64)
    }
}

/// Most bundles have one record on each side, for which a vector would make room for four.
fn push(legs: &mut Vec<Leg>, leg: Leg) {
    legs.reserve_exact(1);
    legs.push(leg);
}
