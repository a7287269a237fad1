//! An HTTP/1 connection: one request after another.

use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::{Method, Version};
use tokio::sync::{Mutex, oneshot};
use tokio::time::{timeout, timeout_at};

use super::http1_reader::{Http1Body, UnreadRequest, read_request};
use super::http1_writer::{Afterwards, Http1Writer};
use super::tunnel;
use crate::http::RequestHead;
use crate::proxy::client::ClientRequest;
use crate::proxy::context::ThreadContext;
use crate::proxy::drain::ConnectionGuard;
use crate::proxy::socket::Socket;
use crate::proxy::supervisor::{Served, supervise};
use crate::proxy::upstream::Http1Pool;

/// How long we wait for more of an unwanted upload before we close.
const LINGER: Duration = Duration::from_secs(2);

pub(super) async fn serve(context: &ThreadContext, socket: &Rc<Socket>, is_admitted: bool, guard: &ConnectionGuard) {
    let pool = &Http1Pool::default();
    let mut last_reply_sent_at = None;
    loop {
        let (body_read, on_body_read) = oneshot::channel();
        let Some((head, body)) = Box::pin(next_request(context, socket, guard, body_read)).await else { return };
        // A request that was sent behind another waited for that one until its reply's last write, and not for us.
        // If that one's upload ended later still, which is rare, the rest of the wait is counted as ours.
        let received_at = socket.receipt().arrival.and_then(|arrival| last_reply_sent_at.max(Some(arrival.newest)));
        let writer = Http1Writer::new(socket.clone(), head.version, head.method == Method::HEAD, keeps_alive(&head));
        let writer = Rc::new(Mutex::new(writer));

        let request = ClientRequest { head, body, received_at, is_admitted, pool };
        let departure = Box::pin(departure(socket, on_body_read));
        let open = context.drain.request();
        if let Served::Upgraded(tunnel) = supervise(context, request, &writer, departure, &open).await {
            return Box::pin(tunnel::carry(context, socket, tunnel)).await;
        }
        drop(open);
        let writer = writer.lock().await;
        last_reply_sent_at = writer.flushed_at();
        match writer.afterwards() {
            Afterwards::KeepAlive => {}
            Afterwards::Close => return Box::pin(socket.linger(LINGER)).await,
            Afterwards::Abort => return,
        }
    }
}

/// `None` if the connection is over. While it is idle it has no parser, and so no buffers.
async fn next_request<'s>(
    context: &ThreadContext,
    socket: &'s Rc<Socket>,
    guard: &ConnectionGuard,
    body_read: oneshot::Sender<()>,
) -> Option<(Box<RequestHead>, Http1Body<'s>)> {
    let deadline = (Instant::now() + context.settings.idle_timeout).into();
    let has_input = tokio::select! {
        biased;
        has_input = timeout_at(deadline, socket.has_input()) => has_input.unwrap_or(false),
        () = guard.retire.cancelled() => !socket.is_silent(),
    };
    if !has_input {
        return None;
    }
    match timeout_at(deadline, read_request(socket, body_read)).await.ok()? {
        Ok((head, body)) => Some((Box::new(head), body)),
        Err(UnreadRequest::Closed) => None,
        Err(UnreadRequest::Refused(refusal)) => {
            refusal.report(&context.recorder, None);
            let mut writer = Http1Writer::new(socket.clone(), Version::HTTP_11, false, false);
            let _ = timeout(LINGER, refusal.send(&mut writer, true)).await;
            socket.linger(LINGER).await;
            None
        }
    }
}

fn keeps_alive(head: &RequestHead) -> bool {
    // With both of these, whatever stands before us may see the request end elsewhere than we do.
    let is_ambiguous = head.fields.contains("transfer-encoding") && head.fields.contains("content-length");
    let is_wanted = head.version == Version::HTTP_11 || head.fields.has_token("connection", "keep-alive");
    is_wanted && !is_ambiguous && !head.fields.has_token("connection", "close")
}

/// Ready once the client has closed.
///
/// A close travels behind the client's data. If that is megabytes which a frozen upstream won't take, the close stays
/// in the client's kernel, and only TCP keep-alive finds it, after some minutes.
async fn departure(socket: &Socket, body_read: oneshot::Receiver<()>) {
    tokio::select! {
        biased;
        _ = body_read => {}
        () = Box::pin(socket.closed()) => return,
    }
    // Behind its request, most clients send nothing but their close, and waiting for that takes no timer.
    if socket.has_input().await {
        Box::pin(socket.closed()).await;
    }
}
