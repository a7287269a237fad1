//! Paces the calls that ask the engine to count a reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use crate::observe::Loss;

/// Bounds the load that counting adds to the engine.
pub(super) const MAX_CONCURRENT_CALLS: usize = 2;
/// How long a record waits for its turn. That it waits in vain is our own limit's doing, and not the engine's.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(15);
/// An engine that takes longer to count has no time to spare for it. So such a call counts as a failure too.
const SLOW_CALL: Duration = Duration::from_secs(5);
/// One failure may be the fault of its text. After this many in a row, it is the engine's.
const MAX_FAILURES_IN_A_ROW: u32 = 3;

pub(super) struct Calls {
    permits: Arc<Semaphore>,
    failures_in_a_row: AtomicU32,
}

impl Calls {
    pub fn new(permits: Arc<Semaphore>) -> Self {
        Self { permits, failures_in_a_row: 0.into() }
    }

    /// An engine works on after its caller has left, so a call keeps its permit for as long as `call` lasts.
    pub async fn make(&self, call: impl Future<Output = Option<u64>>) -> Result<u64, Loss> {
        // A failing engine may be tried again when there is room, but it is sent no backlog.
        let _permit = match self.permits.try_acquire() {
            Ok(permit) => permit,
            Err(_) if self.keep_failing() => return Err(Loss::TokenizerFailed),
            Err(_) => match timeout(QUEUE_TIMEOUT, self.permits.acquire()).await {
                Ok(Ok(_)) if self.keep_failing() => return Err(Loss::TokenizerFailed),
                Ok(Ok(permit)) => permit,
                _ => return Err(Loss::TokenizerQueueFull),
            },
        };
        let began = Instant::now();
        let tokens = call.await;
        if tokens.is_some() && began.elapsed() <= SLOW_CALL {
            self.failures_in_a_row.store(0, Relaxed);
        } else {
            self.failures_in_a_row.fetch_add(1, Relaxed);
        }
        tokens.ok_or(Loss::TokenizerFailed)
    }

    pub fn keep_failing(&self) -> bool {
        self.failures_in_a_row.load(Relaxed) >= MAX_FAILURES_IN_A_ROW
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::JoinSet;
    use tokio::time::sleep;

    use super::*;

    /// Returns how many calls reached the engine, and how many replies were counted.
    async fn burst(calls: &Arc<Calls>, replies: usize, call_ms: u64, answer: Option<u64>) -> (u32, usize) {
        let sent = Arc::new(AtomicU32::new(0));
        let mut tasks = JoinSet::new();
        for _ in 0..replies {
            let (calls, sent) = (calls.clone(), sent.clone());
            let call = async move {
                sent.fetch_add(1, Relaxed);
                sleep(Duration::from_millis(call_ms)).await;
                answer
            };
            tasks.spawn(async move { calls.make(call).await });
        }
        let counted = tasks.join_all().await.iter().flatten().count();
        (sent.load(Relaxed), counted)
    }

    fn calls() -> Arc<Calls> {
        Arc::new(Calls::new(Arc::new(Semaphore::new(MAX_CONCURRENT_CALLS))))
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_counted_and_a_flood_is_not_held_against_the_engine() {
        let calls = calls();
        assert_eq!(burst(&calls, 100, 200, Some(1)).await, (100, 100));
        assert_eq!(burst(&calls, 1000, 400, Some(1)).await, (76, 76));
        assert!(!calls.keep_failing());
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_or_failing_engine_gets_no_backlog_but_may_recover() {
        for (call_ms, answer, counted) in [(6000, Some(1), 4), (8000, Some(1), 4), (10, None, 0)] {
            let calls = calls();
            assert_eq!(burst(&calls, 100, call_ms, answer).await, (4, counted));
            assert!(calls.keep_failing());
            assert_eq!(burst(&calls, 1, 10, Some(1)).await, (1, 1));
            assert!(!calls.keep_failing());
        }
    }
}
