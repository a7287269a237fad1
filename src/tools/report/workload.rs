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
        WorkloadReport {
            requests: summary.requests(),
            outcomes: self.outcomes.clone(),
            ttft_ms: summary.ttft_ms.stats(),
            e2el_ms: summary.e2el_ms.stats(),
            requests_per_second: share(summary.requests() as f64, summary.period.length().as_secs_f64()),
            input_tokens: summary.input_tokens,
            input_tokens_per_second: summary.input_tokens_per_second().map(round_ms),
            slo: (self.goodput.judged() > 0).then_some(self.goodput),
            by_concurrency,
        }
    }
}
