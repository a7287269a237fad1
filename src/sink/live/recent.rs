//! A summary for each step of the last five minutes, the groups, and the records that are kept.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::breakdown::{Breakdown, Groupings};
use super::findings::RecentFindings;
use super::kept::{KeptRecords, NumberedRecord, Selection};
use super::overview::{Overview, Point};
use super::throughput::Throughput;
use super::window::{STEPS, step_of, steps_until};
use crate::exchange::{Finished, OutputSoFar, Sink};
use crate::record::{Outcome, Precision, Record, RequestClass, Summary};
use crate::support::threads::lock;

/// How many records `latest` gives, however old.
pub const LATEST: usize = 50;

#[derive(Default)]
pub struct Recent(Mutex<History>);

/// Forwarding threads take this lock too, so all that is large is behind an `Arc`, and a reader copies little under it.
struct History {
    /// A ring: step `n` lives at `n % STEPS`.
    slices: [Option<Slice>; STEPS as usize],
    throughput: Throughput,
    groupings: Groupings,
    selection: Selection,
    finished: u64,
}

impl Default for History {
    fn default() -> Self {
        Self {
            slices: [const { None }; STEPS as usize],
            throughput: Throughput::default(),
            groupings: Groupings::default(),
            selection: Selection::default(),
            finished: 0,
        }
    }
}

/// The requests that finished in one step.
#[derive(Clone)]
struct Slice {
    /// Steps since the epoch.
    step: u64,
    summaries: Arc<BTreeMap<RequestClass, Summary>>,
    completed_uncounted: u64,
}

impl Recent {
    pub fn add(&self, record: &Record) {
        let step = step_of(record);
        let class = RequestClass::of(record);
        let copy = Arc::new(record.clone());

        let mut history = lock(&self.0);
        let slot = &mut history.slices[(step % STEPS) as usize];
        let expired = slot.take_if(|slice| slice.step != step);
        let is_new_step = slot.is_none();
        let slice = slot.get_or_insert_with(|| Slice { step, summaries: Arc::default(), completed_uncounted: 0 });
        summary_of(Arc::make_mut(&mut slice.summaries), class).add(record);
        if class == RequestClass::Generation && record.outcome == Outcome::Completed && record.output_tokens.is_none() {
            slice.completed_uncounted += 1;
        }

        if is_new_step {
            history.throughput.expire(step);
            history.groupings.expire(step);
        }
        history.throughput.add(record);

        history.finished += 1;
        let numbered = NumberedRecord { number: history.finished, record: copy };
        history.selection.add(&numbered);
        if class.is_from_a_caller() {
            history.groupings.add(&numbered);
        }
        // Freeing a full slice takes a while, so the lock goes first.
        drop(history);
        drop(expired);
    }

    /// Records that were made during a burst lie scattered through its memory, and each keeps a few pages of that from
    /// being given back. So this copies them. Call it on a thread that does not forward, which glibc gives its own heap.
    pub fn reallocate(&self) {
        let originals: Vec<_> = lock(&self.0).selection.latest().cloned().collect();
        let copy =
            |one: &NumberedRecord| NumberedRecord { number: one.number, record: Record::clone(&one.record).into() };
        let copies = originals.iter().map(copy).collect();
        lock(&self.0).selection.replace_latest(copies);
    }

    /// The requests that finished in the five minutes up to `now`. The system's rate has open streams too.
    pub fn summary(&self, now: SystemTime) -> Overview {
        let history = lock(&self.0);
        let (ring, mut throughput) = (history.slices.clone(), history.throughput.clone());
        drop(history);
        let window = steps_until(now);

        let mut totals = BTreeMap::new();
        let mut points = Vec::new();
        let mut completed_uncounted = 0;
        for step in window.clone() {
            if let Some(slice) = &ring[(step % STEPS) as usize]
                && slice.step == step
            {
                for (&class, summary) in slice.summaries.iter() {
                    summary_of(&mut totals, class).merge(summary);
                }
                completed_uncounted += slice.completed_uncounted;
                if let Some(summary) = slice.summaries.get(&RequestClass::Generation) {
                    points.push(Point::new(summary, window.end() - step));
                }
            }
        }
        if let Some(open) = throughput.settle_open(&window) {
            let total = summary_of(&mut totals, RequestClass::Generation);
            total.period.include(open);
            total.output_tokens.get_or_insert(0);
        }
        for (&class, total) in &mut totals {
            throughput.prorate(total, class, &window);
        }
        Overview::new(totals, points, completed_uncounted)
    }

    /// Of the same requests as `summary` has, or of the latest `DIAGNOSED` of them. The work is done on the caller's
    /// thread, and not under the lock.
    pub fn findings(&self, now: SystemTime) -> RecentFindings {
        let mut records: Vec<_> = lock(&self.0).selection.latest().map(|numbered| numbered.record.clone()).collect();
        let window = steps_until(now);
        records.retain(|record| window.contains(&step_of(record)));
        RecentFindings::new(&records)
    }

    /// The last records to be added, newest first.
    pub fn latest(&self) -> Vec<Arc<Record>> {
        lock(&self.0).selection.latest().take(LATEST).map(|numbered| numbered.record.clone()).collect()
    }

    /// The same requests as `summary` has, by model and by label.
    pub fn breakdown(&self, now: SystemTime) -> Breakdown {
        let groupings = lock(&self.0).groupings.clone();
        groupings.breakdown(&steps_until(now))
    }

    pub fn kept(&self) -> KeptRecords {
        let history = lock(&self.0);
        let mut records: Vec<_> =
            history.selection.listed().chain(history.groupings.latest_of_each()).cloned().collect();
        let complete_since = history.selection.complete_since();
        drop(history);
        records.sort_unstable_by_key(|numbered| numbered.number);
        records.dedup_by_key(|numbered| numbered.number);
        KeptRecords { records, complete_since }
    }
}

fn summary_of(summaries: &mut BTreeMap<RequestClass, Summary>, class: RequestClass) -> &mut Summary {
    summaries.entry(class).or_insert_with(|| Summary::new(Precision::Coarse))
}

impl Sink for Recent {
    fn output_grew(&self, output: &OutputSoFar) {
        lock(&self.0).throughput.output_grew(output);
    }

    fn finished(&self, finished: &Finished<'_>) {
        self.add(finished.record);
    }
}
