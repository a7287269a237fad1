//! One request's handle on the metrics. Its labels are looked up once, not for each event.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::catalog::Quantity;
use super::series::Series;
use super::{Metrics, OpenRequest};
use crate::record::{Record, to_ms};
use crate::support::sync::lock;

pub struct Meter {
    pub(super) metrics: Arc<Metrics>,
    pub(super) id: u64,
    pub(super) open: Arc<OpenRequest>,
    pub(super) trace_id: Option<String>,
    pub(super) series: Option<Arc<Series>>,
    /// Output tokens already added to the counter.
    pub(super) credited: u64,
}

impl Meter {
    pub fn request(&self) -> &Arc<OpenRequest> {
        &self.open
    }

    /// The upstream answered 2xx for this model, which so earns a label.
    pub fn answered(&mut self, model: &str) {
        if self.series.is_none() {
            lock(&self.metrics.labels).admit(model);
            self.bind(Some(model));
        }
    }

    pub fn first_output(&mut self, ttft: Duration) {
        self.open.start_generating();
        let trace_id = self.trace_id.take();
        self.bind(None).observe(Quantity::Ttft, true, to_ms(ttft) / 1e3, trace_id.as_deref());
    }

    pub fn first_answer(&mut self, wait: Duration) {
        self.bind(None).observe(Quantity::FirstAnswer, true, to_ms(wait) / 1e3, None);
    }

    pub fn gap(&mut self, gap: Duration) {
        self.bind(None).observe(Quantity::EventGap, true, gap.as_secs_f64(), None);
    }

    /// The record will have at least this many output tokens.
    pub fn credit(&mut self, tokens: u64) {
        if let Some(more @ 1..) = tokens.checked_sub(self.credited) {
            self.bind(None).output_tokens.fetch_add(more, Relaxed);
            self.credited = tokens;
        }
    }

    /// The request is no longer in flight, though its record may still wait for a token count.
    pub fn close(&self) {
        lock(&self.metrics.open).remove(&self.id);
    }

    pub fn record(mut self, record: &Record) {
        let (credited, slo) = (self.credited, self.metrics.slo.and_then(|slo| slo.judge(record)));
        self.bind(record.model.as_deref()).add(record, credited, slo);
    }

    /// The first call settles the labels, so that all of a request's samples share them.
    fn bind(&mut self, model: Option<&str>) -> &Series {
        self.series.get_or_insert_with(|| {
            let asked = self.open.asked();
            let mut labels = lock(&self.metrics.labels);
            let key = labels.key(asked.model.as_deref().or(model), asked.api);
            labels.series(self.open.key.get_or_init(|| key).clone())
        })
    }
}
