//! One request's handle on the metrics. It looks its series up once, so that an event takes no lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::catalog::{EndedRequest, HISTOGRAMS, LiveDuration, OUTPUT_TOKENS, histogram_fed_by};
use super::key::RequestValues;
use super::registry::SetLease;
use super::store::MetricStore;
use crate::exchange::{OpenRequest, Update, Watcher};
use crate::record::names::was_accepted;
use crate::record::{Record, RequestClass, to_ms};
use crate::support::threads::lock;

const FIRST_OUTPUT: usize = histogram_fed_by(LiveDuration::FirstOutput);
const FIRST_ANSWER: usize = histogram_fed_by(LiveDuration::FirstAnswer);
const GAP: usize = histogram_fed_by(LiveDuration::Gap);
const ADDED_DELAY: usize = histogram_fed_by(LiveDuration::AddedDelay);

pub(super) struct RequestMeter {
    store: Arc<MetricStore>,
    request: Arc<OpenRequest>,
    series: Option<RequestSeries>,
    /// The output tokens that have already been added to their total.
    credited_tokens: u64,
}

/// Where a request's samples go.
struct RequestSeries {
    unlabelled: SetLease,
    labelled: SetLease,
    class: RequestClass,
}

impl RequestSeries {
    fn observe(&self, histogram: usize, seconds: f64, trace_id: Option<&str>) {
        let lease = if HISTOGRAMS[histogram].is_labelled { &self.labelled } else { &self.unlabelled };
        lease.set.observe(histogram, self.class, 0, seconds, trace_id);
    }
}

impl RequestMeter {
    pub fn new(store: Arc<MetricStore>, request: Arc<OpenRequest>) -> Self {
        Self { store, request, series: None, credited_tokens: 0 }
    }

    /// The first call settles the labels. `model` is the name to use, if that is known better than the request has it.
    fn series(&mut self, model: Option<&str>, is_accepted: bool) -> &RequestSeries {
        self.series.get_or_insert_with(|| {
            let request = self.request.description();
            let model = model.or(request.model.as_deref());
            let values = RequestValues { model, api: request.api, labels: &request.labels };
            let [unlabelled, labelled] = lock(&self.store.registry).lease(values, is_accepted);
            RequestSeries {
                unlabelled,
                labelled,
                class: RequestClass::new(request.api.workload(), request.prefill_only),
            }
        })
    }

    /// Only a request that was accepted has output.
    fn series_for_output(&mut self) -> &RequestSeries {
        self.series(None, true)
    }

    fn credit_tokens(&mut self, tokens: u64) {
        let new_tokens = tokens.saturating_sub(self.credited_tokens);
        if new_tokens == 0 {
            return;
        }
        self.credited_tokens = tokens;
        let series = self.series_for_output();
        series.labelled.set.add_to_total(OUTPUT_TOKENS, series.class, new_tokens);
    }

    /// For a duration that the record will have too. It is rounded as there, so that the two agree.
    fn observe_rounded(&mut self, histogram: usize, duration: Duration) {
        let request = self.request.clone();
        self.series_for_output().observe(histogram, to_ms(duration) / 1e3, request.trace_id());
    }
}

impl Watcher for RequestMeter {
    fn update(&mut self, update: Update<'_>, _: Instant) {
        match update {
            Update::ModelAccepted(model) => {
                self.series(Some(model), true);
            }
            Update::FirstOutput(wait) => self.observe_rounded(FIRST_OUTPUT, wait),
            Update::FirstAnswer(wait) => self.observe_rounded(FIRST_ANSWER, wait),
            Update::Gap(gap) => self.series_for_output().observe(GAP, gap.as_secs_f64(), None),
            Update::AddedDelay(delay) => {
                // The request's own pieces wait too, as do those of a refusal.
                let is_accepted = false;
                self.series(None, is_accepted).observe(ADDED_DELAY, delay.as_secs_f64(), None);
            }
            Update::RunningTokens(tokens) => self.credit_tokens(tokens),
            _ => {}
        }
    }

    fn finish(mut self: Box<Self>, record: &Record) {
        let slo_result = self.store.slo.and_then(|slo| slo.judge(record));
        let ended = EndedRequest { record, slo_result, credited_tokens: self.credited_tokens };
        let keeps_gen_ai = self.store.keeps_gen_ai.load(Relaxed);
        if let (Some(series), Some(tokens)) = (&self.series, record.output_tokens) {
            series.labelled.set.take_back_output(self.credited_tokens.saturating_sub(tokens));
        }
        // The reply may have named its model after the labels were settled.
        if record.model.is_some() && record.model != self.request.description().model {
            self.series = None;
        }
        let series = self.series(record.model.as_deref(), was_accepted(record));
        series.unlabelled.set.add(&ended);
        if keeps_gen_ai {
            series.labelled.set.gen_ai.add(record);
        }
        // This has `REQUESTS`, which must come last.
        series.labelled.set.add(&ended);
    }
}
