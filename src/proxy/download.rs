//! Copies a response's body to the client: read, measure, write. This loop is all that runs for an event.
//!
//! It has a task of its own. If it ran inside the supervisor's, each event would also poll every deadline.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use tokio::task::yield_now;

use super::client::{ClientGone, ResponseWriter};
use super::upstream::{ResponseReader, UpstreamError};
use super::wait::PeerWait;
use crate::exchange::{Ending, Exchange};
use crate::http::HopByHop;
use crate::record::Cause;

/// After a read this large, more is probably waiting, and the thread's other streams go first.
const LARGE_READ: usize = 60 << 10;

pub(super) enum RelayError {
    Client,
    Upstream(UpstreamError),
}

impl From<ClientGone> for RelayError {
    fn from(_: ClientGone) -> Self {
        Self::Client
    }
}

impl From<UpstreamError> for RelayError {
    fn from(error: UpstreamError) -> Self {
        Self::Upstream(error)
    }
}

/// How much of the response the client has been given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Answered {
    Nothing,
    Part,
    /// All the bytes that its length announced. To the client that is all, and it may leave.
    Body,
    All,
}

/// What the supervisor's task and the download's share of one request.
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

/// A response whose head has been passed on.
pub(super) struct Download {
    pub reader: ResponseReader,
    /// If the head announced a length.
    pub length_left: Option<u64>,
    pub hop_by_hop: HopByHop,
}

impl Download {
    pub async fn run(&mut self, state: &RequestState, writer: &mut impl ResponseWriter) -> Result<(), RelayError> {
        loop {
            // What came in one read leaves in one write.
            if !self.reader.is_ready() && !writer.try_flush()? {
                Box::pin(self.wait_for_client(state, writer)).await?;
            }
            let Some(data) = self.reader.read().await? else { return Box::pin(self.end(state, writer)).await };

            let mut time = self.reader.receipt().read_time(Instant::now());
            time.at = time.at.max(state.read_at.get());
            state.read_at.set(time.at);
            state.exchange.borrow_mut().response_body(&data, time);

            self.length_left = self.length_left.map(|left| left.saturating_sub(data.len() as u64));
            if self.length_left == Some(0) {
                state.answered.set(Answered::Body);
            }
            let was_large = data.len() >= LARGE_READ;
            writer.data(data, self.reader.is_ready())?;
            if was_large || state.exchange.borrow().is_decompressing() {
                writer.try_flush()?;
                yield_now().await;
                state.finish_decompressing().await;
            }
        }
    }

    async fn end(&mut self, state: &RequestState, writer: &mut impl ResponseWriter) -> Result<(), RelayError> {
        let mut trailers = self.reader.finish()?;
        self.hop_by_hop.remove_from_trailers(&mut trailers);
        // The record is published before the last write, so a client that then scrapes sees it.
        state.exchange.borrow_mut().finish(Ending::Clean, Instant::now());
        writer.end(&trailers)?;
        writer.flush(&state.client_wait).await?;
        state.answered.set(Answered::All);
        Ok(())
    }

    async fn wait_for_client(
        &mut self,
        state: &RequestState,
        writer: &mut impl ResponseWriter,
    ) -> Result<(), ClientGone> {
        // On HTTP/2 another task does the writing, and waiting for that one is not waiting for the client.
        yield_now().await;
        if writer.try_flush()? {
            return Ok(());
        }
        state.exchange.borrow_mut().client_blocked(Instant::now());
        tokio::select! {
            biased;
            room = writer.wait_for_room(&state.client_wait) => room?,
            never = self.reader.hold() => match never {},
        }
        state.read_at.set(Instant::now());
        state.exchange.borrow_mut().client_resumed(state.read_at.get());
        Ok(())
    }
}
