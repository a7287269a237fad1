//! A summary for each step of the last five minutes, and the latest records.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use super::overview::{Overview, Point};
use crate::exchange::{Finished, Sink};
use crate::record::{Period, Precision, Record, RequestClass, Summary};
use crate::support::sync::lock;

/// The window moves on in steps of this length.
pub const STEP: Duration = Duration::from_secs(5);
const STEP_MICROS: u64 = STEP.as_micros() as u64;
const STEPS: u64 = 60;
/// How many whole records are kept, however old.
pub const LATEST: usize = 50;

#[derive(Default)]
pub struct Recent(Mutex<History>);

/// Forwarding threads take this lock too, so all is behind an `Arc` and a reader only copies pointers under it.
struct History {
    /// A ring: step `n` lives at `n % STEPS`.
    slices: [Option<Slice>; STEPS as usize],
    /// Newest first.
    latest: VecDeque<Arc<Record>>,
}

impl Default for History {
    fn default() -> Self {
        Self { slices: [const { None }; STEPS as usize], latest: VecDeque::with_capacity(LATEST) }
    }
}

/// The requests that finished in one step.
#[derive(Clone)]
struct Slice {
    /// Steps since the epoch.
    step: u64,
    summaries: Arc<BTreeMap<RequestClass, Summary>>,
}

impl Recent {
    pub fn add(&self, record: &Record) {
        let step = Period::of(record).end / STEP_MICROS;
        let copy = Arc::new(record.clone());

        let mut history = lock(&self.0);
        let slot = &mut history.slices[(step % STEPS) as usize];
        let expired = slot.take_if(|slice| slice.step != step);
        let slice = slot.get_or_insert_with(|| Slice { step, summaries: Arc::default() });
        summary_of(Arc::make_mut(&mut slice.summaries), RequestClass::of(record)).add(record);
        history.latest.truncate(LATEST - 1);
        history.latest.push_front(copy);
        // Freeing a full slice takes a while, so the lock goes first.
        drop(history);
        drop(expired);
    }

    /// The requests that finished in the five minutes up to `now`.
    pub fn summary(&self, now: SystemTime) -> Overview {
        let ring = lock(&self.0).slices.clone();
        let last_step = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / STEP.as_secs();
        let first_step = last_step.saturating_sub(STEPS - 1);

        let mut totals = BTreeMap::new();
        let mut points = Vec::new();
        for step in first_step..=last_step {
            if let Some(slice) = &ring[(step % STEPS) as usize]
                && slice.step == step
            {
                for (&class, summary) in slice.summaries.iter() {
                    summary_of(&mut totals, class).merge(summary);
                }
                if let Some(summary) = slice.summaries.get(&RequestClass::Generation) {
                    points.push(Point::new(summary, last_step - step));
                }
            }
        }
        // A long request may have begun before the window. The other requests of that time are no
        // longer counted, so including it would make the system's rate too low.
        for total in totals.values_mut() {
            total.period.start = total.period.start.max(first_step * STEP_MICROS);
        }
        Overview::new(totals, points)
    }

    /// The last records to be added, newest first.
    pub fn latest(&self) -> Vec<Arc<Record>> {
        lock(&self.0).latest.iter().cloned().collect()
    }
}

fn summary_of(summaries: &mut BTreeMap<RequestClass, Summary>, class: RequestClass) -> &mut Summary {
    summaries.entry(class).or_insert_with(|| Summary::new(Precision::Coarse))
}

impl Sink for Recent {
    fn finished(&self, finished: &Finished<'_>) {
        self.add(finished.record);
    }
}
