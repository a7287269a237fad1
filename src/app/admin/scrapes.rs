//! Scrapes on their way out: paced, and compressed for a client that asks.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::HeaderMap;
use hyper::body::{Body, Frame};
use hyper::header::ACCEPT_ENCODING;
use tokio::task::yield_now;

use crate::support::threads::lock;

/// One more breaks the oldest off.
const MAX_OPEN: usize = 8;
/// On a core that is always busy, giving way costs a time slice for each piece. A scrape must still end in time.
const GIVES_WAY_FOR: Duration = Duration::from_millis(250);

type ScrapePieces = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>;

/// Each scrape holds a snapshot, so those that nobody reads must not pile up.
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
        // after each piece, and not only when the kernel ends our time slice. That cut an event's p99 delay to a fifth.
        if self.began.elapsed() < GIVES_WAY_FOR {
            std::thread::yield_now();
        }
        Poll::Ready(lock(&self.pieces).next().map(|piece| Ok(Frame::data(piece?.into()))))
    }
}

/// Whether `Accept-Encoding` allows gzip, and does not prefer plain bytes.
pub(super) fn wants_gzip(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(ACCEPT_ENCODING).iter().filter_map(|line| line.to_str().ok());
    let offers = lines.collect::<Vec<_>>().join(",").to_ascii_lowercase();
    let quality = |coding| offers.split(',').find_map(|offer| quality_of(offer, coding));
    let gzip = quality("gzip").or(quality("x-gzip")).or(quality("*")).unwrap_or(0.0);
    gzip > 0.0 && gzip >= quality("identity").or(quality("*")).unwrap_or(0.0)
}

/// `None` if the offer is of another coding.
fn quality_of(offer: &str, coding: &str) -> Option<f32> {
    let mut parts = offer.split(';').map(str::trim);
    if parts.next()? != coding {
        return None;
    }
    Some(parts.find_map(|part| part.strip_prefix("q=")).unwrap_or("1").parse().unwrap_or(0.0))
}

/// Compresses a scrape. It gives one piece for each that it takes, so that the pacing holds. Most are empty.
pub(super) struct Gzipped<I> {
    pieces: I,
    /// `None` after the last piece.
    encoder: Option<GzEncoder<Vec<u8>>>,
}

impl<I> Gzipped<I> {
    pub fn new(pieces: I) -> Self {
        Self { pieces, encoder: Some(GzEncoder::new(Vec::new(), Compression::new(2))) }
    }
}

impl<I: Iterator<Item = Vec<u8>>> Iterator for Gzipped<I> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let encoder = self.encoder.as_mut()?;
        match self.pieces.next() {
            Some(piece) => Some(encoder.write_all(&piece).map(|()| std::mem::take(encoder.get_mut()))),
            None => self.encoder.take().map(GzEncoder::finish),
        }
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

    #[test]
    fn quality_values_decide() {
        let wants =
            |lines: &[&str]| wants_gzip(&lines.iter().map(|line| (ACCEPT_ENCODING, line.parse().unwrap())).collect());
        for offer in ["gzip", "br, GZIP ; Q=0.1", "x-gzip", "*", "identity;q=0.5,gzip;q=0.5", "*;q=0, gzip"] {
            assert!(wants(&[offer]), "{offer}");
        }
        for offer in ["", "br", "gzip;q=0", "gzip;q=0.000, *", "gzip;q=0.5, identity", "gzip;q=x", "gzipped"] {
            assert!(!wants(&[offer]), "{offer}");
        }
        assert!(wants(&["br", "gzip"]) && !wants(&[]));
    }
}
