//! How far one request has come, as the supervisor's task and the download's both see it.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use hyper::StatusCode;
use tokio::task::yield_now;

use super::wait::PeerWait;
use crate::exchange::{Ending, Exchange};
use crate::http::{Fields, GrpcCode, ResponseHead};
use crate::record::{Cause, Outcome};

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
    /// A gRPC reply has begun with a 200, which does not yet say how the call went.
    pub awaits_grpc_status: Cell<bool>,
    pub cause_if_dropped: Cause,
}

impl RequestState {
    /// A gRPC call counts under the HTTP status that matches how it ended.
    pub fn note_grpc_head(&self, head: &ResponseHead) {
        self.awaits_grpc_status.set(head.status == StatusCode::OK);
        if head.fields.contains(GrpcCode::FIELD) {
            self.note_trailers(&head.fields);
        }
    }

    pub fn note_trailers(&self, trailers: &Fields) {
        if self.awaits_grpc_status.take() {
            self.exchange.borrow_mut().answered_with(GrpcCode::read(trailers.text(GrpcCode::FIELD)).http_status());
        }
    }

    /// Ends a request whose reply may have begun.
    pub fn finish(&self, ending: Ending, now: Instant) {
        let mut exchange = self.exchange.borrow_mut();
        if self.awaits_grpc_status.take() {
            exchange.answered_with(status_of_broken_call(ending));
        }
        exchange.finish(ending, now);
    }

    /// Measures the rest of a read that decompresses to much. The thread's other streams run between its slices.
    pub async fn finish_decompressing(&self) {
        while self.exchange.borrow().is_decompressing() {
            self.exchange.borrow_mut().decompress_more(self.read_at.get());
            yield_now().await;
        }
    }
}

fn status_of_broken_call(ending: Ending) -> u16 {
    let outcome = if let Ending::Failed(cause) = ending { cause.outcome() } else { Outcome::Cancelled };
    match outcome {
        Outcome::Cancelled => GrpcCode::Cancelled.http_status(),
        Outcome::Timeout => StatusCode::GATEWAY_TIMEOUT.as_u16(),
        _ => StatusCode::BAD_GATEWAY.as_u16(),
    }
}

/// An open request is dropped when its thread stops after the drain, or when a connection for which there is no room
/// runs out of time. It is recorded even then.
impl Drop for RequestState {
    fn drop(&mut self) {
        self.finish(Ending::Failed(self.cause_if_dropped), Instant::now());
    }
}
