//! Compresses a scrape a piece at a time, for a client that asks.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::HeaderMap;
use hyper::header::ACCEPT_ENCODING;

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

/// Gives one piece for each that it takes, so that the caller's pacing holds. Most of them are empty.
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
    use super::*;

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
