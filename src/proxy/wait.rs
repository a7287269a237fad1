//! Times our waits for a peer to send more or to take more, and tells when one has lasted too long.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::time::sleep;

/// If the proxy itself was paused, bytes may be waiting unread. This is the relay's time to read them.
const TIME_TO_READ: Duration = Duration::from_millis(10);

pub(super) struct PeerWait {
    is_waiting: Cell<bool>,
    /// When the latest wait began or ended.
    since: Cell<Instant>,
}

impl PeerWait {
    pub fn new() -> Self {
        Self { is_waiting: Cell::new(false), since: Cell::new(Instant::now()) }
    }

    /// Runs `progress`, which must be ready as soon as the peer has sent or taken anything at all.
    pub async fn during<T>(&self, progress: impl Future<Output = T>) -> T {
        /// The wait also ends if it is cancelled.
        struct EndOnDrop<'a>(&'a PeerWait);
        impl Drop for EndOnDrop<'_> {
            fn drop(&mut self) {
                self.0.set(false);
            }
        }

        self.set(true);
        let _end = EndOnDrop(self);
        progress.await
    }

    fn set(&self, is_waiting: bool) {
        self.is_waiting.set(is_waiting);
        self.since.set(Instant::now());
    }

    /// How long ago the latest wait began or ended.
    pub fn since_change(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.since.get())
    }

    /// How long the present wait has lasted. Zero if there is none.
    pub fn waiting_for(&self, now: Instant) -> Duration {
        if self.is_waiting.get() { self.since_change(now) } else { Duration::ZERO }
    }
}

/// Ready once the time that `so_far` gives has reached `timeout`.
///
/// Progress does not reset the timer, which would cost something for each event. It runs to the earliest moment at
/// which the timeout could be reached, and is then set anew.
pub(super) async fn reaches(timeout: Duration, so_far: impl Fn(Instant) -> Duration) {
    let mut was_reached = false;
    loop {
        let time_left = timeout.saturating_sub(so_far(Instant::now()));
        if time_left.is_zero() && was_reached {
            return;
        }
        was_reached = time_left.is_zero();
        sleep(if was_reached { TIME_TO_READ } else { time_left }).await;
    }
}
