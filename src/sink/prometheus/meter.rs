//! One request's handle on the metrics. It looks its series up once, so that an event takes no lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::catalog::{EndedRequest, LiveDuration, OUTPUT_TOKENS, TOTALS, histogram_fed_by};
use super::series::SeriesSet;
use super::store::MetricStore;
use crate::exchange::{OpenRequest, Update, Watcher};
use crate::record::{Record, RequestClass, to_ms};

const FIRST_OUTPUT: usize = histogram_fed_by(LiveDuration::FirstOutput);
const FIRST_ANSWER: usize = histogram_fed_by(LiveDuration::FirstAnswer);
const GAP: usize = histogram_fed_by(LiveDuration::Gap);
const ADDED_DELAY: usize = histogram_fed_by(LiveDuration::AddedDelay);

pub(super) struct RequestMeter {
    store: Arc<MetricStore>,
    request: Arc<OpenRequest>,
    filing: Option<Filing>,
    /// The output tokens that have already been added to their total.
    credited_tokens: u64,
}

/// Where a request's samples go.
struct Filing {
    set: Arc<SeriesSet>,
    class: RequestClass,
}

impl RequestMeter {
    pub fn new(store: Arc<MetricStore>, request: Arc<OpenRequest>) -> Self {
        Self { store, request, filing: None, credited_tokens: 0 }
    }

    /// All of a request's samples must have the same labels, so the first call settles them.
    /// `reply_model` is used if the request named no model.
    fn filing(&mut self, reply_model: Option<&str>) -> &Filing {
        self.filing.get_or_insert_with(|| {
            let request = self.request.description();
            Filing {
                set: self.store.set(self.store.key(request.model.as_deref().or(reply_model), request.api)),
                class: RequestClass::new(request.api.workload(), request.prefill_only),
            }
        })
    }

    fn observe(&mut self, histogram: usize, seconds: f64, trace_id: Option<&str>) {
        let Filing { set, class } = self.filing(None);
        set.observe(histogram, *class, 0, seconds, trace_id);
    }

    fn credit_tokens(&mut self, tokens: u64) {
        let new_tokens = tokens.saturating_sub(self.credited_tokens);
        if new_tokens == 0 {
            return;
        }
        self.credited_tokens = tokens;
        let Filing { set, class } = self.filing(None);
        if TOTALS[OUTPUT_TOKENS].scope.has(*class) {
            set.totals[OUTPUT_TOKENS].get_or_init(Default::default).fetch_add(new_tokens, Relaxed);
        }
    }

    /// For a duration that the record will have too. It is rounded as there, so that the two agree.
    fn observe_rounded(&mut self, histogram: usize, duration: Duration) {
        let request = self.request.clone();
        self.observe(histogram, to_ms(duration) / 1e3, request.trace_id.as_deref());
    }
}

impl Watcher for RequestMeter {
    fn update(&mut self, update: Update<'_>) {
        match update {
            Update::ModelAccepted(model) => {
                if self.filing.is_none() {
                    self.store.admit(model);
                    self.filing(Some(model));
                }
            }
            Update::FirstOutput(wait) => self.observe_rounded(FIRST_OUTPUT, wait),
            Update::FirstAnswer(wait) => self.observe_rounded(FIRST_ANSWER, wait),
            Update::Gap(gap) => self.observe(GAP, gap.as_secs_f64(), None),
            Update::AddedDelay(delay) => self.observe(ADDED_DELAY, delay.as_secs_f64(), None),
            Update::RunningTokens(tokens) => self.credit_tokens(tokens),
        }
    }

    fn finish(mut self: Box<Self>, record: &Record) {
        let slo_result = self.store.slo.and_then(|slo| slo.judge(record));
        let ended = EndedRequest { record, slo_result, credited_tokens: self.credited_tokens };
        self.filing(record.model.as_deref()).set.add(&ended);
    }
}
