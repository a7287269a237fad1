//! The last five minutes in memory, for the live page and the demo's summary line.
//!
//! A request counts at the moment it finished, which its record gives, so nothing here reads a clock.

mod distribution;
mod slice;
mod summary;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

pub use distribution::Percentiles;
use slice::Slice;
pub use summary::{Point, Summary};

use crate::record::Record;
use crate::support::sync::lock;

/// The window moves on in steps of this length.
pub const STEP: Duration = Duration::from_secs(5);
const STEPS: usize = 60;
/// How many whole records are kept, however old.
pub const LATEST: usize = 50;

#[derive(Default)]
pub struct Recent(Mutex<State>);

/// Everything is behind an `Arc`, so a reader holds the lock only to copy pointers.
struct State {
    /// A ring: step `n` lives at `n % STEPS`.
    slices: [Option<Arc<Slice>>; STEPS],
    /// Newest first.
    latest: VecDeque<Arc<Record>>,
}

impl Default for State {
    fn default() -> Self {
        Self { slices: [const { None }; STEPS], latest: VecDeque::with_capacity(LATEST) }
    }
}

impl Recent {
    pub fn add(&self, record: &Record) {
        let duration = Duration::try_from_secs_f64(record.duration_ms / 1e3).unwrap_or_default();
        let finished = record.started_at.checked_add(duration).unwrap_or(record.started_at);
        let step = step_of(finished);
        let copy = Arc::new(record.clone());

        let mut state = lock(&self.0);
        let place = &mut state.slices[(step % STEPS as u64) as usize];
        let _expired = place.take_if(|slice| slice.step != step);
        Arc::make_mut(place.get_or_insert_with(|| Arc::new(Slice::new(step)))).add(record, finished);
        state.latest.truncate(LATEST - 1);
        state.latest.push_front(copy);
        // Before the expired slice is freed.
        drop(state);
    }

    /// The requests that finished in the five minutes up to `now`.
    pub fn summary(&self, now: SystemTime) -> Summary {
        let ring = lock(&self.0).slices.clone();
        let last = step_of(now);
        let window = last.saturating_sub(STEPS as u64 - 1)..=last;
        let mut slices: Vec<&Slice> =
            ring.iter().filter_map(Option::as_deref).filter(|slice| window.contains(&slice.step)).collect();
        slices.sort_by_key(|slice| slice.step);
        Summary::new(&slices, last)
    }

    /// The last records to be added, newest first.
    pub fn latest(&self) -> Vec<Arc<Record>> {
        lock(&self.0).latest.iter().cloned().collect()
    }
}

fn step_of(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / STEP.as_secs()
}

impl crate::exchange::Sink for Recent {
    fn finished(&self, finished: &crate::exchange::Finished<'_>) {
        self.add(finished.record);
    }
}
