//! An even sample of one model's streams, which is the same in whatever order they come.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::prefill::BYTES_PER_TOKEN;
use crate::record::{Period, Record};

const MAX_SAMPLES: usize = 8192;

/// What the findings need of a stream that had output.
#[derive(Clone, Copy, Debug)]
pub struct StreamSample {
    /// From its arrival to its first output.
    pub wait: Period,
    pub ttft_ms: f64,
    pub itl_ms: Option<f64>,
    pub prompt: PromptLength,
    pub concurrency: f64,
    /// The time in the queue, where the server reports it.
    pub queue_ms: Option<f64>,
    /// The part of TTFT that the server's clock leaves out. llama.cpp's and Ollama's leave out the queue.
    pub residual_ms: Option<f64>,
    pub load_ms: Option<f64>,
    pub streaming_ms: f64,
    pub interrupted_ms: f64,
    pub freeze_ms: f64,
}

impl StreamSample {
    fn of(record: &Record) -> Option<Self> {
        let ttft_ms = record.ttft_ms?;
        // Hidden reasoning comes before the first output, and its length says nothing of the server.
        if record.hidden_tokens > Some(0) {
            return None;
        }
        Some(Self {
            wait: Period::between(record, 0.0, ttft_ms),
            ttft_ms,
            itl_ms: record.itl_ms,
            prompt: PromptLength::of(record),
            concurrency: record.concurrency as f64,
            queue_ms: record.server.and_then(|server| server.queue_ms),
            residual_ms: record.ttft_residual_ms(),
            load_ms: record.server.and_then(|server| server.load_ms),
            streaming_ms: record.last_output_ms.unwrap_or(record.duration_ms) - ttft_ms,
            interrupted_ms: record.interrupted_ms.unwrap_or(0.0),
            freeze_ms: freeze_ms(record),
        })
    }

    /// A queue says nothing of how fast prompts are read. It is left out as far as the server's timings show it.
    pub fn unqueued_ttft_ms(&self) -> f64 {
        (self.ttft_ms - self.queue_ms.unwrap_or(0.0) - self.residual_ms.unwrap_or(0.0)).max(0.0)
    }
}

/// What this request's prefill cost each of the other requests that were open.
pub fn freeze_ms(record: &Record) -> f64 {
    record.interrupted_others_ms.unwrap_or(0.0) / record.concurrency.saturating_sub(1).max(1) as f64
}

#[derive(Clone, Copy, Debug)]
pub struct PromptLength {
    pub tokens: Option<f64>,
    pub cached: Option<f64>,
    pub bytes: Option<f64>,
}

impl PromptLength {
    pub fn of(record: &Record) -> Self {
        Self {
            tokens: record.input_tokens.map(|tokens| tokens as f64),
            cached: record.cached_tokens.zip(record.input_tokens).map(|(cached, all)| cached.min(all) as f64),
            bytes: record.request_bytes.map(|bytes| bytes as f64),
        }
    }

    pub fn uncached(self) -> Option<f64> {
        Some(self.tokens? - self.cached?)
    }

    /// The best guess at how many tokens the server had to compute.
    pub fn to_prefill(self) -> Option<f64> {
        let tokens = self.uncached().or(self.tokens).or(self.bytes.map(|bytes| bytes / BYTES_PER_TOKEN))?;
        Some(tokens.max(1.0))
    }
}

/// Keeps the streams with the lowest hashes.
#[derive(Debug, Default)]
pub struct Sampler {
    by_hash: BTreeMap<u64, StreamSample>,
    streams: u64,
}

impl Sampler {
    pub fn add(&mut self, record: &Record) {
        let Some(sample) = StreamSample::of(record) else { return };
        self.streams += 1;
        let mut hasher = DefaultHasher::new();
        (sample.wait.start, sample.wait.end, record.duration_ms.to_bits(), &record.id).hash(&mut hasher);
        let hash = hasher.finish();
        if self.by_hash.len() < MAX_SAMPLES || self.by_hash.last_key_value().is_some_and(|(&last, _)| hash < last) {
            self.by_hash.insert(hash, sample);
        }
        if self.by_hash.len() > MAX_SAMPLES {
            self.by_hash.pop_last();
        }
    }

    /// How many streams each sample stands for.
    pub fn weight(&self) -> f64 {
        self.streams as f64 / self.by_hash.len().max(1) as f64
    }

    pub fn samples(&self) -> impl Iterator<Item = &StreamSample> {
        self.by_hash.values()
    }
}
