//! A bound on how many of something are open, which also notices when a burst of them has passed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::Notify;

/// A fall by fewer than this frees too little memory to matter.
const SMALLEST_BURST: usize = 128;

pub(super) struct Limit {
    most: usize,
    open: AtomicUsize,
    /// The most that were open since the last burst passed.
    peak: AtomicUsize,
    burst_passed: Arc<Notify>,
}

/// Counts as open until it is dropped.
pub(super) struct Permit(Arc<Limit>);

impl Limit {
    /// `burst_passed` is notified whenever the number that are open has fallen to half of its peak.
    pub fn new(most: usize, burst_passed: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { most, open: 0.into(), peak: 0.into(), burst_passed })
    }

    pub fn try_acquire(self: &Arc<Self>) -> Option<Permit> {
        let before = self.open.fetch_update(Relaxed, Relaxed, |open| (open < self.most).then_some(open + 1)).ok()?;
        self.peak.fetch_max(before + 1, Relaxed);
        Some(Permit(self.clone()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let limit = &self.0;
        let open = limit.open.fetch_sub(1, Relaxed) - 1;
        let peak = limit.peak.load(Relaxed);
        if open <= peak / 2 && peak - open >= SMALLEST_BURST {
            limit.peak.store(open, Relaxed);
            limit.burst_passed.notify_one();
        }
    }
}
