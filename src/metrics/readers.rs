//! Who reads the metrics, and how far the slowest of them has got.

use std::time::{Duration, Instant};

/// Twice the time after which Prometheus takes a series for stale.
const SCRAPER_IS_GONE_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MetricsReader {
    Scraper,
    Exporter,
}

/// When each reader's last whole pass began.
#[derive(Debug, Default)]
pub(super) struct LastPasses {
    scrape: Option<Instant>,
    export: Option<Instant>,
}

impl LastPasses {
    /// Notes a whole pass. Returns the time up to which every reader has read, if each has read at all.
    pub fn note(&mut self, reader: MetricsReader, began: Instant, has_exporter: bool) -> Option<Instant> {
        match reader {
            MetricsReader::Scraper => {
                self.scrape = Some(began);
                if has_exporter { Some(self.export?.min(began)) } else { Some(began) }
            }
            MetricsReader::Exporter => {
                self.export = Some(began);
                let scrape = self.scrape.filter(|&at| began.saturating_duration_since(at) < SCRAPER_IS_GONE_AFTER);
                Some(scrape.unwrap_or(began).min(began))
            }
        }
    }
}
