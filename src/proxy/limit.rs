//! `--max-connections`: who is given a place, and who is refused.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::Notify;

use crate::support::logging::Throttle;

/// A fall by fewer than this frees too little memory to matter.
const SMALLEST_BURST: usize = 128;

/// A refusal waits for the request's body, which names its model. That takes memory too, so only this many may wait.
const MAX_OPEN_REFUSALS: usize = 256;

/// All threads share this. A connection takes one place, which on HTTP/2 covers one stream. Each further stream costs
/// as much as a connection, and takes a place of its own.
#[derive(Clone)]
pub(super) struct Admission {
    places: Arc<Limit>,
    refusals: Arc<Limit>,
}

/// Held for as long as a connection or a stream is open.
pub(super) struct Ticket {
    /// If not, its requests are answered 503.
    pub is_admitted: bool,
    _permit: Permit,
}

impl Admission {
    /// `burst_passed` is notified whenever the number that are open has fallen to half of its peak.
    pub fn new(places: usize, burst_passed: &Arc<Notify>) -> Self {
        let limit = |most| Arc::new(Limit { most, open: 0.into(), peak: 0.into(), burst_passed: burst_passed.clone() });
        Self { places: limit(places), refusals: limit(MAX_OPEN_REFUSALS) }
    }

    /// `None` if there is no room even for a refusal.
    pub fn ticket(&self) -> Option<Ticket> {
        let place = self.places.try_acquire().map(|_permit| Ticket { is_admitted: true, _permit });
        place.or_else(|| self.refusal())
    }

    pub fn refusal(&self) -> Option<Ticket> {
        static REFUSED: Throttle = Throttle::new();
        REFUSED.warn(format_args!("refusing clients, as --max-connections is reached"));
        self.refusals.try_acquire().map(|_permit| Ticket { is_admitted: false, _permit })
    }
}

/// A bound on how many of something are open, which also notices when a burst of them has passed.
struct Limit {
    most: usize,
    open: AtomicUsize,
    /// The most that were open since the last burst passed.
    peak: AtomicUsize,
    burst_passed: Arc<Notify>,
}

/// Counts as open until it is dropped.
struct Permit(Arc<Limit>);

impl Limit {
    fn try_acquire(self: &Arc<Self>) -> Option<Permit> {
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
