//! A request's body on its way to the upstream, scanned as it passes.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use crate::exchange::Exchange;
use crate::support::sync::lock;

/// A clone is the same body: the upstream's connection reads one, and the other tells how far it got.
#[derive(Clone)]
pub(super) struct Upload(Arc<Mutex<State>>);

struct State {
    body: Incoming,
    reader: Arc<Mutex<Exchange>>,
    ended: bool,
    broken: bool,
}

impl Upload {
    pub fn new(body: Incoming, reader: Arc<Mutex<Exchange>>) -> Self {
        Self(Arc::new(Mutex::new(State { ended: body.is_end_stream(), body, reader, broken: false })))
    }

    /// Whether the client broke off, or framed the body wrongly.
    pub fn is_broken(&self) -> bool {
        lock(&self.0).broken
    }

    /// Reads the rest, which no upstream wants, for the model's name.
    pub async fn discard(&mut self) {
        while let Some(Ok(_)) = self.frame().await {}
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let state = &mut *lock(&self.0);
        let frame = ready!(Pin::new(&mut state.body).poll_frame(cx));
        match &frame {
            Some(Ok(frame)) => {
                if let Some(data) = frame.data_ref() {
                    lock(&state.reader).request_body(data);
                }
                state.ended = frame.is_trailers() || state.body.is_end_stream();
            }
            Some(Err(_)) => state.broken = true,
            None => state.ended = true,
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        lock(&self.0).ended
    }

    fn size_hint(&self) -> SizeHint {
        lock(&self.0).body.size_hint()
    }
}
