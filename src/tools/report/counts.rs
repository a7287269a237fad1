//! Plain sums over requests: how they ended, how many met the SLO, and what prefill saved and cost.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::record::{Record, SloResult, share};
use crate::tools::input::LogEntry;

/// Later releases may add outcomes, but a damaged log could hold endless names. Further ones count as `unmeasured`.
const MAX_OUTCOMES: usize = 32;

/// By name, so that an outcome from a later release is listed too.
#[derive(Clone, Debug, Default, Serialize)]
pub struct OutcomeCounts(pub BTreeMap<String, u64>);

impl OutcomeCounts {
    pub fn add(&mut self, entry: &LogEntry) {
        if let Some(count) = self.0.get_mut(&*entry.outcome_name) {
            *count += 1;
            return;
        }
        let name = if self.0.len() < MAX_OUTCOMES { &entry.outcome_name } else { entry.record.outcome.name() };
        *self.0.entry(name.into()).or_default() += 1;
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Goodput {
    pub good: u64,
    pub slow: u64,
    pub failed: u64,
    pub unknown: u64,
    /// An unknown request is not good. If all are unknown, so is this.
    pub good_share: Option<f64>,
}

impl Goodput {
    pub fn add(&mut self, result: Option<SloResult>) {
        match result {
            Some(SloResult::Good) => self.good += 1,
            Some(SloResult::Slow) => self.slow += 1,
            Some(SloResult::Failed) => self.failed += 1,
            Some(SloResult::Unknown) => self.unknown += 1,
            None => return,
        }
        self.good_share = share(self.good as f64, self.judged() as f64).filter(|_| self.unknown < self.judged());
    }

    /// The share that would be good if every unknown request were.
    pub fn best_possible_share(&self) -> f64 {
        share((self.good + self.unknown) as f64, self.judged() as f64).unwrap_or(1.0)
    }

    pub fn judged(&self) -> u64 {
        self.good + self.slow + self.failed + self.unknown
    }
}

/// Over the requests whose replies say what was cached. One that does not say is not a miss.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct CacheUse {
    pub requests: u64,
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cached_share: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Interruptions {
    pub interrupted_requests: u64,
    /// What these streams lost to other requests' prefill.
    pub interrupted_ms: Option<f64>,
    /// What these requests' prefill cost other streams.
    pub interrupted_others_ms: Option<f64>,
}

/// Times are whole microseconds, so that the order of the records can't change a sum.
#[derive(Debug, Default)]
pub struct PrefillSums {
    cache: CacheUse,
    interrupted_requests: u64,
    suffered: Option<u128>,
    caused: Option<u128>,
}

impl PrefillSums {
    pub fn add(&mut self, record: &Record) {
        if let Some((input, cached)) = record.input_tokens.zip(record.cached_tokens) {
            self.cache.requests += 1;
            self.cache.input_tokens = self.cache.input_tokens.saturating_add(input);
            self.cache.cached_tokens = self.cache.cached_tokens.saturating_add(cached.min(input));
        }
        self.interrupted_requests += u64::from(record.interrupted_ms > Some(0.0));
        add_ms(&mut self.suffered, record.interrupted_ms);
        add_ms(&mut self.caused, record.interrupted_others_ms);
    }

    pub fn cache(&self) -> Option<CacheUse> {
        let cached_share = share(self.cache.cached_tokens as f64, self.cache.input_tokens as f64);
        (self.cache.requests > 0).then_some(CacheUse { cached_share, ..self.cache })
    }

    pub fn interruptions(&self) -> Option<Interruptions> {
        let to_ms = |micros: u128| micros as f64 / 1e3;
        (self.suffered.is_some() || self.caused.is_some()).then(|| Interruptions {
            interrupted_requests: self.interrupted_requests,
            interrupted_ms: self.suffered.map(to_ms),
            interrupted_others_ms: self.caused.map(to_ms),
        })
    }
}

fn add_ms(micros: &mut Option<u128>, ms: Option<f64>) {
    if let Some(ms) = ms {
        *micros.get_or_insert(0) += (ms * 1e3).round() as u128;
    }
}
