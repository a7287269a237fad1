//! Stopping without losing a stream.
//!
//! On SIGTERM readiness fails at once, and replies tell their clients to reconnect. New connections
//! are still served for the delay, because load balancers learn of the change late. Then the
//! listener closes, and open requests have until the timeout.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::support::threads::lock;

/// How long streams that were cut get to pass on what they had.
const LAST_FLUSH: Duration = Duration::from_secs(1);
/// How long connections with no request get to write their last bytes. One that never finishes its
/// head must not hold the drain for longer.
const CLOSING_GRACE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Drain {
    delay: Duration,
    timeout: Duration,
    /// The three stages, in their order.
    begun: CancellationToken,
    pub(super) listener_closed: CancellationToken,
    pub(super) expired: CancellationToken,
    requests: TaskTracker,
    connections: TaskTracker,
    /// Calls of `/drain` that are waiting.
    hooks: TaskTracker,
    /// A hook leaves the proxy running, so it must affect only what is open by then. It cancels these two and
    /// puts new ones in their place.
    retire: Mutex<CancellationToken>,
    overdue: Mutex<CancellationToken>,
}

/// Holds the drain back for as long as a request is open.
pub(super) struct RequestGuard {
    _open: TaskTrackerToken,
    overdue: CancellationToken,
}

impl RequestGuard {
    /// True if the `preStop` hook's call to `/drain` timed out while this request was open. Kubernetes then
    /// stops the engine, so we record the broken stream as `timeout`, not as the upstream's failure.
    pub fn is_overdue(&self) -> bool {
        self.overdue.is_cancelled()
    }
}

pub(super) struct ConnectionGuard {
    _open: TaskTrackerToken,
    /// Cancelled when the connection should close as soon as it has no request.
    pub retire: CancellationToken,
}

impl Drain {
    pub fn new(delay: Duration, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            delay,
            timeout,
            begun: CancellationToken::new(),
            listener_closed: CancellationToken::new(),
            expired: CancellationToken::new(),
            requests: tracker(),
            connections: tracker(),
            hooks: tracker(),
            retire: Mutex::default(),
            overdue: Mutex::default(),
        })
    }

    pub fn has_begun(&self) -> bool {
        self.begun.is_cancelled()
    }

    /// Whether clients should stop reusing their connections to us.
    pub(super) fn is_shedding(&self) -> bool {
        self.has_begun() || !self.hooks.is_empty()
    }

    pub(super) fn request(&self) -> RequestGuard {
        RequestGuard { _open: self.requests.token(), overdue: lock(&self.overdue).clone() }
    }

    pub(super) fn connection(&self) -> ConnectionGuard {
        ConnectionGuard { _open: self.connections.token(), retire: lock(&self.retire).child_token() }
    }

    /// Drains, and returns when nothing is open any more or the time is up.
    pub async fn run(&self, with_delay: bool) {
        let deadline = Instant::now() + self.timeout;
        self.begun.cancel();
        if with_delay {
            sleep_until(deadline.min(Instant::now() + self.delay)).await;
        }
        self.listener_closed.cancel();
        lock(&self.retire).cancel();
        if timeout_at(deadline, self.idle()).await.is_err() {
            tracing::warn!(
                "--drain-timeout has passed; cutting the requests that are still open: {}",
                self.requests.len()
            );
            self.expired.cancel();
            let _ = timeout(LAST_FLUSH, self.idle()).await;
        }
    }

    async fn idle(&self) {
        loop {
            self.requests.wait().await;
            let _ = timeout(CLOSING_GRACE, self.connections.wait()).await;
            if self.requests.is_empty() {
                return;
            }
        }
    }

    /// Sheds clients and waits for the open requests as `run` does, but leaves the proxy running, since anyone
    /// may call the hook. This holds an inference server's container back while its sidecar still has streams.
    pub async fn wait_for_quiet(&self) -> bool {
        let _shedding = self.hooks.token();
        let quiet = async {
            sleep(self.delay).await;
            std::mem::take(&mut *lock(&self.retire)).cancel();
            self.requests.wait().await;
        };
        let is_quiet = timeout(self.timeout, quiet).await.is_ok();
        if !is_quiet {
            std::mem::take(&mut *lock(&self.overdue)).cancel();
        }
        is_quiet
    }

    /// Held by the listener, so that no drain can end between an accept and that connection's own guard.
    pub(super) fn listener(&self) -> TaskTrackerToken {
        self.connections.token()
    }
}

/// Counts what is open. A tracker that is closed still takes tokens, and its `wait` then returns whenever it has none.
pub(super) fn tracker() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}
