//! When a request has taken too long.

use std::cell::RefCell;
use std::future::pending;
use std::time::{Duration, Instant};

use tokio::time::{sleep, sleep_until};

use super::context::ThreadContext;
use super::upload::Upload;
use crate::exchange::Exchange;
use crate::record::Cause;

/// If the proxy itself was paused, output may be waiting unread. This is the relay's time to read it.
const TIME_TO_READ: Duration = Duration::from_millis(10);

/// Ready when one of the request's own deadlines passes, or the drain's.
pub(super) async fn deadline(
    context: &ThreadContext,
    arrived: Instant,
    exchange: &RefCell<Exchange>,
    upload: &Upload<'_>,
) -> Cause {
    let whole = async {
        match context.settings.request_timeout {
            Some(timeout) => sleep_until((arrived + timeout).into()).await,
            None => pending().await,
        }
    };
    let silence = async {
        match context.settings.silence_timeout {
            // Boxed, so that streams don't carry its timer while the flag is off.
            Some(timeout) => Box::pin(silent_for(timeout, exchange, upload)).await,
            None => pending().await,
        }
    };
    tokio::select! {
        () = whole => Cause::RequestTimeout,
        () = silence => Cause::SilenceTimeout,
        () = context.drain.expired.cancelled() => Cause::DrainTimeout,
    }
}

/// Output does not reset the timer. It runs to the earliest moment at which the silence could be too long, and is
/// then set anew.
async fn silent_for(timeout: Duration, exchange: &RefCell<Exchange>, upload: &Upload<'_>) {
    let time_left = || {
        let now = Instant::now();
        timeout.saturating_sub(exchange.borrow().silence(now).min(upload.since_waiting_for_client(now)))
    };
    loop {
        sleep(time_left()).await;
        if time_left().is_zero() {
            sleep(TIME_TO_READ).await;
            if time_left().is_zero() {
                return;
            }
        }
    }
}
