//! How far one request has come, as the supervisor's task and the download's both see it.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use tokio::task::yield_now;

use super::wait::PeerWait;
use crate::exchange::{Ending, Exchange};
use crate::record::Cause;

/// How much of the response the client has been given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Answered {
    Nothing,
    Part,
    /// All the bytes that its length announced. To the client that is all, and it may leave.
    Body,
    All,
}

pub(super) struct RequestState {
    pub exchange: RefCell<Exchange>,
    pub answered: Cell<Answered>,
    /// Our wait for the client to take more.
    pub client_wait: PeerWait,
    /// When the response was last read, or when the client last let us read on.
    pub read_at: Cell<Instant>,
    pub cause_if_dropped: Cause,
}

impl RequestState {
    /// Measures the rest of a read that decompresses to much. The thread's other streams run between its slices.
    pub async fn finish_decompressing(&self) {
        while self.exchange.borrow().is_decompressing() {
            self.exchange.borrow_mut().decompress_more(self.read_at.get());
            yield_now().await;
        }
    }
}

/// An open request is dropped when its thread stops after the drain, or when a connection for which there is no room
/// runs out of time. It is recorded even then.
impl Drop for RequestState {
    fn drop(&mut self) {
        self.exchange.get_mut().finish(Ending::Failed(self.cause_if_dropped), Instant::now());
    }
}
