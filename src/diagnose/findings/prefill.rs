//! How fast an engine reads prompts, and so what a cache miss cost in time.

use std::collections::BTreeMap;

use crate::record::{Record, RequestClass, weighted_percentile};

/// Roughly, for English. A size that comes from it serves to compare requests, and is never shown as a count.
pub const BYTES_PER_TOKEN: f64 = 4.0;
const MIN_REQUESTS: u64 = 3;
/// Times are kept in steps of 2%.
const STEPS_PER_E: f64 = 50.0;

/// Of one group of requests, which should share a model. They may come in any order.
#[derive(Clone, Debug, Default)]
pub struct PrefillSpeed {
    by_tokens: TimesBySize,
    /// For replies that lack the server's counts, as vLLM's streams do by default.
    by_bytes: TimesBySize,
}

impl PrefillSpeed {
    pub fn add(&mut self, record: &Record) {
        if let Some(reading) = Reading::of(record) {
            self.add_reading(reading, 1);
        }
    }

    pub(super) fn add_reading(&mut self, reading: Reading, times: u64) {
        if let Some(tokens) = reading.tokens {
            self.by_tokens.add(tokens, reading.ms, times);
        }
        if let Some(bytes) = reading.bytes {
            self.by_bytes.add(bytes, reading.ms, times);
        }
    }

    /// What one more token to read adds. Unknown unless the server counts its input.
    fn ms_per_token(&self) -> Option<f64> {
        self.by_tokens.slope()
    }

    /// What one more byte of `prompt_bytes` to read adds.
    fn ms_per_byte(&self) -> Option<f64> {
        self.by_bytes.slope()
    }

    /// About how long it took to read these again.
    pub fn seconds_for(&self, reread: Reread) -> Option<f64> {
        let by_tokens = || Some(reread.tokens()? as f64 * self.ms_per_token()?);
        Some(by_tokens().or_else(|| Some(reread.bytes as f64 * self.ms_per_byte()?))? / 1e3)
    }
}

/// How much of one prompt the engine had to read, and how long that took.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    ms: f64,
    tokens: Option<f64>,
    bytes: Option<f64>,
}

impl Reading {
    pub fn of(record: &Record) -> Option<Self> {
        let share = read_share(record)?;
        let part = |size: Option<u64>| size.map(|size| share * size as f64);
        Some(Self { ms: prefill_ms(record)?, tokens: part(record.input_tokens), bytes: part(record.prompt_bytes) })
    }
}

/// What some cache misses had the server read again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reread {
    pub misses: u64,
    pub bytes: u64,
    counted_misses: u64,
    counted_tokens: u64,
}

impl Reread {
    pub fn add(&mut self, record: &Record) {
        let Some(share) = record.cache_miss.and(record.reread_share) else { return };
        self.misses += 1;
        self.bytes = self.bytes.saturating_add((share * record.prompt_bytes.unwrap_or(0) as f64).round() as u64);
        if let Some(tokens) = record.reread_tokens() {
            self.counted_misses += 1;
            self.counted_tokens = self.counted_tokens.saturating_add(tokens);
        }
    }

    pub(super) fn add_times(&mut self, other: Self, times: f64) {
        let add = |sum: &mut u64, part: u64| *sum = sum.saturating_add((part as f64 * times).round() as u64);
        add(&mut self.misses, other.misses);
        add(&mut self.bytes, other.bytes);
        add(&mut self.counted_misses, other.counted_misses);
        add(&mut self.counted_tokens, other.counted_tokens);
    }

    /// Unknown unless the server counted the input of nine misses in ten. A request that fails has no count.
    pub fn tokens(self) -> Option<u64> {
        (self.counted_misses * 10 >= self.misses * 9).then_some(self.counted_tokens)
    }
}

/// The share of the prompt that the engine had to read. Where it does not say, its cache is taken to have given all it could.
pub fn read_share(record: &Record) -> Option<f64> {
    let cached = record.cached_tokens.zip(record.input_tokens).filter(|&(_, all)| all > 0);
    let cached_share = cached.map(|(cached, all)| cached.min(all) as f64 / all as f64);
    Some(1.0 - cached_share.or(record.reusable_share)?)
}

/// The server's own figure where there is one. Else it is TTFT, which holds any queue too.
fn prefill_ms(record: &Record) -> Option<f64> {
    if RequestClass::of(record) != RequestClass::Generation {
        return None;
    }
    let reported = record.server.and_then(|server| Some(server.ttft_ms? - server.queue_ms.unwrap_or(0.0)));
    let came_at_once = record.last_output_ms == record.ttft_ms && record.output_tokens.is_none_or(|tokens| tokens > 2);
    let came_after_decoding = record.hidden_tokens > Some(0) || came_at_once;
    reported.or(record.ttft_ms.filter(|_| !came_after_decoding))
}

/// By the power of two of the size.
#[derive(Clone, Debug, Default)]
struct TimesBySize(BTreeMap<u32, SizeClass>);

#[derive(Clone, Debug, Default)]
struct SizeClass {
    requests: u64,
    total_size: u128,
    /// How many requests took each step of time for one unit of size.
    paces: BTreeMap<i32, u64>,
}

impl TimesBySize {
    fn add(&mut self, size: f64, ms: f64, times: u64) {
        let size = (size.round() as u64).max(1);
        let class = self.0.entry(size.ilog2()).or_default();
        class.requests += times;
        class.total_size += u128::from(size) * u128::from(times);
        let pace = ms.clamp(1e-3, 1e8) / size as f64;
        *class.paces.entry((pace.ln() * STEPS_PER_E).round() as i32).or_default() += times;
    }

    /// The slope of a line through each class's median, which a passing queue does not move.
    fn slope(&self) -> Option<f64> {
        let points: Vec<(f64, f64, f64)> = self.0.values().filter_map(SizeClass::weight_size_and_ms).collect();
        let sum = |term: &dyn Fn(f64, f64) -> f64| points.iter().map(|&(n, size, ms)| n * term(size, ms)).sum::<f64>();
        let requests = sum(&|_, _| 1.0);
        if requests < MIN_REQUESTS as f64 {
            return None;
        }
        let (mean_size, mean_ms) = (sum(&|size, _| size) / requests, sum(&|_, ms| ms) / requests);
        let variance = sum(&|size, _| (size - mean_size).powi(2)) / requests;
        // Only sizes that differ can tell the time that every request takes from the time for its size.
        if variance.sqrt() < mean_size / 8.0 {
            return Some(mean_ms / mean_size);
        }
        let slope = sum(&|size, ms| (size - mean_size) * (ms - mean_ms)) / requests / variance;
        (slope > 0.0).then(|| slope.min(sum(&|size, ms| size * ms) / sum(&|size, _| size * size)))
    }
}

impl SizeClass {
    fn weight_size_and_ms(&self) -> Option<(f64, f64, f64)> {
        let size = self.total_size as f64 / self.requests as f64;
        let paces = self.paces.iter().map(|(&step, &count)| ((f64::from(step) / STEPS_PER_E).exp(), count));
        Some((self.requests as f64, size, size * weighted_percentile(&mut Vec::from_iter(paces), 50)?))
    }
}
