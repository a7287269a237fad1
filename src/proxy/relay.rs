//! A reply's body on its way to the client: each piece is timed and passed on as it arrives.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use hyper::Version;
use hyper::body::{Body, Frame, SizeHint};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::BoxError;
use super::measurement::Measurement;
use super::socket::Link;
use super::upload::Upload;
use super::upstream::UpstreamBody;
use crate::observe::Ending;
use crate::proxy::drain::{Guard, is_overdue};
use crate::support::sync::Seldom;

pub(super) type NextFrame = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

/// The client's side of an exchange.
pub(super) struct Downstream {
    /// `None` on HTTP/2, whose socket serves many requests.
    link: Option<Arc<Link>>,
    is_http_10: bool,
    _http2_place: Option<OwnedSemaphorePermit>,
}

impl Downstream {
    pub fn new(
        version: Version,
        link: Arc<Link>,
        place: Option<OwnedSemaphorePermit>,
        deadline: Option<Instant>,
    ) -> Self {
        let link = Some(link).filter(|_| version != Version::HTTP_2);
        link.iter().for_each(|link| link.set_deadline(deadline));
        Self { link, is_http_10: version == Version::HTTP_10, _http2_place: place }
    }

    /// The connection, if a body of unknown length is sent on it in chunks.
    pub fn link_for_chunks(&self) -> Option<Arc<Link>> {
        self.link.clone().filter(|_| !self.is_http_10)
    }

    pub fn clear_deadline(&self) {
        self.link.iter().for_each(|link| link.set_deadline(None));
    }

    pub fn set_upload_unread(&self, unread: bool) {
        self.link.iter().for_each(|link| link.set_upload_unread(unread));
    }
}

/// hyper discards what it has not yet written when a body fails, so a failure waits its turn.
enum State {
    Open(UpstreamBody),
    /// HTTP/1: until the socket has been flushed.
    Flushing(Arc<Link>),
    /// HTTP/2: until an empty frame, queued behind all the data, has been sent and dropped.
    Sending(oneshot::Receiver<()>),
}

/// An empty frame that says when it is dropped.
struct Marker {
    _sent: oneshot::Sender<()>,
}

impl AsRef<[u8]> for Marker {
    fn as_ref(&self) -> &[u8] {
        &[]
    }
}

pub(super) struct Relay {
    state: State,
    measurement: Option<Box<Measurement>>,
    downstream: Downstream,
    /// Only kept if the upstream answered before it had read all of it.
    upload: Option<Upload>,
    cutoff: Seldom,
    open: Guard,
}

impl Relay {
    pub fn new(
        body: UpstreamBody,
        measurement: Option<Box<Measurement>>,
        downstream: Downstream,
        upload: Option<Upload>,
        cutoff: Seldom,
        open: Guard,
    ) -> Self {
        // hyper never polls a body that has already ended.
        let ended = body.is_end_stream();
        let mut relay = Self { state: State::Open(body), measurement, downstream, upload, cutoff, open };
        if ended {
            relay.finish(Ending::Clean);
        }
        relay
    }

    fn finish(&mut self, ending: Ending) {
        if let Some(mut measurement) = self.measurement.take() {
            measurement.finish(ending);
        }
    }

    /// Closes the upstream request now, and the client's after all that has arrived.
    fn break_off(&mut self, ending: Ending) -> NextFrame {
        self.finish(ending);
        let Some(link) = self.downstream.link.clone() else {
            let (sent, wait) = oneshot::channel();
            self.state = State::Sending(wait);
            return Poll::Ready(Some(Ok(Frame::data(Bytes::from_owner(Marker { _sent: sent })))));
        };
        if self.downstream.is_http_10 && self.size_hint().exact().is_none() {
            link.reset_on_close();
        }
        link.want_flush();
        self.state = State::Flushing(link);
        Poll::Pending
    }

    fn timeout(&self) -> Ending {
        self.measurement.as_ref().map_or(Ending::Clean, |measurement| measurement.timeout())
    }

    pub fn is_breaking_off(&self) -> bool {
        !matches!(self.state, State::Open(_))
    }

    /// Ready once a deadline has passed.
    pub fn poll_cutoff(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.cutoff).poll(cx)
    }

    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> NextFrame {
        let broken = || Poll::Ready(Some(Err("the reply broke off".into())));
        let body = match &mut self.state {
            State::Open(body) => body,
            State::Flushing(link) => return if link.is_flushed() { broken() } else { Poll::Pending },
            State::Sending(wait) => {
                let _ = ready!(Pin::new(wait).poll(cx));
                return broken();
            }
        };
        if let Some(measurement) = &mut self.measurement {
            measurement.client_is_ready(|| self.downstream.link.as_ref().is_none_or(|link| link.was_blocked()));
        }
        if Pin::new(&mut self.cutoff).poll(cx).is_ready() {
            return self.break_off(self.timeout());
        }

        match ready!(Pin::new(&mut *body).poll_frame(cx)) {
            Some(Ok(frame)) => {
                if let (Some(measurement), Some(data)) = (&mut self.measurement, frame.data_ref()) {
                    measurement.data(data);
                }
                // hyper stops polling at trailers, and once a known length has been sent.
                if frame.is_trailers() || body.is_end_stream() {
                    self.finish(Ending::Clean);
                }
                Poll::Ready(Some(Ok(frame)))
            }
            None => {
                self.finish(Ending::Clean);
                Poll::Ready(None)
            }
            Some(Err(_)) if self.upload.as_ref().is_some_and(Upload::is_broken) => self.break_off(Ending::ClientLeft),
            Some(Err(_)) if is_overdue(&self.open) => self.break_off(self.timeout()),
            Some(Err(error)) => self.break_off(Ending::Failed(crate::support::cause::classify(&*error))),
        }
    }

    pub fn is_end_stream(&self) -> bool {
        matches!(&self.state, State::Open(body) if body.is_end_stream())
    }

    pub fn size_hint(&self) -> SizeHint {
        match &self.state {
            State::Open(body) => body.size_hint(),
            _ => SizeHint::new(),
        }
    }
}
