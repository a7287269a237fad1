//! Stopping without losing a stream.
//!
//! On SIGTERM readiness fails at once, and replies tell their clients to reconnect. New connections
//! are still served for the delay, because load balancers learn of the change late. Then the
//! listener closes, and open requests have until the timeout.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

/// How long streams that were cut get to pass on what they had.
const LAST_FLUSH: Duration = Duration::from_secs(1);
/// How long connections with no request get to write their last bytes. One that never finishes its
/// head must not hold the drain for longer.
const CLOSING_GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Serving,
    Leaving,
    Closed,
    Expired,
}

/// Counts something as open until it is dropped.
pub type Guard = watch::Receiver<()>;

/// Whether a hook has given up waiting for this request. The server is then stopped under it, so
/// its failure is the deadline's doing. We cut nothing ourselves, as anyone may call the hook.
pub fn is_overdue(request: &Guard) -> bool {
    request.has_changed().unwrap_or(false)
}

#[derive(Debug)]
pub struct Drain {
    delay: Duration,
    timeout: Duration,
    stage: watch::Sender<Stage>,
    requests: watch::Sender<()>,
    /// A change asks each connection to close after its current request.
    connections: watch::Sender<()>,
    hooks: watch::Sender<()>,
}

impl Drain {
    pub fn new(delay: Duration, timeout: Duration) -> Arc<Self> {
        let [requests, connections, hooks] = std::array::from_fn(|_| watch::Sender::new(()));
        Arc::new(Self { delay, timeout, stage: watch::Sender::new(Stage::Serving), requests, connections, hooks })
    }

    pub fn stage(&self) -> Stage {
        *self.stage.borrow()
    }

    pub async fn reached(&self, stage: Stage) {
        let _ = self.stage.subscribe().wait_for(|&now| now >= stage).await;
    }

    /// Whether clients should stop reusing their connections to us.
    pub fn is_shedding(&self) -> bool {
        self.stage() > Stage::Serving || !self.hooks.is_closed()
    }

    pub fn request(&self) -> Guard {
        self.requests.subscribe()
    }

    pub fn connection(&self) -> Guard {
        self.connections.subscribe()
    }

    /// Drains, and returns when nothing is open any more or the time is up.
    pub async fn run(&self, with_delay: bool) {
        let deadline = Instant::now() + self.timeout;
        self.stage.send_replace(Stage::Leaving);
        if with_delay {
            sleep_until(deadline.min(Instant::now() + self.delay)).await;
        }
        self.stage.send_replace(Stage::Closed);
        self.connections.send_replace(());
        if timeout_at(deadline, self.idle()).await.is_err() {
            tracing::warn!("--drain-timeout has passed; cutting {} open requests", self.requests.receiver_count());
            self.stage.send_replace(Stage::Expired);
            let _ = timeout(LAST_FLUSH, self.idle()).await;
        }
    }

    async fn idle(&self) {
        loop {
            self.requests.closed().await;
            let _ = timeout(CLOSING_GRACE, self.connections.closed()).await;
            if self.requests.is_closed() {
                return;
            }
        }
    }

    /// Sheds clients and waits for the open requests as `run` does, but leaves the proxy running.
    /// This holds an inference server's container back while its sidecar still has streams.
    pub async fn wait_for_quiet(&self) -> bool {
        let _shedding = self.hooks.subscribe();
        let quiet = async {
            sleep(self.delay).await;
            self.connections.send_replace(());
            self.requests.closed().await;
        };
        let is_quiet = timeout(self.timeout, quiet).await.is_ok();
        if !is_quiet {
            self.requests.send_replace(());
        }
        is_quiet
    }
}
