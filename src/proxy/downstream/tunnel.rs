//! Carries an upgraded connection, such as a WebSocket, both ways without looking at it.
//!
//! A tunnel may be quiet for as long as it likes. It is given up after `--client-timeout` only if the client takes
//! nothing of what waits for it, or if one side has closed and nothing moves any more.

use std::cell::OnceCell;
use std::io;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};

use crate::proxy::context::ThreadContext;
use crate::proxy::socket::{Socket, SocketIo};
use crate::proxy::upstream::Tunnel;
use crate::proxy::wait::{PeerWait, reaches};

/// What shows whether a tunnel is stuck.
struct Progress {
    to_client: PeerWait,
    to_upstream: PeerWait,
    /// When the first of its two sides closed.
    closed_at: OnceCell<Instant>,
}

impl Progress {
    fn note_close(&self) {
        self.closed_at.get_or_init(Instant::now);
    }

    fn stuck_for(&self, now: Instant) -> Duration {
        let unread_for = self.to_client.waiting_for(now);
        let Some(&closed_at) = self.closed_at.get() else { return unread_for };
        let quiet_for = self.to_client.since_change(now).min(self.to_upstream.since_change(now));
        let quiet_since_close = quiet_for.min(now.saturating_duration_since(closed_at));
        unread_for.max(quiet_since_close)
    }
}

pub(super) async fn carry(context: &ThreadContext, socket: &Socket, mut tunnel: Tunnel) {
    let first_bytes = std::mem::take(&mut tunnel.first_bytes);
    let (from_upstream, to_upstream) = split(tunnel.stream());
    let progress = Progress { to_client: PeerWait::new(), to_upstream: PeerWait::new(), closed_at: OnceCell::new() };

    let download = async {
        copy(first_bytes.chain(from_upstream), SocketIo(socket), &progress.to_client).await?;
        progress.note_close();
        Ok(())
    };
    let upload = copy(SocketIo(socket), to_upstream, &progress.to_upstream);
    // The client's close may be behind bytes that the upstream is not taking.
    let watch_client = async {
        socket.closed().await;
        progress.note_close();
        std::future::pending().await
    };
    tokio::select! {
        _ = async { tokio::try_join!(download, upload) } => {}
        () = watch_client => {}
        () = reaches(context.settings.client_timeout, |now| progress.stuck_for(now)) => {}
        () = context.drain.expired.cancelled() => {}
    }
}

/// Copies all that comes, and then the close. `wait` times each write.
async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, wait: &PeerWait) -> io::Result<()> {
    let mut buffer = vec![0; 8 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        wait.during(to.write_all(&buffer[..length])).await?;
        to.flush().await?;
    }
    to.shutdown().await
}
