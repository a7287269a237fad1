//! A response body that is whole, or fed by a task.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Frame;
use tokio::sync::mpsc;

/// How many pieces the writer may run ahead of a slow reader.
const BUFFERED_PIECES: usize = 16;

pub(super) type SimBody = Either<Full<Bytes>, Streamed>;

pub(super) struct Streamed(mpsc::Receiver<Bytes>);

pub(super) struct PieceSender(mpsc::Sender<Bytes>);

pub(super) fn whole(bytes: impl Into<Bytes>) -> SimBody {
    Either::Left(Full::new(bytes.into()))
}

/// The body ends when `write` does. If the client leaves first, `write` is dropped at once.
pub(super) fn streamed<F>(write: impl FnOnce(PieceSender) -> F) -> SimBody
where
    F: Future<Output = ()> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(BUFFERED_PIECES);
    let writing = write(PieceSender(sender.clone()));
    tokio::spawn(async move {
        tokio::select! {
            () = writing => {}
            () = sender.closed() => {}
        }
    });
    Either::Right(Streamed(receiver))
}

impl PieceSender {
    pub async fn send(&self, piece: impl Into<Bytes>) {
        let piece = piece.into();
        if !piece.is_empty() {
            // An error means that the client has left, which `streamed` acts on.
            let _ = self.0.send(piece).await;
        }
    }
}

impl hyper::body::Body for Streamed {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(cx).map(|piece| piece.map(|bytes| Ok(Frame::data(bytes))))
    }
}
