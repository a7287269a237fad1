//! Scrapes on their way out. Each holds a snapshot, so those that nobody reads must not pile up.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame};

use crate::support::sync::lock;

/// One more breaks the oldest off.
const MAX_OPEN: usize = 8;

type ScrapePieces = Box<dyn Iterator<Item = Result<Vec<u8>, fmt::Error>> + Send>;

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
            *lock(&oldest) = Box::new(std::iter::once(Err(fmt::Error)));
        }
        ScrapeBody(scrape)
    }
}

pub(super) struct ScrapeBody(Arc<Mutex<ScrapePieces>>);

impl Body for ScrapeBody {
    type Data = Bytes;
    type Error = fmt::Error;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, fmt::Error>>> {
        // A large scrape is tens of milliseconds of work. A forwarding thread that shares our core gets its turn
        // after each piece, and not only when the kernel ends our time slice.
        std::thread::yield_now();
        Poll::Ready(lock(&self.0).next().map(|piece| Ok(Frame::data(piece?.into()))))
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
