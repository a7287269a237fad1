//! One request's handle on the metrics. Its labels are looked up once, not for each event.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::catalog::Quantity;
use super::labels::Labels;
use super::series::Series;
use crate::exchange::{OpenRequest, Update, Watcher};
use crate::record::{Record, Slo, to_ms};
use crate::support::sync::lock;

pub(super) struct Meter {
    pub labels: Arc<Mutex<Labels>>,
    pub slo: Option<Slo>,
    pub request: Arc<OpenRequest>,
    pub series: Option<Arc<Series>>,
    /// Output tokens already added to the counter.
    pub credited: u64,
}

impl Watcher for Meter {
    fn update(&mut self, update: Update<'_>) {
        match update {
            Update::ModelAccepted(model) if self.series.is_none() => {
                lock(&self.labels).admit(model);
                self.bind(Some(model));
            }
            Update::ModelAccepted(_) => {}
            Update::FirstOutput(ttft) => {
                let trace_id = self.request.trace_id.clone();
                self.bind(None).observe(Quantity::Ttft, true, to_ms(ttft) / 1e3, trace_id.as_deref());
            }
            Update::FirstAnswer(wait) => self.bind(None).observe(Quantity::FirstAnswer, true, to_ms(wait) / 1e3, None),
            Update::Gap(gap) => self.bind(None).observe(Quantity::EventGap, true, gap.as_secs_f64(), None),
            Update::RunningTokens(tokens) => {
                if let Some(more @ 1..) = tokens.checked_sub(self.credited) {
                    self.bind(None).output_tokens.fetch_add(more, Relaxed);
                    self.credited = tokens;
                }
            }
        }
    }

    fn finish(mut self: Box<Self>, record: &Record) {
        let (credited, slo) = (self.credited, self.slo.and_then(|slo| slo.judge(record)));
        self.bind(record.model.as_deref()).add(record, credited, slo);
    }
}

impl Meter {
    /// The first call settles the labels, so that all of a request's samples share them.
    fn bind(&mut self, model: Option<&str>) -> &Series {
        self.series.get_or_insert_with(|| {
            let request = self.request.description();
            let mut labels = lock(&self.labels);
            let key = labels.key(request.model.as_deref().or(model), request.api);
            labels.series(key)
        })
    }
}
