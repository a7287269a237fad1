//! What the supervisor needs of a client, whichever version of HTTP that speaks.

use std::convert::Infallible;
use std::future::pending;
use std::time::Instant;

use super::http::{Part, RequestHead, ResponseHead};
use super::peer_wait::PeerWait;
use super::receipt::Receipt;
use super::upstream::Http1Pool;

/// The client has left, or sent something that is not HTTP.
#[derive(Debug)]
pub(super) struct ClientGone;

pub(super) struct ClientRequest<'a, B> {
    /// Boxed, as each future that it is handed through would else keep room for a copy.
    pub head: Box<RequestHead>,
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

    /// That of the latest read from the client's connection.
    fn receipt(&self) -> Receipt;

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
    async fn wait_for_room(&mut self, wait: &PeerWait) -> Result<(), ClientGone>;

    /// Waits until nothing is queued.
    async fn flush(&mut self, wait: &PeerWait) -> Result<(), ClientGone>;

    /// Ends the response so that the client can tell that it is not whole. What is still queued is lost.
    fn break_off(&mut self);
}
