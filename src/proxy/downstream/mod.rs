//! A client's connection, from its first byte to its close. hyper parses HTTP/1, and its `h2` speaks HTTP/2.

mod http1;
mod http1_reader;
mod http1_writer;
mod http2;
mod http2_stream;
mod http2_writer;
mod tunnel;

use std::future::poll_fn;
use std::net::TcpStream;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::context::ThreadContext;
use super::drain::ConnectionGuard;
use super::socket::Socket;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// How long a connection for which there is no room may take to send a request and hear that.
const UNADMITTED_LIFETIME: Duration = Duration::from_secs(5);
/// By itself the kernel takes megabytes for a client that reads nothing, and asks for more only once a third of them
/// has gone. A slow reader would look like a stalled one.
const MAX_UNSENT: u32 = 128 << 10;

/// Unless the connection `is_admitted`, its requests are answered 503.
pub(super) async fn serve(
    context: &Rc<ThreadContext>,
    stream: TcpStream,
    queued_after: Instant,
    is_admitted: bool,
    guard: &ConnectionGuard,
) {
    let Ok(socket) = Socket::new(stream).map(Rc::new) else { return };
    socket.was_queued(queued_after);
    socket.limit_unsent(MAX_UNSENT);
    let is_http2 = tokio::select! {
        biased;
        is_http2 = starts_with_http2_preface(&socket) => is_http2,
        () = tokio::time::sleep(if is_admitted { context.settings.idle_timeout } else { UNADMITTED_LIFETIME }) => return,
        () = retired_in_silence(&socket, guard) => return,
    };
    match (is_http2, is_admitted) {
        (false, true) => http1::serve(context, &socket, true, guard).await,
        (true, true) => Box::pin(http2::serve(context, socket, true, guard)).await,
        (false, false) => {
            drop(Box::pin(timeout(UNADMITTED_LIFETIME, http1::serve(context, &socket, false, guard))).await)
        }
        (true, false) => {
            drop(Box::pin(timeout(UNADMITTED_LIFETIME, http2::serve(context, socket, false, guard))).await)
        }
    }
}

/// Ready if the connection is to close, unless its first request is already on its way in.
async fn retired_in_silence(socket: &Socket, guard: &ConnectionGuard) {
    guard.retire.cancelled().await;
    if !socket.is_silent() {
        std::future::pending().await
    }
}

/// Reads just enough to tell, and puts that back.
async fn starts_with_http2_preface(socket: &Socket) -> bool {
    let (mut start, mut length) = ([0; HTTP2_PREFACE.len()], 0);
    while length < start.len() && HTTP2_PREFACE.starts_with(&start[..length]) {
        match poll_fn(|cx| socket.poll_receive(cx, &mut start[length..])).await {
            Ok(0) | Err(_) => break,
            Ok(more) => length += more,
        }
    }
    socket.put_back(&start[..length]);
    start == HTTP2_PREFACE
}
