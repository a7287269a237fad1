//! The requests that a run of slow steps is blamed on, and their shares of what it has cost.
//!
//! Prompts that were read in the same step share its cost by their size, whether or not they were cached.
//!
//! There may be thousands, and each stream that ends adds to that cost. So it is kept as a cost for each byte, and a
//! request is told its part only when it is taken off the list.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::requests::{EngineRequests, SentRequest, StepDelay};

/// Why a request is suspected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    /// Its first output ended the run.
    FirstOutput,
    /// A later request's did, and engines admit in order. So it is not queued, but is being read in chunks.
    Overtaken,
    /// It is unstreamed, and came just as the run began.
    Arrival,
    /// Its first output may yet end the run, but another request's record can't wait for that.
    Provisional,
}

#[derive(Debug)]
struct Suspect {
    evidence: Evidence,
    bytes: u64,
    first_step: Instant,
    /// What its group had cost before it joined.
    earlier_seconds_a_byte: f64,
}

/// The suspects that could first have been read in the same step.
#[derive(Debug, Default)]
struct Group {
    /// Their bytes and ids.
    by_size: BTreeSet<(u64, u64)>,
    bytes: u64,
    seconds_a_byte: f64,
}

/// The suspects that could have been read in one step.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SuspectsInStep {
    pub bytes: u64,
    /// The bytes and id of the largest.
    pub largest: (u64, u64),
}

/// A step is named by its start.
#[derive(Debug, Default)]
pub(super) struct Suspects {
    by_id: HashMap<u64, Suspect>,
    by_first_step: BTreeMap<Instant, Group>,
}

impl Suspects {
    pub fn add(&mut self, prompt: &SentRequest, evidence: Evidence, first_step: Instant) {
        self.by_id.entry(prompt.id).or_insert_with(|| {
            let (group, bytes) = (self.by_first_step.entry(first_step).or_default(), prompt.bytes.max(1));
            group.by_size.insert((bytes, prompt.id));
            group.bytes += bytes;
            Suspect { evidence, bytes, first_step, earlier_seconds_a_byte: group.seconds_a_byte }
        });
    }

    /// Adds what the request has cost so far to the delay that it caused.
    pub fn remove(&mut self, id: u64, requests: &mut EngineRequests) {
        let Some(suspect) = self.by_id.remove(&id) else { return };
        let Some(group) = self.by_first_step.get_mut(&suspect.first_step) else { return };
        let seconds = (group.seconds_a_byte - suspect.earlier_seconds_a_byte) * suspect.bytes as f64;
        requests.add_caused(id, Duration::try_from_secs_f64(seconds).unwrap_or_default());
        group.by_size.remove(&(suspect.bytes, id));
        group.bytes -= suspect.bytes;
        if group.by_size.is_empty() {
            self.by_first_step.remove(&suspect.first_step);
        }
    }

    pub fn remove_all(&mut self, with: impl Fn(Evidence) -> bool, requests: &mut EngineRequests) {
        let ids: Vec<u64> =
            self.by_id.iter().filter(|(_, suspect)| with(suspect.evidence)).map(|(&id, _)| id).collect();
        for id in ids {
            self.remove(id, requests);
        }
    }

    pub fn bytes(&self) -> u64 {
        self.by_first_step.values().map(|group| group.bytes).sum()
    }

    /// The first step that any of them could have been read in.
    pub fn first_step(&self) -> Option<Instant> {
        self.by_first_step.keys().next().copied()
    }

    pub fn first_step_of(&self, id: u64) -> Option<Instant> {
        Some(self.by_id.get(&id)?.first_step)
    }

    /// For each of `steps`, which are in order.
    pub fn present_in(&self, steps: impl Iterator<Item = Instant>) -> impl Iterator<Item = SuspectsInStep> {
        let (mut groups, mut present) = (self.by_first_step.iter().peekable(), SuspectsInStep::default());
        steps.map(move |step| {
            while let Some((_, group)) = groups.next_if(|&(&first_step, _)| first_step <= step) {
                present.bytes += group.bytes;
                present.largest = present.largest.max(group.by_size.last().copied().unwrap_or_default());
            }
            present
        })
    }

    /// `streams` says how many streams have lost each of `steps_lost`. A group shares in every step from its first on.
    pub fn share(&mut self, steps_lost: &[StepDelay], streams: &[u32]) {
        let (mut newest_first, mut seconds_a_byte) = (steps_lost.iter().zip(streams).rev().peekable(), 0.0);
        for (&first_step, group) in self.by_first_step.iter_mut().rev() {
            while let Some((delay, &streams)) = newest_first.next_if(|(delay, _)| delay.step >= first_step) {
                seconds_a_byte += delay.lost.as_secs_f64() * f64::from(streams) / delay.suspects_bytes as f64;
            }
            group.seconds_a_byte += seconds_a_byte;
        }
    }
}
