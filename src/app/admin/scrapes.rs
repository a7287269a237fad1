//! Scrapes on their way out. Each holds a snapshot, so those that nobody reads must not pile up.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::task::yield_now;

use crate::support::threads::lock;

/// One more breaks the oldest off.
const MAX_OPEN: usize = 8;
/// On a core that is always busy, giving way costs a time slice for each piece. A scrape must still end in time.
const GIVES_WAY_FOR: Duration = Duration::from_millis(250);

type ScrapePieces = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>;

#[derive(Default)]
pub struct Scrapes(Mutex<VecDeque<Weak<Mutex<ScrapePieces>>>>);

impl Scrapes {
    pub(super) fn send(&self, scrape: ScrapePieces) -> ScrapeBody {
        let (mut open, scrape) = (lock(&self.0), Arc::new(Mutex::new(scrape)));
        open.retain(|scrape| scrape.strong_count() > 0);
        open.push_back(Arc::downgrade(&scrape));
        if open.len() > MAX_OPEN
            && let Some(oldest) = open.pop_front().and_then(|oldest| oldest.upgrade())
        {
            *lock(&oldest) = Box::new(std::iter::once(Err(io::ErrorKind::ConnectionAborted.into())));
        }
        ScrapeBody { pieces: scrape, began: Instant::now(), pause: Box::pin(yield_now()) }
    }
}

pub(super) struct ScrapeBody {
    pieces: Arc<Mutex<ScrapePieces>>,
    began: Instant,
    /// Lets the admin thread answer probes between two pieces.
    pause: Pin<Box<dyn Future<Output = ()> + Send>>,
}

impl Body for ScrapeBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        ready!(self.pause.as_mut().poll(cx));
        self.pause = Box::pin(yield_now());
        // A large scrape is tens of milliseconds of work. A forwarding thread that shares our core gets its turn
        // after each piece, and not only when the kernel ends our time slice.
        if self.began.elapsed() < GIVES_WAY_FOR {
            std::thread::yield_now();
        }
        Poll::Ready(lock(&self.pieces).next().map(|piece| Ok(Frame::data(piece?.into()))))
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test]
    async fn only_the_oldest_of_too_many_open_scrapes_is_broken_off() {
        let scrapes = Scrapes::default();
        let send = |_| scrapes.send(Box::new(std::iter::once(Ok(vec![1]))));
        let open: Vec<_> = (0..MAX_OPEN).map(send).collect();
        (0..3).map(send).for_each(drop);
        for (number, body) in open.into_iter().enumerate() {
            assert_eq!(body.collect().await.is_ok(), number > 0);
        }
    }
}
