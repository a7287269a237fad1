//! The body of the upstream's response. Dropping it before its end closes the request.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::io::{AsyncRead, ReadBuf};

use super::chunked::{Chunked, parse_trailers};
use super::http1::Connection;
use super::pool::{Pool, Wire};
use crate::proxy::BoxError;
use crate::proxy::relay::NextFrame;

thread_local! {
    /// All of a thread's streams read into this, so a stream has no buffer while it waits.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; 32 << 10].into());
}

pub(in crate::proxy) enum UpstreamBody {
    Direct(Direct),
    /// HTTP/1 while the request is still being sent.
    Duplex {
        body: Incoming,
        connection: Option<Box<Connection>>,
    },
    Http2(Incoming),
    /// No body, but the connection after a 101, and its first bytes.
    Switched(Option<(Wire, Bytes)>),
}

impl UpstreamBody {
    pub fn take_switched(&mut self) -> Option<(Wire, Bytes)> {
        if let Self::Switched(connection) = self { connection.take() } else { None }
    }
}

impl Body for UpstreamBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> NextFrame {
        match self.get_mut() {
            Self::Direct(direct) => direct.poll_frame(cx),
            Self::Duplex { body, connection } => {
                // If the connection fails, so does the body.
                connection.take_if(|connection| connection.poll_without_shutdown(cx).is_ready());
                Pin::new(body).poll_frame(cx).map_err(Into::into)
            }
            Self::Http2(body) => Pin::new(body).poll_frame(cx).map_err(Into::into),
            Self::Switched(_) => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Direct(direct) => direct.length.has_ended() && !direct.length.has_trailers(),
            Self::Duplex { body, .. } | Self::Http2(body) => body.is_end_stream(),
            Self::Switched(_) => true,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Direct(Direct { length: Length::Remaining(length), .. }) => SizeHint::with_exact(*length),
            Self::Duplex { body, .. } | Self::Http2(body) => body.size_hint(),
            Self::Direct(_) | Self::Switched(_) => SizeHint::new(),
        }
    }
}

pub(super) enum Length {
    Remaining(u64),
    Chunked(Chunked),
    UntilClose,
}

impl Length {
    fn has_ended(&self) -> bool {
        matches!(self, Self::Remaining(0) | Self::Chunked(Chunked::Ended(_)))
    }

    fn has_trailers(&self) -> bool {
        matches!(self, Self::Chunked(Chunked::Ended(trailers)) if !trailers.is_empty())
    }
}

/// An HTTP/1 body, read straight from the socket. All the chunks of one read make one frame.
pub(in crate::proxy) struct Direct {
    /// `None` after the end.
    wire: Option<Wire>,
    unread: Bytes,
    length: Length,
    /// Where the connection goes afterwards, if it can be used again.
    pool: Option<Arc<Pool>>,
}

impl Direct {
    pub(super) fn new(wire: Wire, unread: Bytes, length: Length, pool: Option<Arc<Pool>>) -> Self {
        let mut direct = Self { wire: Some(wire), unread, length, pool };
        direct.release_if_ended(!direct.unread.is_empty());
        direct
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> NextFrame {
        loop {
            match &mut self.length {
                Length::Chunked(Chunked::Invalid) => {
                    return Poll::Ready(Some(Err(std::io::Error::from(ErrorKind::InvalidData).into())));
                }
                Length::Chunked(Chunked::Ended(trailers)) if !trailers.is_empty() => {
                    let trailers = parse_trailers(&std::mem::take(trailers));
                    return Poll::Ready(Some(trailers.map(Frame::trailers).ok_or_else(|| "invalid trailers".into())));
                }
                _ => {}
            }
            let Some(wire) = &mut self.wire else { return Poll::Ready(None) };
            let (data, excess) = if self.unread.is_empty() {
                ready!(SCRATCH.with_borrow_mut(|scratch| {
                    let mut buffer = ReadBuf::new(scratch);
                    Poll::Ready(match ready!(Pin::new(wire).poll_read(cx, &mut buffer)) {
                        // Many TLS servers close without saying so. That is a close like any other.
                        Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error.into()),
                        _ => decode(&mut self.length, buffer.filled()),
                    })
                }))?
            } else {
                decode(&mut self.length, &std::mem::take(&mut self.unread))?
            };
            self.release_if_ended(excess);
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
        }
    }

    /// A connection that has sent more than its response can't be trusted with another.
    fn release_if_ended(&mut self, excess: bool) {
        if self.length.has_ended()
            && let (Some(wire), Some(pool), false) = (self.wire.take(), self.pool.take(), excess)
        {
            pool.put(wire);
        }
    }
}

/// The body's bytes in `read`, and whether the connection gave more than the body. No bytes is a close.
fn decode(length: &mut Length, read: &[u8]) -> Result<(Bytes, bool), BoxError> {
    match length {
        Length::UntilClose if read.is_empty() => {
            *length = Length::Remaining(0);
            Ok((Bytes::new(), true))
        }
        _ if read.is_empty() => Err(std::io::Error::from(ErrorKind::UnexpectedEof).into()),
        Length::UntilClose => Ok((Bytes::copy_from_slice(read), false)),
        Length::Remaining(remaining) => {
            let (data, excess) = read.split_at(read.len().min(usize::try_from(*remaining).unwrap_or(usize::MAX)));
            *remaining -= data.len() as u64;
            Ok((Bytes::copy_from_slice(data), !excess.is_empty()))
        }
        Length::Chunked(chunked) => {
            let mut data = Vec::with_capacity(read.len());
            let excess = chunked.decode(read, &mut data);
            Ok((data.into(), !excess.is_empty()))
        }
    }
}
