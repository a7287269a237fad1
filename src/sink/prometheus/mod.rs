//! The Prometheus metrics: what is counted, under which labels, and how a scrape is written.

mod catalog;
mod format;
mod histogram;
mod labels;
mod meter;
mod open;
mod process;
mod protobuf;
mod series;
mod snapshot;
mod text;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use format::Format;
use labels::Labels;
pub use meter::Meter;
pub use open::{OpenRequest, OpenSample, Phase};

use crate::app::config::MetricsConfig;
use crate::observe::{Asked, Loss};
use crate::record::Slo;
use crate::support::sync::lock;

/// The body of a scrape, in pieces.
pub type Scrape = Box<dyn Iterator<Item = Result<Vec<u8>, std::fmt::Error>> + Send>;

#[derive(Debug)]
pub struct Metrics {
    slo: Option<Slo>,
    stall_after: Duration,
    labels: Mutex<Labels>,
    open: Mutex<HashMap<u64, Arc<OpenRequest>>>,
    next_id: AtomicU64,
    passthrough: Mutex<BTreeMap<Option<u16>, u64>>,
    dropped: [AtomicU64; Loss::ALL.len()],
}

impl Metrics {
    /// Fails if `config.buckets` names no histogram.
    pub fn new(config: &MetricsConfig) -> Result<Self, String> {
        Ok(Self {
            slo: config.slo,
            stall_after: config.stall_after,
            labels: Mutex::new(Labels::new(config.max_models, catalog::layouts(&config.buckets)?)),
            open: Mutex::default(),
            next_id: AtomicU64::new(0),
            passthrough: Mutex::default(),
            dropped: Default::default(),
        })
    }

    /// An inference request arrived. Also returns how many are now open.
    pub fn begin(self: &Arc<Self>, asked: Asked, arrived: Instant, trace_id: Option<String>) -> (Meter, u64) {
        let id = self.next_id.fetch_add(1, Relaxed);
        let request = Arc::new(OpenRequest::new(asked, arrived));
        let mut open = lock(&self.open);
        open.insert(id, request.clone());
        (Meter { metrics: self.clone(), id, open: request, trace_id, series: None, credited: 0 }, open.len() as u64)
    }

    /// A request that is not inference got this status, or `None` if its client left first.
    pub fn passthrough(&self, status: Option<u16>) {
        *lock(&self.passthrough).entry(status).or_default() += 1;
    }

    pub fn lost(&self, loss: Loss) {
        self.dropped[loss as usize].fetch_add(1, Relaxed);
    }

    pub fn open_requests(&self, now: Instant) -> Vec<OpenSample> {
        let requests: Vec<_> = lock(&self.open).values().cloned().collect();
        let sample = |request: &Arc<OpenRequest>| {
            let key = request.key.get().cloned().unwrap_or_else(|| {
                let asked = request.asked();
                lock(&self.labels).key(asked.model.as_deref(), asked.api)
            });
            request.sample(key, now, self.stall_after)
        };
        requests.iter().map(sample).collect()
    }

    pub fn scrape(&self, format: Format, now: Instant) -> Scrape {
        let families = snapshot::take(self, now);
        match format {
            Format::Protobuf => Box::new(families.into_iter().map(protobuf::encode)),
            _ => Box::new(text::encode(families, format == Format::OpenMetrics).map(|piece| Ok(piece.into_bytes()))),
        }
    }
}
