//! What all exchanges keep together, and sinks may read at any time: the open requests, and the losses.
//! It also holds what they have learnt of the upstream.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use strum::EnumCount;

use super::background::BackgroundResponses;
use super::concurrency::OpenTogether;
use super::habits::Habits;
use super::open::{OpenRequest, OpenSample};
use crate::observe::Loss;
use crate::record::Workload;
use crate::support::threads::lock;

#[derive(Debug)]
pub struct Ledger {
    pub(super) background: Mutex<BackgroundResponses>,
    stall_after: Duration,
    /// By their engine and their workload at arrival. Their times are all from one monotonic clock, so one request can be set
    /// against another.
    open: Mutex<BTreeMap<(Option<u16>, Workload), OpenTogether>>,
    /// When a tap last missed some traffic.
    latest_miss: Mutex<Option<Instant>>,
    losses: [AtomicU64; Loss::COUNT],
    tokenizer_load_failures: AtomicU64,
    pub(super) habits: Habits,
}

impl Ledger {
    /// A request counts as stalled once it has been silent for `stall_after`.
    pub fn new(stall_after: Duration) -> Arc<Self> {
        Arc::new(Self {
            background: Mutex::default(),
            stall_after,
            open: Mutex::default(),
            latest_miss: Mutex::default(),
            losses: Default::default(),
            tokenizer_load_failures: AtomicU64::new(0),
            habits: Habits::new(),
        })
    }

    pub fn open_now(&self) -> Vec<Arc<OpenRequest>> {
        lock(&self.open).values().flat_map(OpenTogether::requests).cloned().collect()
    }

    pub fn open_requests(&self, now: Instant) -> Vec<OpenSample> {
        self.open_now().iter().map(|request| request.sample(now, self.stall_after)).collect()
    }

    pub fn count_loss(&self, loss: Loss) {
        self.count_losses(loss, 1);
    }

    pub fn count_losses(&self, loss: Loss, count: u64) {
        self.losses[loss as usize].fetch_add(count, Relaxed);
    }

    /// A tap has missed some of the traffic, at about this time.
    pub fn count_missed(&self, loss: Loss, count: u64, at: Instant) {
        self.count_losses(loss, count);
        self.note_unseen(at);
    }

    /// At about this time, the open requests that a tap knew of may not have been its engine's real ones.
    pub fn note_unseen(&self, at: Instant) {
        let mut latest = lock(&self.latest_miss);
        *latest = latest.max(Some(at));
    }

    /// If not, no conclusion holds that rests on having seen all of an engine's requests.
    pub fn has_seen_all_since(&self, moment: Instant) -> bool {
        lock(&self.latest_miss).is_none_or(|at| at < moment)
    }

    pub fn losses(&self, loss: Loss) -> u64 {
        self.losses[loss as usize].load(Relaxed)
    }

    pub fn count_tokenizer_load_failure(&self) {
        self.tokenizer_load_failures.fetch_add(1, Relaxed);
    }

    pub fn tokenizer_load_failures(&self) -> u64 {
        self.tokenizer_load_failures.load(Relaxed)
    }

    /// Returns how many requests of its workload are now open. Capacity is judged by that figure, and a burst of
    /// embeddings is no load of generation.
    pub(super) fn open(&self, request: Arc<OpenRequest>) -> u64 {
        let workload = request.description().api.workload();
        lock(&self.open).entry((request.engine_port, workload)).or_default().add(request)
    }

    /// Returns the most requests of its workload that were open at once while it was.
    pub(super) fn close(&self, request: &OpenRequest) -> Option<u64> {
        lock(&self.open).values_mut().find_map(|open| open.remove(request.id))
    }

    /// Runs one step of measuring. A bug in it must not break a stream, so a panic only counts as a loss, and
    /// makes the result `None`.
    pub(super) fn shield<T>(&self, step: impl FnOnce() -> T) -> Option<T> {
        catch_unwind(AssertUnwindSafe(step)).inspect_err(|_| self.count_loss(Loss::InternalError)).ok()
    }
}
