//! Which whole records are kept: the latest, and beyond those the failed and the slow.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::window::{STEP, step_of};
use crate::record::{Outcome, Period, Record};

const LATEST_KEPT: usize = 200;
/// Of each kind.
const FAILURES_KEPT: usize = 20;
/// By each measure, of each minute.
const SLOWEST_KEPT: usize = 5;
/// Five whole minutes, and the one that is filling.
const MINUTES: usize = 6;
const MEASURES: [fn(&Record) -> Option<f64>; 6] = [
    |record| record.ttft_ms,
    |record| record.itl_ms,
    |record| record.e2el_ms,
    |record| record.longest_gap_ms,
    |record| record.interrupted_ms,
    |record| record.interrupted_others_ms,
];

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
    /// Newest first, as in `failures`.
    latest: VecDeque<NumberedRecord>,
    /// When the last record to leave `latest` finished.
    complete_since: u64,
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
    by_measure: [Vec<NumberedRecord>; MEASURES.len()],
}

impl Selection {
    pub fn add(&mut self, numbered: &NumberedRecord) {
        let record = &*numbered.record;
        if self.latest.len() == LATEST_KEPT
            && let Some(oldest) = self.latest.pop_back()
        {
            self.complete_since = Period::of(&oldest.record).end;
        }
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
        slowest.add(numbered);
    }

    /// Newest first.
    pub fn latest(&self) -> impl Iterator<Item = &NumberedRecord> {
        self.latest.iter()
    }

    /// A record comes once for each reason to keep it.
    pub fn all(&self) -> impl Iterator<Item = &NumberedRecord> {
        let slowest = self.slowest.iter().flat_map(|slowest| slowest.by_measure.iter().flatten());
        self.latest.iter().chain(self.failures.values().flatten()).chain(slowest)
    }

    pub fn complete_since(&self) -> u64 {
        self.complete_since
    }
}

impl Slowest {
    fn add(&mut self, numbered: &NumberedRecord) {
        for (ranking, measure) in self.by_measure.iter_mut().zip(MEASURES) {
            let value = measure(&numbered.record);
            let place = ranking.partition_point(|other| measure(&other.record) >= value);
            if value > Some(0.0) && place < SLOWEST_KEPT {
                ranking.truncate(SLOWEST_KEPT - 1);
                ranking.insert(place, numbered.clone());
            }
        }
    }
}
