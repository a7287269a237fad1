//! Which whole records are kept: the latest, and beyond those the failed, the slow, and those that the worst
//! prompts held up.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::findings::DIAGNOSED;
use super::window::{STEP, step_of};
use crate::metrics::PromptBytes;
use crate::record::{Outcome, Period, Record};

/// How many of the latest a reader gets.
const LATEST_LISTED: usize = 200;
/// Of each kind.
const FAILURES_KEPT: usize = 20;
/// By each measure, of each minute.
const SLOWEST_KEPT: usize = 5;
/// Of each of the prompts that held up others the most.
const VICTIMS_KEPT: usize = 8;
/// Five whole minutes, and the one that is filling.
const MINUTES: usize = 6;
const MEASURES: [fn(&Record) -> Option<f64>; 7] = [
    |record| record.ttft_ms,
    |record| record.itl_ms,
    |record| record.e2el_ms,
    |record| record.longest_gap_ms,
    |record| record.interrupted_ms,
    |record| record.interrupted_others_ms,
    |record| Some(PromptBytes::of(record)?.reread as f64),
];
/// The index in `MEASURES` of the time that a prompt cost others.
const CULPRITS: usize = 5;

#[derive(Clone, Debug)]
pub struct NumberedRecord {
    /// Counts from 1 in the order of finishing, so that a reader can ask for only what is new.
    pub number: u64,
    pub record: Arc<Record>,
}

pub struct KeptRecords {
    /// Each once, oldest first.
    pub records: Vec<NumberedRecord>,
    /// Every request that finished since then is among them. It is in microseconds since the epoch.
    pub complete_since: u64,
}

#[derive(Default)]
pub(super) struct Selection {
    /// As many as the findings need. Newest first, as in `failures`.
    latest: VecDeque<NumberedRecord>,
    failures: BTreeMap<FailureKind, VecDeque<NumberedRecord>>,
    /// A ring: minute `n` lives at `n % MINUTES`.
    slowest: [Slowest; MINUTES],
}

/// Any client can cause a flood of 4xx, which must not push out the server's own errors.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FailureKind {
    outcome: Outcome,
    is_failure: bool,
}

#[derive(Default)]
struct Slowest {
    minute: u64,
    /// Slowest first.
    by_measure: [Vec<Ranked>; MEASURES.len()],
}

struct Ranked {
    numbered: NumberedRecord,
    /// The streams that it held up. Only the ranking of `CULPRITS` has any.
    victims: Vec<NumberedRecord>,
}

impl Selection {
    pub fn add(&mut self, numbered: &NumberedRecord) {
        let record = &*numbered.record;
        self.latest.truncate(DIAGNOSED - 1);
        self.latest.push_front(numbered.clone());

        if record.outcome != Outcome::Completed {
            let kind = FailureKind { outcome: record.outcome, is_failure: record.is_failure() };
            let failures = self.failures.entry(kind).or_default();
            failures.truncate(FAILURES_KEPT - 1);
            failures.push_front(numbered.clone());
        }

        let minute = step_of(record) * STEP.as_secs() / 60;
        let slowest = &mut self.slowest[minute as usize % MINUTES];
        if slowest.minute != minute {
            *slowest = Slowest { minute, ..Slowest::default() };
        }
        slowest.add(numbered, &self.latest);

        // A stream may end before the prompt that held it up, or after it.
        if record.interrupted_by.is_some() {
            for culprit in self.slowest.iter_mut().flat_map(|slowest| &mut slowest.by_measure[CULPRITS]) {
                culprit.keep_if_victim(numbered);
            }
        }
    }

    /// Newest first.
    pub fn latest(&self) -> impl Iterator<Item = &NumberedRecord> {
        self.latest.iter()
    }

    /// Puts each copy in the place of the latest record with its number, if that is still kept.
    pub fn replace_latest(&mut self, copies: Vec<NumberedRecord>) {
        let newest = self.latest.front().map_or(0, |numbered| numbered.number);
        for copy in copies {
            if let Some(place) = self.latest.get_mut((newest - copy.number) as usize) {
                *place = copy;
            }
        }
    }

    /// A record comes once for each reason to list it.
    pub fn listed(&self) -> impl Iterator<Item = &NumberedRecord> {
        let ranked = self.slowest.iter().flat_map(|slowest| slowest.by_measure.iter().flatten());
        let slowest = ranked.flat_map(|ranked| ranked.victims.iter().chain([&ranked.numbered]));
        self.latest().take(LATEST_LISTED).chain(self.failures.values().flatten()).chain(slowest)
    }

    pub fn complete_since(&self) -> u64 {
        self.latest.get(LATEST_LISTED).map_or(0, |unlisted| Period::of(&unlisted.record).end)
    }
}

impl Slowest {
    fn add(&mut self, numbered: &NumberedRecord, earlier: &VecDeque<NumberedRecord>) {
        for (index, (ranking, measure)) in self.by_measure.iter_mut().zip(MEASURES).enumerate() {
            let value = measure(&numbered.record);
            let place = ranking.partition_point(|other| measure(&other.numbered.record) >= value);
            if value > Some(0.0) && place < SLOWEST_KEPT {
                let mut ranked = Ranked { numbered: numbered.clone(), victims: Vec::new() };
                if index == CULPRITS {
                    earlier.iter().for_each(|other| ranked.keep_if_victim(other));
                }
                ranking.truncate(SLOWEST_KEPT - 1);
                ranking.insert(place, ranked);
            }
        }
    }
}

impl Ranked {
    fn keep_if_victim(&mut self, other: &NumberedRecord) {
        let culprit = &other.record.interrupted_by;
        if culprit.is_some() && *culprit == self.numbered.record.id && self.victims.len() < VICTIMS_KEPT {
            self.victims.push(other.clone());
        }
    }
}
