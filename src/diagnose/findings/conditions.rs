//! The figures of one stretch of a model's streams, by which it is compared with another.

use serde::Serialize;

use super::sample::StreamSample;
use super::statistics::mean;
use crate::record::{percentile, round_ms, share};

/// All but the percentiles are means. Each is unknown unless most of the streams have it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Conditions {
    pub samples: usize,
    pub ttft_p50_ms: Option<f64>,
    pub ttft_p95_ms: Option<f64>,
    pub ttft_mean_ms: Option<f64>,
    pub input_tokens: Option<f64>,
    pub cached_tokens: Option<f64>,
    pub cached_share: Option<f64>,
    pub request_bytes: Option<f64>,
    pub concurrency: Option<f64>,
    pub queue_ms: Option<f64>,
    pub residual_ms: Option<f64>,
}

impl Conditions {
    pub fn of(samples: &[StreamSample]) -> Self {
        let ttfts = || samples.iter().map(|sample| sample.ttft_ms);
        let mean_of = |value: fn(&StreamSample) -> Option<f64>| {
            let known: Vec<f64> = samples.iter().filter_map(value).collect();
            if known.len() * 2 > samples.len() { mean(known).map(round_ms) } else { None }
        };
        let cached_tokens = mean_of(|sample| sample.prompt.cached);
        let uncached_tokens = mean_of(|sample| sample.prompt.uncached());
        Self {
            samples: samples.len(),
            ttft_p50_ms: percentile(ttfts(), 50),
            ttft_p95_ms: percentile(ttfts(), 95),
            ttft_mean_ms: mean_of(|sample| Some(sample.ttft_ms)),
            input_tokens: mean_of(|sample| sample.prompt.tokens),
            cached_tokens,
            cached_share: cached_tokens.zip(uncached_tokens).and_then(|(hit, missed)| share(hit, hit + missed)),
            request_bytes: mean_of(|sample| sample.prompt.bytes),
            concurrency: mean_of(|sample| (sample.concurrency > 0.0).then_some(sample.concurrency)),
            queue_ms: mean_of(|sample| sample.queue_ms),
            residual_ms: mean_of(|sample| sample.residual_ms),
        }
    }
}
