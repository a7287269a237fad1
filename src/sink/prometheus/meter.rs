//! One request's handle on the metrics. It looks its series up once, so that an event takes no lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::catalog::{EndedRequest, LiveDuration, OUTPUT_TOKENS, histogram_fed_by};
use super::series::SeriesSet;
use super::store::MetricStore;
use crate::exchange::{OpenRequest, Update, Watcher};
use crate::record::{Record, to_ms};

const FIRST_OUTPUT: usize = histogram_fed_by(LiveDuration::FirstOutput);
const FIRST_ANSWER: usize = histogram_fed_by(LiveDuration::FirstAnswer);
const GAP: usize = histogram_fed_by(LiveDuration::Gap);
const ADDED_DELAY: usize = histogram_fed_by(LiveDuration::AddedDelay);

pub(super) struct RequestMeter {
    store: Arc<MetricStore>,
    request: Arc<OpenRequest>,
    set: Option<Arc<SeriesSet>>,
    /// The output tokens that have already been added to their total.
    credited_tokens: u64,
}

impl RequestMeter {
    pub fn new(store: Arc<MetricStore>, request: Arc<OpenRequest>) -> Self {
        Self { store, request, set: None, credited_tokens: 0 }
    }

    /// All of a request's samples must have the same labels, so the first call settles them.
    /// `reply_model` is used if the request named no model.
    fn set(&mut self, reply_model: Option<&str>) -> &SeriesSet {
        self.set.get_or_insert_with(|| {
            let request = self.request.description();
            self.store.set(self.store.key(request.model.as_deref().or(reply_model), request.api))
        })
    }

    /// For a duration that the record will have too. It is rounded as there, so that the two agree.
    fn observe_rounded(&mut self, histogram: usize, duration: Duration) {
        let request = self.request.clone();
        self.set(None).observe(histogram, true, to_ms(duration) / 1e3, request.trace_id.as_deref());
    }
}

impl Watcher for RequestMeter {
    fn update(&mut self, update: Update<'_>) {
        match update {
            Update::ModelAccepted(model) => {
                if self.set.is_none() {
                    self.store.admit(model);
                    self.set(Some(model));
                }
            }
            Update::FirstOutput(wait) => self.observe_rounded(FIRST_OUTPUT, wait),
            Update::FirstAnswer(wait) => self.observe_rounded(FIRST_ANSWER, wait),
            Update::Gap(gap) => self.set(None).observe(GAP, true, gap.as_secs_f64(), None),
            Update::AddedDelay(delay) => self.set(None).observe(ADDED_DELAY, true, delay.as_secs_f64(), None),
            Update::RunningTokens(tokens) => {
                if tokens > self.credited_tokens {
                    let new_tokens = tokens - self.credited_tokens;
                    self.set(None).totals[OUTPUT_TOKENS].fetch_add(new_tokens, Relaxed);
                    self.credited_tokens = tokens;
                }
            }
        }
    }

    fn finish(mut self: Box<Self>, record: &Record) {
        let slo_result = self.store.slo.and_then(|slo| slo.judge(record));
        let ended = EndedRequest { record, slo_result, credited_tokens: self.credited_tokens };
        self.set(record.model.as_deref()).add(&ended);
    }
}
