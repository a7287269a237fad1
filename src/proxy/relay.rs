//! Carries one request to the upstream, passes the start of its response back, and runs the download of the rest.
//!
//! Nothing here has a deadline or watches for the client leaving. The supervisor does, and drops the relay.

use std::panic::resume_unwind;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::client::{ClientGone, RequestBody, ResponseWriter, SharedWriter};
use super::context::ThreadContext;
use super::download::{Download, RelayError};
use super::state::{Answered, RequestState};
use super::upload::Upload;
use super::upstream::{Http1Pool, RequestSender, ResponseReader, Tunnel, UpstreamError};
use crate::http::{BodyLength, HopByHop, RequestHead, ResponseHead};
use crate::record::Cause;

/// A server that is restarting may turn a request away on one new connection too, but not on many.
const MAX_ATTEMPTS: usize = 4;
/// Once the response has ended, an upload that makes no progress for this long is given up.
const LATE_UPLOAD_TIMEOUT: Duration = Duration::from_secs(10);
const SLOW_CONNECT: Duration = Duration::from_millis(100);

/// `Some` after a 101.
type Relayed = Result<Option<Tunnel>, RelayError>;

pub(super) struct Relay<'a, 'upload> {
    pub context: &'a ThreadContext,
    pub pool: &'a Http1Pool,
    pub head: &'a RequestHead,
    pub state: &'a Rc<RequestState>,
    pub upload: &'a Upload<'upload>,
    pub response_began: Notify,
}

impl Relay<'_, '_> {
    pub async fn run(&self, body: &mut impl RequestBody, writer: &SharedWriter<impl ResponseWriter>) -> Relayed {
        for _ in 1..MAX_ATTEMPTS {
            match self.attempt(body, writer).await {
                Err(RelayError::Upstream(error)) if error.allows_resending() && self.upload.rewind() => {}
                result => return result,
            }
        }
        self.attempt(body, writer).await
    }

    /// Its stages are boxed, so that a stream does not keep the state of those that are over.
    async fn attempt(&self, body: &mut impl RequestBody, writer: &SharedWriter<impl ResponseWriter>) -> Relayed {
        let (sender, reader) = Box::pin(self.connect(body)).await?;
        let mut uploading = Box::pin(self.send(body, sender));
        let starting_download = Box::pin(self.start_download(reader, writer));
        let mut downloading = pin!(async { self.download_rest(starting_download.await?, writer).await });
        // The download comes first, since an upload that is always ready would keep it from being polled. It is kept
        // until the upload is over too, since on HTTP/2 it holds the request's place on its connection.
        let download = tokio::select! {
            biased;
            downloaded = &mut downloading => {
                let download = downloaded?;
                self.finish_late_upload(uploading).await?;
                download
            }
            uploaded = &mut uploading => {
                drop(uploading);
                uploaded?;
                downloading.await?
            }
        };
        Ok(download.reader.into_tunnel())
    }

    async fn send(&self, body: &mut impl RequestBody, mut sender: RequestSender) -> Result<(), ClientGone> {
        self.upload.send(body, &mut sender).await?;
        if !self.upload.is_read() {
            // The upstream stopped reading. Until it has answered, it may yet turn out not to have processed the
            // request, and the rest would be needed for another attempt.
            self.response_began.notified().await;
            self.upload.discard(body).await?;
        }
        Ok(())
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
    async fn finish_late_upload(
        &self,
        mut uploading: impl Future<Output = Result<(), ClientGone>> + Unpin,
    ) -> Result<(), ClientGone> {
        loop {
            let parts_before = self.upload.parts_read();
            match timeout(LATE_UPLOAD_TIMEOUT, &mut uploading).await {
                Ok(uploaded) => return uploaded,
                Err(_) if self.upload.parts_read() == parts_before => return Ok(()),
                Err(_) => {}
            }
        }
    }

    /// Passes on the head, and the data that came with it. If that data waited for a task, a burst of replies would all
    /// be in memory at once.
    async fn start_download(
        &self,
        mut reader: ResponseReader,
        writer: &SharedWriter<impl ResponseWriter>,
    ) -> Result<Box<Download>, RelayError> {
        let (head, data) = reader.head().await?;
        let writer = &mut *writer.lock().await;
        let mut download = Box::new(self.pass_head(head, reader, writer)?);
        if !data.is_empty() {
            download.pass(data, self.state, writer).await?;
        }
        Ok(download)
    }

    /// A reply that goes on gets a task of its own. Inside the supervisor's, each event would also poll every deadline.
    async fn download_rest(
        &self,
        mut download: Box<Download>,
        writer: &SharedWriter<impl ResponseWriter>,
    ) -> Result<Box<Download>, RelayError> {
        let has_ended = download.reader.has_ended();
        let (state, writer) = (self.state.clone(), writer.clone());
        let rest = async move {
            download.run(&state, &mut *writer.lock().await).await?;
            Ok(download)
        };
        if has_ended {
            return Box::pin(rest).await;
        }
        AbortOnDropHandle::new(spawn_local(rest)).await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
    }

    fn pass_head(
        &self,
        mut head: ResponseHead,
        reader: ResponseReader,
        writer: &mut impl ResponseWriter,
    ) -> Result<Download, RelayError> {
        let now = reader.receipt().time_of_part(Instant::now());
        self.upload.stop_keeping();
        let is_switching = head.status == StatusCode::SWITCHING_PROTOCOLS;
        if is_switching && !self.head.wants_upgrade() {
            return Err(UpstreamError::UnaskedSwitch.into());
        }
        let is_coded = head.has_unusual_transfer_coding();
        if is_coded && !writer.takes_transfer_codings() {
            return Err(UpstreamError::TransferCoding.into());
        }

        let mut exchange = self.state.exchange.borrow_mut();
        exchange.response_head(head.status.as_u16(), &|name| head.fields.text(name), now);
        if is_coded {
            exchange.stop_reading(Cause::TransferEncoding);
        }
        drop(exchange);
        if self.head.is_grpc() {
            self.state.note_grpc_head(&head);
        }
        let hop_by_hop = HopByHop::of(&head.fields);
        hop_by_hop.remove_from_head(&mut head.fields, is_switching);
        self.state.answered.set(Answered::Part);
        self.response_began.notify_one();
        let length_left = if let BodyLength::Exact(length) = head.length { Some(length) } else { None };
        writer.head(head, self.should_close() && !is_switching)?;
        Ok(Download { reader, length_left, hop_by_hop })
    }

    /// Whether a response that begins now should tell the client to send no more on its connection.
    pub fn should_close(&self) -> bool {
        // We can't promise to read the rest of an upload, and so can't promise to read a request behind it.
        !self.upload.is_read() || self.context.drain.is_shedding()
    }
}
