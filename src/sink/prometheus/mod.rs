//! The Prometheus metrics: what is counted, under which labels, and how a scrape is written.

mod catalog;
mod format;
mod histogram;
mod labels;
mod meter;
mod process;
mod protobuf;
mod series;
mod settings;
mod snapshot;
mod text;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub use format::Format;
use labels::Labels;
use meter::Meter;
pub use settings::MetricsSettings;

use crate::exchange::{Ledger, OpenRequest, Passthrough, Sink, Watcher};
use crate::record::Slo;
use crate::support::sync::lock;

/// The body of a scrape, in pieces.
pub type Scrape = Box<dyn Iterator<Item = Result<Vec<u8>, std::fmt::Error>> + Send>;

#[derive(Debug)]
pub struct Metrics {
    slo: Option<Slo>,
    ledger: Arc<Ledger>,
    labels: Arc<Mutex<Labels>>,
    passthrough: Mutex<BTreeMap<Option<u16>, u64>>,
}

impl Sink for Metrics {
    fn watch(&self, request: &Arc<OpenRequest>) -> Option<Box<dyn Watcher>> {
        Some(Box::new(Meter {
            labels: self.labels.clone(),
            slo: self.slo,
            request: request.clone(),
            series: None,
            credited: 0,
        }))
    }

    fn passthrough(&self, passthrough: &Passthrough<'_>) {
        *lock(&self.passthrough).entry(passthrough.status).or_default() += 1;
    }
}

impl Metrics {
    /// Fails if `settings.buckets` names no histogram.
    pub fn new(settings: &MetricsSettings, ledger: Arc<Ledger>) -> Result<Self, String> {
        let labels = Labels::new(settings.max_models, catalog::layouts(&settings.buckets)?);
        Ok(Self { slo: settings.slo, ledger, labels: Arc::new(Mutex::new(labels)), passthrough: Mutex::default() })
    }

    pub fn scrape(&self, format: Format, now: Instant) -> Scrape {
        let families = snapshot::take(self, now);
        match format {
            Format::Protobuf => Box::new(families.into_iter().map(protobuf::encode)),
            _ => Box::new(text::encode(families, format == Format::OpenMetrics).map(|piece| Ok(piece.into_bytes()))),
        }
    }
}
