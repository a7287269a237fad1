//! The figures of one class of request other than generation. They have no pace, and so no capacity.

use serde::Serialize;

use super::goodput::Goodput;
use super::levels::{Level, Levels};
use super::options::Analysis;
use super::outcomes::OutcomeCounts;
use crate::record::{SloResult, Stats, Summary, round_ms, share};
use crate::tools::input::LogEntry;

#[derive(Clone, Debug, Serialize)]
pub struct WorkloadReport {
    pub requests: u64,
    pub outcomes: OutcomeCounts,
    pub ttft_ms: Stats,
    pub e2el_ms: Stats,
    pub requests_per_second: Option<f64>,
    pub input_tokens: Option<u64>,
    pub input_tokens_per_second: Option<f64>,
    /// `None` if no request was judged, as no prefill leg is.
    pub slo: Option<Goodput>,
    pub by_concurrency: Vec<Level>,
    /// From the start of the first of these requests to the end of the last. The rates are over this time.
    pub seconds: f64,
    /// Whether the SLO has no limit that applies, so that no request can be slow.
    #[serde(skip)]
    pub only_failures_count: bool,
}

#[derive(Debug, Default)]
pub struct WorkloadSums {
    summary: Summary,
    outcomes: OutcomeCounts,
    goodput: Goodput,
    levels: Levels,
}

impl WorkloadSums {
    pub fn add(&mut self, entry: &LogEntry, slo_result: Option<SloResult>) {
        self.summary.add(&entry.record);
        self.outcomes.add(entry);
        self.goodput.add(slo_result);
        self.levels.add(&entry.record, slo_result);
    }

    pub fn report(&self, analysis: &Analysis) -> WorkloadReport {
        let summary = &self.summary;
        let (_, by_concurrency) = self.levels.report(analysis);
        let seconds = summary.period.length().as_secs_f64();
        WorkloadReport {
            requests: summary.requests(),
            outcomes: self.outcomes.clone(),
            ttft_ms: summary.ttft_ms.stats(),
            e2el_ms: summary.e2el_ms.stats(),
            requests_per_second: share(summary.requests() as f64, seconds),
            input_tokens: summary.input_tokens,
            input_tokens_per_second: summary.input_tokens_per_second().map(round_ms),
            slo: (self.goodput.judged() > 0).then_some(self.goodput),
            by_concurrency,
            seconds,
            only_failures_count: analysis.slo.is_some_and(|slo| slo.e2el.is_none()),
        }
    }
}
