//! Compares each request with the timings that the server put in its reply.
//!
//! A difference is observed minus reported, and is taken for each request before any percentile.

use serde::Serialize;

use crate::record::{Distribution, Record, Stats, rfc3339};
use crate::tools::input::InputStats;

const LARGEST: usize = 5;

#[derive(Debug, Serialize)]
pub struct ByRequest {
    pub input: InputStats,
    pub requests: u64,
    pub with_server_timings: u64,
    /// The difference is the residual, which is never below zero.
    pub ttft_ms: PairedStats,
    /// How often the server claimed a longer TTFT than was observed.
    pub ttft_reported_longer: u64,
    /// Streams with both TTFTs and no residual, because the server decoded for a while before it sent any output.
    pub ttft_held_back: u64,
    pub itl_ms: PairedStats,
    pub e2el_ms: PairedStats,
    /// The tokenizer's count beside the server's usage.
    pub output_tokens: PairedStats,
    pub largest_ttft_residuals: Vec<Residual>,
}

/// All three are over the same requests: those that have both figures.
#[derive(Debug, Serialize)]
pub struct PairedStats {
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
struct PairedSamples {
    observed: Distribution,
    reported: Distribution,
    difference: Distribution,
}

impl PairedSamples {
    fn add(&mut self, observed: Option<f64>, reported: Option<f64>) {
        if let (Some(observed), Some(reported)) = (observed, reported) {
            self.add_with_difference(observed, reported, observed - reported);
        }
    }

    fn add_with_difference(&mut self, observed: f64, reported: f64, difference: f64) {
        self.observed.add(Some(observed));
        self.reported.add(Some(reported));
        self.difference.add(Some(difference));
    }

    fn stats(&self) -> PairedStats {
        PairedStats {
            observed: self.observed.stats(),
            reported: self.reported.stats(),
            difference: self.difference.stats(),
        }
    }
}

#[derive(Default)]
pub struct ByRequestBuilder {
    requests: u64,
    with_server_timings: u64,
    ttft: PairedSamples,
    ttft_reported_longer: u64,
    ttft_held_back: u64,
    itl: PairedSamples,
    e2el: PairedSamples,
    tokens: PairedSamples,
    largest: Vec<Residual>,
}

impl ByRequestBuilder {
    pub fn add(&mut self, record: &Record) {
        self.requests += 1;
        // The usage of a request that broke off is only a running count, so it would not match the whole text.
        if record.outcome.is_success() {
            self.tokens.add(record.tokenizer_tokens.map(|n| n as f64), record.usage_tokens.map(|n| n as f64));
        }
        let Some(server) = record.server else { return };
        self.with_server_timings += 1;
        self.itl.add(record.itl_ms, server.itl_ms);
        self.e2el.add(record.e2el_ms, server.e2el_ms);

        let Some((observed_ms, reported_ms)) = record.ttft_ms.zip(server.ttft_ms) else { return };
        let Some(residual_ms) = record.ttft_residual_ms() else {
            self.ttft_held_back += 1;
            return;
        };
        self.ttft.add_with_difference(observed_ms, reported_ms, residual_ms);
        self.ttft_reported_longer += u64::from(reported_ms > observed_ms);
        let rank = self.largest.partition_point(|larger| larger.residual_ms >= residual_ms);
        if rank < LARGEST {
            let started_at = rfc3339::format(record.started_at);
            let id = record.trace_id.as_ref().or(record.response_id.as_ref()).cloned();
            let concurrency = record.concurrency;
            self.largest.insert(rank, Residual { started_at, id, concurrency, observed_ms, reported_ms, residual_ms });
            self.largest.truncate(LARGEST);
        }
    }

    pub fn finish(self, input: InputStats) -> ByRequest {
        ByRequest {
            input,
            requests: self.requests,
            with_server_timings: self.with_server_timings,
            ttft_ms: self.ttft.stats(),
            ttft_reported_longer: self.ttft_reported_longer,
            ttft_held_back: self.ttft_held_back,
            itl_ms: self.itl.stats(),
            e2el_ms: self.e2el.stats(),
            output_tokens: self.tokens.stats(),
            largest_ttft_residuals: self.largest,
        }
    }
}
