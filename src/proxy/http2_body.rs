//! An HTTP/2 body, which is the same on the client's side as on the upstream's.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::task::{Context, Poll};

use h2::RecvStream;

use super::http::{BodyLength, Fields, Part};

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
