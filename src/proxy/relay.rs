//! Carries one request to the upstream and its response back, each piece as it arrives.
//!
//! Nothing here has a deadline or watches for the client leaving. The supervisor does, and drops the relay.

use std::cell::{Cell, RefCell};
use std::pin::{Pin, pin};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use tokio::sync::Notify;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use super::context::ThreadContext;
use super::downstream::{ClientGone, RequestBody, ResponseWriter};
use super::http::{BodyLength, HopByHop, Part, RequestHead};
use super::peer_wait::PeerWait;
use super::receipt::Receipt;
use super::upload::Upload;
use super::upstream::{Http1Pool, RequestSender, ResponseReader, Tunnel, UpstreamError};
use crate::exchange::{Ending, Exchange};
use crate::record::Cause;

/// A server that is restarting may turn a request away on one new connection too, but not on many.
const MAX_ATTEMPTS: usize = 4;
/// Once the response has ended, an upload that makes no progress for this long is given up.
const LATE_UPLOAD_TIMEOUT: Duration = Duration::from_secs(10);
const SLOW_CONNECT: Duration = Duration::from_millis(100);
/// A shorter pause of ours can't make the engine look slow.
const NOTICEABLE_PAUSE: Duration = Duration::from_millis(10);
/// After a piece this large, more is probably waiting, and the thread's other streams go first.
const LARGE_PIECE: usize = 60 << 10;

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

pub(super) struct Relay<'a, 'upload> {
    pub context: &'a ThreadContext,
    pub pool: &'a Http1Pool,
    pub head: &'a RequestHead,
    pub exchange: &'a RefCell<Exchange>,
    pub upload: &'a Upload<'upload>,
    pub response_began: Notify,
    pub reply_wait: PeerWait,
    pub answered: Cell<Answered>,
    /// When the latest part of the response was read, or when the client last let us read on.
    pub read_at: Cell<Instant>,
}

impl Relay<'_, '_> {
    /// Returns the upstream's connection if the response was a 101.
    pub async fn run(
        &self,
        body: &mut impl RequestBody,
        writer: &mut impl ResponseWriter,
    ) -> Result<Option<Tunnel>, RelayError> {
        for _ in 1..MAX_ATTEMPTS {
            match self.attempt(body, writer).await {
                Err(RelayError::Upstream(error)) if error.is_unprocessed() && self.upload.rewind() => {}
                result => return result,
            }
        }
        self.attempt(body, writer).await
    }

    async fn attempt(
        &self,
        body: &mut impl RequestBody,
        writer: &mut impl ResponseWriter,
    ) -> Result<Option<Tunnel>, RelayError> {
        // Connecting takes far more state than streaming does, which a stream should not have to keep.
        let (mut sender, mut reader) = Box::pin(self.connect(body)).await?;
        {
            let mut uploading = Box::pin(async {
                self.upload.send(body, &mut sender).await?;
                if !self.upload.is_read() {
                    // The upstream stopped reading. Until it has answered, it may yet turn out not to have
                    // processed the request, and the rest would be needed for another attempt.
                    self.response_began.notified().await;
                    self.upload.discard(body).await?;
                }
                Ok::<_, ClientGone>(())
            });
            let mut downloading = pin!(self.download(&mut reader, writer));
            tokio::select! {
                biased;
                uploaded = &mut uploading => {
                    drop(uploading);
                    uploaded?;
                    downloading.await?;
                }
                downloaded = &mut downloading => {
                    downloaded?;
                    self.finish_late_upload(uploading.as_mut()).await?;
                }
            }
        }
        drop(sender);
        Ok(reader.into_tunnel())
    }

    async fn connect(&self, body: &mut impl RequestBody) -> Result<(RequestSender, ResponseReader), RelayError> {
        // Most connections are made at once, and a burst of requests should not hold its bodies meanwhile.
        let read_ahead = async {
            sleep(SLOW_CONNECT).await;
            self.upload.read_ahead(body).await
        };
        tokio::select! {
            biased;
            opened = self.context.upstream.open(self.head, self.pool) => Ok(opened?),
            gone = read_ahead => Err(gone.into()),
        }
    }

    /// A server may answer in full and then still read the request.
    async fn finish_late_upload<F>(&self, mut uploading: Pin<&mut F>) -> Result<(), ClientGone>
    where
        F: Future<Output = Result<(), ClientGone>>,
    {
        loop {
            let parts_before = self.upload.parts_read();
            match timeout(LATE_UPLOAD_TIMEOUT, &mut uploading).await {
                Ok(uploaded) => return uploaded,
                Err(_) if self.upload.parts_read() == parts_before => return Ok(()),
                Err(_) => {}
            }
        }
    }

    async fn download(&self, reader: &mut ResponseReader, writer: &mut impl ResponseWriter) -> Result<(), RelayError> {
        let (mut length_left, hop_by_hop) = Box::pin(self.pass_head(reader, writer)).await?;
        loop {
            // What came in one read leaves in one write.
            if !reader.has_part_ready() && !writer.try_flush()? {
                Box::pin(self.wait_for_client(reader, writer)).await?;
            }
            let data = match reader.next().await? {
                Part::Data(data) => data,
                Part::End(mut trailers) => {
                    // The record is published before the last write, so a client that then scrapes sees it.
                    self.exchange.borrow_mut().finish(Ending::Clean, Instant::now());
                    hop_by_hop.remove_from_trailers(&mut trailers);
                    writer.part(Part::End(trailers))?;
                    Box::pin(writer.flush(&self.reply_wait)).await?;
                    self.answered.set(Answered::All);
                    return Ok(());
                }
            };

            self.measure(&data, reader.receipt());
            length_left = length_left.map(|left| left.saturating_sub(data.len() as u64));
            if length_left == Some(0) {
                self.answered.set(Answered::Body);
            }
            let has_more_work = data.len() >= LARGE_PIECE || self.exchange.borrow().has_backlog();
            writer.part(Part::Data(data))?;
            if has_more_work {
                writer.try_flush()?;
                yield_now().await;
                self.read_backlog().await;
            }
        }
    }

    /// Shows the exchange a part, with its time and its wait for us.
    fn measure(&self, data: &[u8], receipt: Receipt) {
        let now = Instant::now();
        self.read_at.set(receipt.time_of_part(now).max(self.read_at.get()));
        let mut exchange = self.exchange.borrow_mut();
        let pause = receipt.arrival.map_or(Duration::ZERO, |arrival| now.saturating_duration_since(arrival.oldest));
        if pause >= NOTICEABLE_PAUSE {
            exchange.driver_paused(pause, now);
        }
        let outputs_before = exchange.output_events();
        exchange.response_body(data, self.read_at.get());
        if let Some(arrival) = receipt.arrival {
            let has_piled_up = exchange.output_events() > outputs_before + 1;
            exchange.delayed(if has_piled_up { pause } else { now.saturating_duration_since(arrival.newest) });
        }
    }

    /// Returns the body's length, if that is announced, and what is to be removed from the trailers.
    async fn pass_head(
        &self,
        reader: &mut ResponseReader,
        writer: &mut impl ResponseWriter,
    ) -> Result<(Option<u64>, HopByHop), RelayError> {
        let mut head = reader.head().await?;
        let now = reader.receipt().time_of_part(Instant::now());
        self.upload.stop_keeping();
        let is_switching = head.status == StatusCode::SWITCHING_PROTOCOLS;
        if is_switching && !self.head.wants_upgrade() {
            return Err(UpstreamError::UnaskedSwitch.into());
        }
        let is_coded = head.length == BodyLength::Unknown && head.fields.has_unusual_transfer_coding();
        if is_coded && !writer.takes_transfer_codings() {
            return Err(UpstreamError::TransferCoding.into());
        }

        let mut exchange = self.exchange.borrow_mut();
        exchange.response_head(head.status.as_u16(), &|name| head.fields.text(name), now);
        if is_coded {
            exchange.stop_reading(Cause::TransferEncoding);
        }
        let hop_by_hop = HopByHop::of(&head.fields);
        hop_by_hop.remove_from_head(&mut head.fields, is_switching);
        self.answered.set(Answered::Part);
        self.response_began.notify_one();
        let length = if let BodyLength::Exact(length) = head.length { Some(length) } else { None };
        writer.head(head, self.should_close() && !is_switching)?;
        Ok((length, hop_by_hop))
    }

    /// Whether a response that begins now should tell the client to send no more on its connection.
    pub fn should_close(&self) -> bool {
        // We can't promise to read the rest of an upload, and so can't promise to read a request behind it.
        !self.upload.is_read() || self.context.drain.is_shedding()
    }

    async fn wait_for_client(
        &self,
        reader: &mut ResponseReader,
        writer: &mut impl ResponseWriter,
    ) -> Result<(), ClientGone> {
        // On HTTP/2 another task does the writing, and waiting for that one is not waiting for the client.
        yield_now().await;
        if writer.try_flush()? {
            return Ok(());
        }
        self.exchange.borrow_mut().client_blocked(Instant::now());
        tokio::select! {
            biased;
            room = writer.wait_for_room(&self.reply_wait) => room?,
            never = reader.hold() => match never {},
        }
        self.read_at.set(Instant::now());
        self.exchange.borrow_mut().client_resumed(self.read_at.get());
        Ok(())
    }

    /// Measures the rest of a piece that decompresses to much. The thread's other streams run between its slices.
    pub async fn read_backlog(&self) {
        while self.exchange.borrow().has_backlog() {
            self.exchange.borrow_mut().response_body(&[], self.read_at.get());
            yield_now().await;
        }
    }
}
