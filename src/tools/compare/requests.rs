//! Compares each request with the timings that the server put in its reply.

use serde::Serialize;

use crate::tools::report::log::Input;
use crate::tools::report::{Distribution, Entry, Stats};

const LARGEST: usize = 5;

#[derive(Debug, Serialize)]
pub struct ByRequest {
    pub input: Input,
    pub requests: u64,
    pub with_server_timings: u64,
    /// The difference is the residual, which is never below zero.
    pub ttft_ms: Paired,
    /// How often the server claimed a longer TTFT than was observed.
    pub ttft_reported_longer: u64,
    pub itl_ms: Paired,
    pub e2el_ms: Paired,
    /// The tokenizer's count beside the server's usage.
    pub output_tokens: Paired,
    pub largest_ttft_residuals: Vec<Residual>,
}

/// All three are over the same requests: those that have both figures.
#[derive(Debug, Serialize)]
pub struct Paired {
    pub observed: Stats,
    pub reported: Stats,
    pub difference: Stats,
}

#[derive(Debug, Serialize)]
pub struct Residual {
    pub started_at: String,
    pub id: Option<String>,
    pub concurrency: u64,
    pub observed_ms: f64,
    pub reported_ms: f64,
    pub residual_ms: f64,
}

#[derive(Default)]
struct Pair([Distribution; 3]);

impl Pair {
    fn add(&mut self, observed: Option<f64>, reported: Option<f64>) {
        if let Some((observed, reported)) = observed.zip(reported) {
            self.add_all([observed, reported, observed - reported]);
        }
    }

    fn add_all(&mut self, values: [f64; 3]) {
        self.0.iter_mut().zip(values).for_each(|(distribution, value)| distribution.add(Some(value)));
    }

    fn stats(&self) -> Paired {
        let [observed, reported, difference] = self.0.each_ref().map(Distribution::stats);
        Paired { observed, reported, difference }
    }
}

#[derive(Default)]
pub struct Pairs {
    requests: u64,
    with_server_timings: u64,
    ttft: Pair,
    ttft_reported_longer: u64,
    itl: Pair,
    e2el: Pair,
    tokens: Pair,
    largest: Vec<Residual>,
}

impl Pairs {
    pub fn add(&mut self, entry: &Entry<'_>) {
        let record = &entry.record;
        self.requests += 1;
        // The usage of a request that broke off is only a running count.
        if record.outcome.is_success() {
            self.tokens.add(record.tokenizer_tokens.map(|n| n as f64), record.usage_tokens.map(|n| n as f64));
        }
        let Some(server) = record.server else { return };
        self.with_server_timings += 1;
        self.itl.add(record.itl_ms, server.itl_ms);
        self.e2el.add(record.e2el_ms, server.e2el_ms);

        let (Some(observed_ms), Some(reported_ms), Some(residual_ms)) =
            (record.ttft_ms, server.ttft_ms, record.ttft_residual_ms())
        else {
            return;
        };
        self.ttft.add_all([observed_ms, reported_ms, residual_ms]);
        self.ttft_reported_longer += u64::from(reported_ms > observed_ms);
        let rank = self.largest.partition_point(|larger| larger.residual_ms >= residual_ms);
        if rank < LARGEST {
            let started_at = humantime::format_rfc3339_micros(record.started_at).to_string();
            let (id, concurrency) = (entry.id.as_deref().map(Into::into), record.concurrency);
            self.largest.insert(rank, Residual { started_at, id, concurrency, observed_ms, reported_ms, residual_ms });
            self.largest.truncate(LARGEST);
        }
    }

    pub fn finish(self, input: Input) -> ByRequest {
        ByRequest {
            input,
            requests: self.requests,
            with_server_timings: self.with_server_timings,
            ttft_ms: self.ttft.stats(),
            ttft_reported_longer: self.ttft_reported_longer,
            itl_ms: self.itl.stats(),
            e2el_ms: self.e2el.stats(),
            output_tokens: self.tokens.stats(),
            largest_ttft_residuals: self.largest,
        }
    }
}
