//! When a request has taken too long.

use std::future::pending;
use std::time::{Duration, Instant};

use super::relay::Relay;
use super::wait::reaches;
use crate::record::Cause;

/// Ready when one of the request's own deadlines passes, or the drain's.
pub(super) async fn deadline(relay: &Relay<'_, '_>, arrived: Instant) -> Cause {
    let settings = &relay.context.settings;
    tokio::select! {
        () = reaches_if_set(settings.request_timeout, |now| now.saturating_duration_since(arrived)) => Cause::RequestTimeout,
        () = reaches_if_set(settings.silence_timeout, |now| relay.state.exchange.borrow().silence(now)) => Cause::SilenceTimeout,
        () = reaches(settings.client_timeout, |now| client_stall(relay, now)) => Cause::ClientTimeout,
        () = relay.context.drain.expired.cancelled() => Cause::DrainTimeout,
    }
}

/// How long the client has taken none of its reply, or sent none of its body.
fn client_stall(relay: &Relay<'_, '_>, now: Instant) -> Duration {
    // A client may leave its body open while it listens to the reply, and a gRPC client may do so for ever.
    let since_reply = now.saturating_duration_since(relay.state.read_at.get());
    let not_sending =
        if relay.head.is_grpc_stream() { Duration::ZERO } else { relay.upload.wait.waiting_for(now).min(since_reply) };
    relay.state.client_wait.waiting_for(now).max(not_sending)
}

async fn reaches_if_set(timeout: Option<Duration>, so_far: impl Fn(Instant) -> Duration) {
    match timeout {
        // Boxed, so that streams don't carry its timer while the flag is off.
        Some(timeout) => Box::pin(reaches(timeout, so_far)).await,
        None => pending().await,
    }
}
