//! All the metrics of one model on one API, and which of them a record adds to.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::catalog::Quantity;
use super::histogram::{Histogram, Layout};
use crate::record::{Outcome, Record, SloResult, TokenSource};
use crate::support::sync::lock;

pub(super) type Layouts = [Arc<Layout>; Quantity::ALL.len()];
/// `stream`, `outcome` and `code`.
type RequestLabels = (bool, Outcome, Option<u16>);
pub(super) const TOKEN_SOURCES: [(Option<TokenSource>, &str); 3] =
    [(Some(TokenSource::Usage), "usage"), (Some(TokenSource::Tokenizer), "tokenizer"), (None, "none")];

/// These start at 0, because `rate` can't see what a series is born with, such as a crash's failures.
const EXPECTED: [(Outcome, u16); 10] = [
    (Outcome::Completed, 200),
    (Outcome::Incomplete, 200),
    (Outcome::StreamError, 200),
    (Outcome::HttpError, 429),
    (Outcome::HttpError, 500),
    (Outcome::HttpError, 503),
    (Outcome::UpstreamError, 200),
    (Outcome::UpstreamError, 502),
    (Outcome::Timeout, 200),
    (Outcome::Timeout, 504),
];

#[derive(Debug)]
pub(super) struct Series {
    layouts: Layouts,
    /// By quantity, then by `stream`. Each appears with its first sample.
    histograms: [[OnceLock<Histogram>; 2]; Quantity::ALL.len()],
    pub requests: Mutex<BTreeMap<RequestLabels, u64>>,
    pub output_tokens: AtomicU64,
    pub input_tokens: AtomicU64,
    pub token_counts: [AtomicU64; TOKEN_SOURCES.len()],
    pub slo: [AtomicU64; SloResult::ALL.len()],
}

impl Series {
    pub fn new(layouts: Layouts) -> Self {
        Self {
            layouts,
            histograms: Default::default(),
            requests: Mutex::new(
                EXPECTED
                    .iter()
                    .flat_map(|&(outcome, code)| [false, true].map(|stream| ((stream, outcome, Some(code)), 0)))
                    .collect(),
            ),
            output_tokens: AtomicU64::new(0),
            input_tokens: AtomicU64::new(0),
            token_counts: Default::default(),
            slo: Default::default(),
        }
    }

    pub fn histogram(&self, quantity: Quantity, stream: bool) -> Option<&Histogram> {
        self.histograms[quantity as usize][usize::from(stream)].get()
    }

    pub fn observe(&self, quantity: Quantity, stream: bool, value: f64, trace_id: Option<&str>) {
        let slot = &self.histograms[quantity as usize][usize::from(stream && quantity.has_stream_label())];
        slot.get_or_init(|| Histogram::new(self.layouts[quantity as usize].clone())).observe(value, trace_id);
    }

    /// Adds what was not added while the request ran, of which `credited` output tokens were.
    pub fn add(&self, record: &Record, credited: u64, slo: Option<SloResult>) {
        let seconds = |ms: Option<f64>| ms.map(|ms| ms / 1e3);
        let trace_id = record.trace_id.as_deref();
        let server = record.server.unwrap_or_default();
        for (quantity, value, trace_id) in [
            (Quantity::Itl, seconds(record.itl_ms), trace_id),
            (Quantity::E2el, seconds(record.e2el_ms), trace_id),
            (Quantity::TokensPerSecond, record.tokens_per_second, trace_id),
            (Quantity::Completion, seconds(record.completion_ms), None),
            (Quantity::Headers, seconds(record.headers_ms), None),
            (Quantity::OutputTokens, record.output_tokens.map(|tokens| tokens as f64), None),
            (Quantity::ServerTtft, seconds(server.ttft_ms), None),
            (Quantity::ServerItl, seconds(server.itl_ms), None),
            (Quantity::TtftResidual, seconds(record.ttft_residual_ms()), None),
        ] {
            if let Some(value) = value {
                self.observe(quantity, record.stream, value, trace_id);
            }
        }
        self.output_tokens.fetch_add(record.output_tokens.unwrap_or(0).saturating_sub(credited), Relaxed);
        self.input_tokens.fetch_add(record.input_tokens.unwrap_or(0), Relaxed);
        for (counter, (source, _)) in self.token_counts.iter().zip(TOKEN_SOURCES) {
            counter.fetch_add(u64::from(source == record.token_source), Relaxed);
        }
        if let Some(result) = slo {
            self.slo[result as usize].fetch_add(1, Relaxed);
        }
        // Last, so that a scrape which counts the request also has all its samples.
        *lock(&self.requests).entry((record.stream, record.outcome, record.status)).or_default() += 1;
    }
}
