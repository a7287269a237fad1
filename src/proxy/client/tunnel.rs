//! Carries an upgraded connection, such as a WebSocket, both ways without looking at it.
//!
//! A tunnel may be quiet for as long as it likes. It is given up after `--client-timeout` only if the client takes
//! nothing of what waits for it, or if one side has closed and nothing moves any more.

use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};

use crate::proxy::context::ThreadContext;
use crate::proxy::deadline::reaches;
use crate::proxy::downstream::ClientWait;
use crate::proxy::socket::{Socket, SocketIo};
use crate::proxy::upstream::Tunnel;

pub(super) async fn carry(context: &ThreadContext, socket: &Socket, mut tunnel: Tunnel) {
    let first_bytes = std::mem::take(&mut tunnel.first_bytes);
    let (from_upstream, to_upstream) = split(tunnel.stream());
    let (to_client_wait, to_upstream_wait) = (ClientWait::new(), ClientWait::new());
    let closed_at = Cell::new(None);
    let note_close = || closed_at.set(closed_at.get().or(Some(Instant::now())));

    let download = async {
        copy(first_bytes.chain(from_upstream), SocketIo(socket), &to_client_wait).await?;
        note_close();
        Ok(())
    };
    let both_ways = async { tokio::try_join!(download, copy(SocketIo(socket), to_upstream, &to_upstream_wait)) };
    let stalled_for = |now: Instant| {
        let since_close = closed_at.get().map_or(Duration::ZERO, |at| now.saturating_duration_since(at));
        let still_for = to_client_wait.since_change(now).min(to_upstream_wait.since_change(now));
        to_client_wait.length(now).max(since_close.min(still_for))
    };
    // The client's close may be behind bytes that the upstream is not taking.
    let watch_client = async {
        socket.closed().await;
        note_close();
        std::future::pending().await
    };
    tokio::select! {
        _ = both_ways => {}
        () = reaches(context.settings.client_timeout, stalled_for) => {}
        () = watch_client => {}
        () = context.drain.expired.cancelled() => {}
    }
}

/// Copies all that comes, and then the close. `wait` times each write.
async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, wait: &ClientWait) -> io::Result<()> {
    let mut buffer = vec![0; 8 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        wait.during(to.write_all(&buffer[..length])).await?;
        to.flush().await?;
    }
    to.shutdown().await
}
