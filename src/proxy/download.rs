//! Copies a response's body to the client: read, measure, write. This loop is all that runs for an event.

use std::time::Instant;

use tokio::task::yield_now;

use super::client::{ClientGone, ResponseWriter};
use super::state::{Answered, RequestState};
use super::upstream::{ResponseReader, UpstreamError};
use crate::exchange::{Ending, ProxyDelay};
use crate::http::HopByHop;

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
            // The last data may be waiting to leave together with the end.
            if !self.reader.has_ended() && !writer.try_flush()? {
                Box::pin(self.wait_for_client(state, writer)).await?;
            }
            let Some(data) = self.reader.read().await? else { return Box::pin(self.end(state, writer)).await };
            self.pass(data, state, writer).await?;
        }
    }

    /// Measures the data of one read, and writes it.
    pub async fn pass(
        &mut self,
        data: Vec<u8>,
        state: &RequestState,
        writer: &mut impl ResponseWriter,
    ) -> Result<(), ClientGone> {
        let receipt = self.reader.receipt();
        let mut time = receipt.read_time(Instant::now());
        if time.delay.is_some_and(ProxyDelay::is_noticeable) {
            // The client may have left meanwhile, so the supervisor must look first. Otherwise a reply that nobody
            // received would count as completed.
            yield_now().await;
            time = receipt.read_time(Instant::now());
        }
        time.at = time.at.max(state.read_at.get());
        state.read_at.set(time.at);
        state.exchange.borrow_mut().response_body(&data, time);

        self.length_left = self.length_left.map(|left| left.saturating_sub(data.len() as u64));
        if self.length_left == Some(0) {
            state.answered.set(Answered::Body);
        }
        let was_large = data.len() >= LARGE_READ;
        writer.data(data, self.reader.has_ended())?;
        if was_large || state.exchange.borrow().is_decompressing() {
            writer.try_flush()?;
            yield_now().await;
            state.finish_decompressing().await;
        }
        Ok(())
    }

    async fn end(&mut self, state: &RequestState, writer: &mut impl ResponseWriter) -> Result<(), RelayError> {
        let mut trailers = self.reader.finish()?;
        self.hop_by_hop.remove_from_trailers(&mut trailers);
        state.note_trailers(&trailers);
        // The record is published before the last write, so a client that then scrapes sees it.
        state.finish(Ending::Clean, Instant::now());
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
