//! An HTTP/2 connection. Its own task reads and writes the socket, and each stream has a task of its own.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use hyper::Request;
use tokio::io::{AsyncRead, Join, ReadBuf, join};
use tokio::time::{sleep, timeout};

use super::http2_stream::{ConnectionState, spawn_stream};
use super::http2_writer::QueuedData;
use crate::http::MAX_HEAD;
use crate::proxy::context::ThreadContext;
use crate::proxy::drain::ConnectionGuard;
use crate::proxy::http2::{CONNECTION_WINDOW, QuietWrites, STREAM_WINDOW};
use crate::proxy::socket::{Socket, SocketIo};

const MAX_STREAMS: u32 = 4096;
/// While we are paused, users go on arriving and leaving, and a gateway sends all of that on one connection. Only
/// more streams than this, opened and cancelled before we have seen any of them, are taken for a flood.
const MAX_UNSEEN_CANCELLATIONS: usize = 1024;
/// The windows count only bytes, but each unread frame takes memory too. This is room for some 30,000 tiny ones.
const SMALL_FRAME_BUDGET: usize = 8 << 20;
/// How long a connection that is closing waits for streams that were already on their way.
const GOAWAY_GRACE: Duration = Duration::from_millis(500);
/// A client that is still reading sends window updates. One that is silent for this long has all it needs.
const LINGER: Duration = Duration::from_secs(1);

type ServerConnection<'s> = h2::server::Connection<Join<Http2Input<'s>, QuietWrites<SocketIo<&'s Socket>>>, QueuedData>;

pub(super) async fn serve(context: &Rc<ThreadContext>, socket: Rc<Socket>, is_admitted: bool, guard: &ConnectionGuard) {
    let state = ConnectionState::new(socket);
    let (socket, streams) = (&*state.socket, &state.streams);
    let mut builder = h2::server::Builder::new();
    builder
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_UNSEEN_CANCELLATIONS)
        .data_frame_budget(SMALL_FRAME_BUDGET)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(MAX_HEAD as u32);
    let idle_timeout = context.settings.idle_timeout;
    let has_ended = &Cell::new(false);
    let stream = join(Http2Input { socket, has_ended }, QuietWrites(SocketIo(socket)));
    let Ok(Ok(mut connection)) = timeout(idle_timeout, builder.handshake(stream)).await else { return };

    let spawn = |request, respond| spawn_stream(context, &state, request, respond, is_admitted);
    let mut is_closing = false;
    loop {
        let idle = async {
            streams.wait().await;
            // The connection of a client that has stalled holds a place too, so it is not kept for further requests.
            sleep(if is_closing || state.has_stalled.get() { GOAWAY_GRACE } else { idle_timeout }).await;
        };
        let should_close = tokio::select! {
            biased;
            is_open = accept_all(&mut connection, spawn) => {
                if !is_open {
                    break;
                }
                state.has_stalled.set(false);
                !is_admitted
            }
            () = poll_fn(|_| if has_ended.get() { Poll::Ready(()) } else { Poll::Pending }) => break,
            () = guard.retire.cancelled(), if !is_closing => true,
            () = idle => {
                // A graceful close waits for the client to answer a ping, which one that is not reading never does.
                if is_closing {
                    let longest = if state.has_stalled.get() { LINGER } else { context.settings.client_timeout };
                    close_now(&mut connection, longest).await;
                    break;
                }
                true
            }
        };
        if should_close && !is_closing {
            connection.graceful_shutdown();
            is_closing = true;
        }
    }
    // This fails any stream that is still open.
    drop(connection);
    socket.linger(LINGER).await;
}

/// Waits for new streams, and hands out all that there are. Returns false once the connection has closed.
///
/// Each poll of h2 reads on. If we took only one stream in a turn, the others would pile up unseen, with their bodies.
async fn accept_all(
    connection: &mut ServerConnection<'_>,
    spawn: impl Fn(Request<RecvStream>, SendResponse<QueuedData>),
) -> bool {
    poll_fn(|cx| {
        let mut result = Poll::Pending;
        while let Poll::Ready(accepted) = connection.poll_accept(cx) {
            let Some(Ok((request, respond))) = accepted else { return Poll::Ready(false) };
            spawn(request, respond);
            result = Poll::Ready(true);
        }
        result
    })
    .await
}

async fn close_now(connection: &mut ServerConnection<'_>, longest: Duration) {
    connection.abrupt_shutdown(Reason::NO_ERROR);
    let _ = timeout(longest, poll_fn(|cx| connection.poll_closed(cx))).await;
}

/// What h2 reads of a client's socket. This input never ends.
///
/// When h2 finds a connection closed, it forgets the requests that it has read and not yet handed out. A user who
/// comes and goes while we are paused would leave no record. So the connection's owner is told instead, and closes
/// it after taking those requests.
struct Http2Input<'s> {
    socket: &'s Socket,
    /// Set once all that the client sent has been read. No wake follows, so look after each poll of h2.
    has_ended: &'s Cell<bool>,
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
