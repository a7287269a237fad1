//! What both the client's side and the upstream's need in order to use h2.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use h2::RecvStream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::http::{BodyLength, Fields, Part};

/// The most that one stream holds unread. The default of `--max-connections` counts on this.
pub(super) const STREAM_WINDOW: u32 = 64 << 10;
/// The largest there is, so that streams which nobody reads can't use it up and freeze the others.
pub(super) const CONNECTION_WINDOW: u32 = i32::MAX as u32;
/// Small frames that wait together are joined into parts of up to this size.
const LARGEST_JOINED: usize = 16 << 10;

/// h2 reads all of a connection's frames into shared buffers, and one small frame keeps its whole buffer alive. So
/// the window bounds a stream's memory only if its frames are copied out as they come, even while nobody wants them.
pub(super) struct Http2Body {
    stream: RecvStream,
    copied: VecDeque<Vec<u8>>,
    /// How the data ended, once h2 has no more.
    end: Option<Result<(), h2::Error>>,
    /// The bytes that `next` has returned since the last `make_room`.
    handed_out: usize,
}

impl Http2Body {
    pub fn new(stream: RecvStream) -> Self {
        Self { stream, copied: VecDeque::new(), end: None, handed_out: 0 }
    }

    /// h2 fails a stream whose data does not add up to its `Content-Length`.
    pub fn length(&self, fields: &Fields) -> BodyLength {
        match fields.text("content-length").and_then(|length| length.parse().ok()) {
            _ if self.has_ended() => BodyLength::NoBody,
            Some(length @ 1..) => BodyLength::Exact(length),
            // With a length of 0, trailers may still follow.
            _ => BodyLength::Unknown,
        }
    }

    /// Whether only the end is left.
    pub fn has_ended(&self) -> bool {
        self.copied.is_empty() && self.stream.is_end_stream()
    }

    pub async fn next(&mut self) -> Result<Part, h2::Error> {
        let has_news = |cx: &mut Context<'_>| {
            self.copy_frames(cx);
            if self.copied.is_empty() && self.end.is_none() { Poll::Pending } else { Poll::Ready(()) }
        };
        poll_fn(has_news).await;
        if let Some(data) = self.copied.pop_front() {
            self.handed_out += data.len();
            return Ok(Part::Data(data.into()));
        }
        self.end.take().transpose()?;
        Ok(Part::End(self.stream.trailers().await?.as_ref().map(Fields::from_map).unwrap_or_default()))
    }

    /// The parts so far have been passed on, so the peer may send as much again.
    pub fn make_room(&mut self) {
        // If the stream has failed, `next` will say so.
        let _ = self.stream.flow_control().release_capacity(std::mem::take(&mut self.handed_out));
    }

    /// Run this during any long wait between calls of `next`.
    pub async fn hold(&mut self) -> Infallible {
        poll_fn(|cx| {
            self.copy_frames(cx);
            Poll::Pending
        })
        .await
    }

    fn copy_frames(&mut self, cx: &mut Context<'_>) {
        while self.end.is_none()
            && let Poll::Ready(frame) = self.stream.poll_data(cx)
        {
            match frame.transpose() {
                Ok(Some(data)) => self.append(&data),
                ended => self.end = Some(ended.map(drop)),
            }
        }
    }

    fn append(&mut self, data: &[u8]) {
        match self.copied.back_mut() {
            Some(last) if last.len() + data.len() <= LARGEST_JOINED => {
                // Doubling, as a `Vec` would by itself, could leave half of the window's memory unused.
                last.reserve_exact(data.len());
                last.extend_from_slice(data);
            }
            _ if data.is_empty() => {}
            _ => self.copied.push_back(data.into()),
        }
    }
}

/// A stream whose writes never fail.
///
/// h2 gives a connection up at the first failed write, and never reads what the peer sent before it closed: a last
/// request, an early answer or a GOAWAY. Reading finds the failure too, and behind those.
pub(super) struct QuietWrites<S>(pub S);

impl<S: AsyncRead + Unpin> AsyncRead for QuietWrites<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for QuietWrites<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let all = || slices.iter().map(|slice| slice.len()).sum();
        Pin::new(&mut self.0).poll_write_vectored(cx, slices).map(|written| Ok(written.unwrap_or_else(|_| all())))
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx).map(|_| Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
