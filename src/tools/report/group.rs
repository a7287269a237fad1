//! Everything that is added up for one model, or for all of them.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;

use super::capacity::Capacity;
use super::entry::LAST_MOMENT;
use super::levels::{Basis, Level, Levels};
use super::throughput::{System, Throughput};
use super::{Distribution, Entry, Options, Stats, share};
use crate::record::SloResult;

/// Leaves room for the outcomes of later releases, but not for endless junk.
const MAX_OUTCOMES: usize = 32;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub requests: u64,
    pub outcomes: BTreeMap<String, u64>,
    pub first_request: Option<String>,
    pub last_response: Option<String>,
    pub ttft_ms: Stats,
    pub itl_ms: Stats,
    pub e2el_ms: Stats,
    pub user_tokens_per_second: Stats,
    pub system: System,
    pub slo: Option<Goodput>,
    pub by_concurrency_basis: Basis,
    pub by_concurrency: Vec<Level>,
    pub capacity: Capacity,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Goodput {
    pub good: u64,
    pub slow: u64,
    pub failed: u64,
    pub good_share: Option<f64>,
}

impl Goodput {
    pub fn judged(&self) -> u64 {
        self.good + self.slow + self.failed
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SloCounts {
    good: u64,
    slow: u64,
    failed: u64,
}

impl SloCounts {
    pub fn add(&mut self, verdict: Option<SloResult>) {
        match verdict {
            Some(SloResult::Good) => self.good += 1,
            Some(SloResult::Slow) => self.slow += 1,
            Some(SloResult::Failed) => self.failed += 1,
            None => {}
        }
    }

    pub fn goodput(self) -> Goodput {
        let Self { good, slow, failed } = self;
        Goodput { good, slow, failed, good_share: share(good as f64, (good + slow + failed) as f64) }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Group {
    requests: u64,
    outcomes: BTreeMap<String, u64>,
    ttft: Distribution,
    itl: Distribution,
    e2el: Distribution,
    user_rate: Distribution,
    throughput: Throughput,
    slo: SloCounts,
    levels: Levels,
}

impl Group {
    pub fn add(&mut self, entry: &Entry<'_>, verdict: Option<SloResult>) {
        let record = &entry.record;
        self.requests += 1;
        if let Some(count) = self.outcomes.get_mut(&*entry.outcome) {
            *count += 1;
        } else {
            let name = if self.outcomes.len() < MAX_OUTCOMES { &entry.outcome } else { record.outcome.name() };
            *self.outcomes.entry(name.into()).or_default() += 1;
        }
        self.ttft.add(record.ttft_ms);
        self.itl.add(record.itl_ms);
        self.e2el.add(record.e2el_ms);
        self.user_rate.add(record.tokens_per_second);
        self.throughput.add(entry);
        self.slo.add(verdict);
        self.levels.add(entry, verdict);
    }

    pub fn summary(&self, options: &Options) -> Summary {
        let (by_concurrency_basis, by_concurrency) = self.levels.summary(options);
        let time = |moment: u64| {
            let time = UNIX_EPOCH + Duration::from_micros(moment.min(LAST_MOMENT));
            (self.requests > 0).then(|| humantime::format_rfc3339_micros(time).to_string())
        };
        Summary {
            requests: self.requests,
            outcomes: self.outcomes.clone(),
            first_request: time(self.throughput.period.start),
            last_response: time(self.throughput.period.end),
            ttft_ms: self.ttft.stats(),
            itl_ms: self.itl.stats(),
            e2el_ms: self.e2el.stats(),
            user_tokens_per_second: self.user_rate.stats(),
            system: self.throughput.summary(self.requests, options),
            slo: options.slo.map(|_| self.slo.goodput()),
            capacity: Capacity::judge(&by_concurrency, options),
            by_concurrency_basis,
            by_concurrency,
        }
    }
}
