//! What the supervisor needs of a client, whichever version of HTTP that speaks.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::pending;
use std::time::{Duration, Instant};

use super::http::{Part, RequestHead, ResponseHead};
use super::upstream::Http1Pool;

/// The client has left, or sent something that is not HTTP.
#[derive(Debug)]
pub(super) struct ClientGone;

pub(super) struct ClientRequest<'a, B> {
    pub head: RequestHead,
    pub body: B,
    /// When the kernel received the head, where the platform says.
    pub received_at: Option<Instant>,
    /// False if there is no room for it.
    pub is_admitted: bool,
    /// That of the connection which it came on.
    pub pool: &'a Http1Pool,
}

pub(super) trait RequestBody {
    /// It is safe to cancel, and is not called again after the end or an error.
    async fn next(&mut self) -> Result<Part, ClientGone>;

    /// The parts so far have been passed on, so a client that has a window may send as much again.
    fn make_room(&mut self) {}

    /// Keeps what goes on arriving in little memory. Run it during any long wait between calls of `next`.
    async fn hold(&mut self) -> Infallible {
        pending().await
    }
}

/// Takes a head, and then the body's parts. They may only be queued, so each must be followed by a flush.
pub(super) trait ResponseWriter {
    /// Only HTTP/1.1 has a way to say that a body is in another transfer coding than `chunked`.
    fn takes_transfer_codings(&self) -> bool;

    /// With `closing`, the client is told not to send another request on this connection.
    fn head(&mut self, head: ResponseHead, closing: bool) -> Result<(), ClientGone>;

    fn part(&mut self, part: Part) -> Result<(), ClientGone>;

    /// Sends what the client takes at once. Returns whether it can take more.
    fn try_flush(&mut self) -> Result<bool, ClientGone>;

    /// Waits until the client can take more. After cancelling this or `flush`, only `break_off` may follow.
    async fn wait_for_room(&mut self, wait: &ClientWait) -> Result<(), ClientGone>;

    /// Waits until nothing is queued.
    async fn flush(&mut self, wait: &ClientWait) -> Result<(), ClientGone>;

    /// Ends the response so that the client can tell that it is not whole. What is still queued is lost.
    fn break_off(&mut self);
}

/// Times our waits for a client to send more, or to take more.
pub(super) struct ClientWait {
    is_waiting: Cell<bool>,
    /// When the latest wait began or ended.
    since: Cell<Instant>,
}

impl ClientWait {
    pub fn new() -> Self {
        Self { is_waiting: Cell::new(false), since: Cell::new(Instant::now()) }
    }

    /// Runs `progress`, which must be ready as soon as the client has sent or taken anything at all.
    pub async fn during<T>(&self, progress: impl Future<Output = T>) -> T {
        /// The wait also ends if it is cancelled.
        struct EndOnDrop<'a>(&'a ClientWait);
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
    pub fn length(&self, now: Instant) -> Duration {
        if self.is_waiting.get() { self.since_change(now) } else { Duration::ZERO }
    }

    /// How long ago the latest wait ended. Zero during one.
    pub fn since_last(&self, now: Instant) -> Duration {
        if self.is_waiting.get() { Duration::ZERO } else { self.since_change(now) }
    }
}
