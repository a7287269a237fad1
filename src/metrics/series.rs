//! The values of the catalog's metrics for one `SeriesKey`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::catalog::{
    COUNTERS, CounterSpec, EndedRequest, HISTOGRAMS, HistogramFeed, OUTPUT_TOKENS, REQUESTS, Split, TOTALS,
};
use super::counter::{AtomicCounter, LabelledCounter};
use super::gen_ai::GenAiHistograms;
use super::histogram::AtomicHistogram;
use super::settings::{BucketLayouts, MetricsDetail};
use crate::record::{Outcome, RequestClass};

/// Each array has one element for each entry of the catalog's table of that name. A set takes only the
/// entries whose `is_labelled` is the same as its own, and the others stay empty.
#[derive(Debug)]
pub(super) struct SeriesSet {
    is_labelled: bool,
    layouts: Arc<BucketLayouts>,
    /// The inner index is the `Split`'s part. Each is made with its first sample, or is `None` if left out.
    histograms: [[OnceLock<Option<Box<AtomicHistogram>>>; Split::MAX_PARTS]; HISTOGRAMS.len()],
    totals: [OnceLock<AtomicCounter>; TOTALS.len()],
    /// Output tokens that were added while a request was open, and that its final count did not bear out. A counter
    /// can't fall, so they are taken off the next ones.
    excess_output: AtomicU64,
    has_output_count: AtomicBool,
    /// Words were added to the output tokens, and then a whole reply had no count.
    has_missed_output_count: AtomicBool,
    pub counters: [LabelledCounter; COUNTERS.len()],
    pub requests: LabelledCounter,
    pub gen_ai: GenAiHistograms,
}

impl SeriesSet {
    pub fn new(layouts: Arc<BucketLayouts>, detail: MetricsDetail, is_labelled: bool) -> Self {
        let counter = |spec: &CounterSpec| {
            LabelledCounter::new(if spec.is_labelled == is_labelled {
                (spec.initial_values)(detail)
            } else {
                Vec::new()
            })
        };
        Self {
            is_labelled,
            layouts,
            histograms: std::array::from_fn(|_| Default::default()),
            totals: std::array::from_fn(|_| OnceLock::new()),
            excess_output: AtomicU64::new(0),
            has_output_count: false.into(),
            has_missed_output_count: false.into(),
            counters: std::array::from_fn(|index| counter(&COUNTERS[index])),
            requests: counter(&REQUESTS),
            gen_ai: GenAiHistograms::default(),
        }
    }

    pub fn histogram(&self, index: usize, part: usize) -> Option<&AtomicHistogram> {
        self.histograms[index][part].get()?.as_deref()
    }

    /// Words stand in for a count that is expected. If none ever came, a total of them would read as a throughput of 0.
    pub fn total(&self, index: usize) -> Option<&AtomicCounter> {
        let is_unfounded = self.has_missed_output_count.load(Relaxed) && !self.has_output_count.load(Relaxed);
        self.totals[index].get().filter(|_| index != OUTPUT_TOKENS || !is_unfounded)
    }

    /// Adds a sample to the histogram at `index` in `HISTOGRAMS`, if that is kept here and is about this class.
    #[inline]
    pub fn observe(&self, index: usize, class: RequestClass, part: usize, value: f64, trace_id: Option<&str>) {
        let spec = &HISTOGRAMS[index];
        if spec.is_labelled != self.is_labelled || !spec.scope.has(class) {
            return;
        }
        let make = || Some(Box::new(AtomicHistogram::new(self.layouts[index].clone()?)));
        if let Some(histogram) = self.histograms[index][part].get_or_init(make) {
            histogram.observe(value, if spec.has_exemplars { trace_id } else { None });
        }
    }

    /// Likewise for the total at `index` in `TOTALS`.
    pub fn add_to_total(&self, index: usize, class: RequestClass, amount: u64) {
        let spec = &TOTALS[index];
        if spec.is_labelled == self.is_labelled && spec.scope.has(class) {
            let amount = if index == OUTPUT_TOKENS { self.less_excess(amount) } else { amount };
            self.totals[index].get_or_init(AtomicCounter::new).add(amount);
        }
    }

    pub fn take_back_output(&self, tokens: u64) {
        self.excess_output.fetch_add(tokens, Relaxed);
    }

    fn less_excess(&self, tokens: u64) -> u64 {
        let settle = |excess: u64| (excess > 0).then(|| excess.saturating_sub(tokens));
        tokens.saturating_sub(self.excess_output.fetch_update(Relaxed, Relaxed, settle).unwrap_or(0))
    }

    /// Adds everything that was not added while the request was open.
    pub fn add(&self, ended: &EndedRequest<'_>) {
        let record = ended.record;
        let class = RequestClass::of(record);
        for (index, spec) in HISTOGRAMS.iter().enumerate() {
            if let HistogramFeed::Record(value_of) = spec.feed
                && let Some(value) = value_of(record)
                && let Some(part) = spec.split.part(record)
            {
                self.observe(index, class, part, value, record.trace_id.as_deref());
            }
        }
        if record.output_tokens.is_some() {
            self.has_output_count.store(true, Relaxed);
        } else if record.outcome == Outcome::Completed && self.totals[OUTPUT_TOKENS].get().is_some() {
            self.has_missed_output_count.store(true, Relaxed);
        }
        for (index, spec) in TOTALS.iter().enumerate() {
            if let Some(amount) = (spec.amount)(ended) {
                self.add_to_total(index, class, amount);
            }
        }
        for (spec, counter) in COUNTERS.iter().zip(&self.counters) {
            self.count(spec, counter, class, ended);
        }
        // This must come last; `REQUESTS` says why.
        self.count(&REQUESTS, &self.requests, class, ended);
    }

    fn count(&self, spec: &CounterSpec, counter: &LabelledCounter, class: RequestClass, ended: &EndedRequest<'_>) {
        let amount = (spec.amount)(ended.record).unwrap_or(0);
        if amount == 0 || spec.is_labelled != self.is_labelled || !spec.scope.has(class) {
            return;
        }
        if let Some(values) = (spec.values)(ended) {
            counter.add(&values, amount);
        }
    }
}
