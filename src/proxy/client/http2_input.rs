//! What h2 reads of a client's socket. This input never ends.
//!
//! When h2 finds a connection closed, it forgets the requests that it has read and not yet handed out. A user who
//! comes and goes while we are paused would leave no record. So the connection's owner is told instead, and closes
//! it after taking those requests.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};

use crate::proxy::socket::{Socket, SocketIo};

pub(super) struct Http2Input<'s> {
    pub socket: &'s Socket,
    /// Set once all that the client sent has been read. No wake follows, so look after each poll of h2.
    pub has_ended: &'s Cell<bool>,
}

impl AsyncRead for Http2Input<'_> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let _ = ready!(Pin::new(&mut SocketIo(self.socket)).poll_read(cx, buffer));
        if buffer.filled().len() == before {
            self.has_ended.set(true);
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }
}
