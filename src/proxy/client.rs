//! What the supervisor needs of a client, whichever version of HTTP that speaks.

use std::convert::Infallible;
use std::future::pending;
use std::rc::Rc;
use std::time::Instant;

use tokio::sync::Mutex;

use super::socket::Receipt;
use super::upstream::Http1Pool;
use super::wait::PeerWait;
use crate::http::{Fields, Part, RequestHead, ResponseHead};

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

/// The download holds the lock while it runs. So the supervisor has the writer back only once the download is gone.
pub(super) type SharedWriter<W> = Rc<Mutex<W>>;

/// Takes a head, the body's data, and its end. They may only be queued, so a flush must follow.
pub(super) trait ResponseWriter: 'static {
    /// Only HTTP/1.1 has a way to say that a body is in another transfer coding than `chunked`.
    fn takes_transfer_codings(&self) -> bool;

    /// Answers `Expect: 100-continue`. If the client has gone, reading its body will say so.
    fn send_continue(&mut self);

    /// With `closing`, the client is told not to send another request on this connection.
    fn head(&mut self, head: ResponseHead, closing: bool) -> Result<(), ClientGone>;

    /// If `end_is_ready`, the data may wait for the end, so that both leave in one write.
    fn data(&mut self, data: Vec<u8>, end_is_ready: bool) -> Result<(), ClientGone>;

    fn end(&mut self, trailers: &Fields) -> Result<(), ClientGone>;

    /// Sends what the client takes at once. Returns whether it can take more.
    fn try_flush(&mut self) -> Result<bool, ClientGone>;

    /// Waits until the client can take more. After cancelling this or `flush`, only `break_off` may follow.
    async fn wait_for_room(&mut self, wait: &PeerWait) -> Result<(), ClientGone>;

    /// Waits until nothing is queued.
    async fn flush(&mut self, wait: &PeerWait) -> Result<(), ClientGone>;

    /// Ends the response so that the client can tell that it is not whole. What is still queued is lost.
    fn break_off(&mut self);
}
