//! Everything that is added up for one model, or for all of them.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;

use super::capacity::Capacity;
use super::goodput::Goodput;
use super::levels::{Basis, Level, Levels};
use super::options::Analysis;
use super::throughput::Throughput;
use super::token_curve::TokenCurve;
use crate::record::{SloResult, Stats, Summary, rfc3339};
use crate::tools::input::LogEntry;

/// Later releases may add outcomes, but a damaged log could hold endless names. Further ones count as `unmeasured`.
const MAX_OUTCOMES: usize = 32;

#[derive(Clone, Debug, Serialize)]
pub struct GroupReport {
    pub requests: u64,
    pub outcomes: BTreeMap<String, u64>,
    pub first_request: Option<String>,
    pub last_response: Option<String>,
    pub ttft_ms: Stats,
    pub itl_ms: Stats,
    pub e2el_ms: Stats,
    pub user_tokens_per_second: Stats,
    pub system: Throughput,
    pub slo: Option<Goodput>,
    pub by_concurrency_basis: Basis,
    pub by_concurrency: Vec<Level>,
    pub capacity: Capacity,
}

#[derive(Debug, Default)]
pub struct Group {
    summary: Summary,
    /// Unlike the summary's, these keep the outcomes of later releases apart.
    outcomes_by_name: BTreeMap<String, u64>,
    tokens: TokenCurve,
    goodput: Goodput,
    levels: Levels,
}

impl Group {
    pub fn add(&mut self, entry: &LogEntry, slo_result: Option<SloResult>) {
        let record = &entry.record;
        self.summary.add(record);
        self.tokens.add(record);
        self.goodput.add(slo_result);
        self.levels.add(record, slo_result);

        let outcomes = &mut self.outcomes_by_name;
        let keeps_name = outcomes.len() < MAX_OUTCOMES || outcomes.contains_key(&*entry.outcome_name);
        let name = if keeps_name { &entry.outcome_name } else { record.outcome.name() };
        *outcomes.entry(name.into()).or_default() += 1;
    }

    pub fn report(&self, analysis: &Analysis) -> GroupReport {
        let summary = &self.summary;
        let (by_concurrency_basis, by_concurrency) = self.levels.report(analysis);
        let has_requests = summary.requests() > 0;
        let time = |micros| has_requests.then(|| rfc3339::format(UNIX_EPOCH + Duration::from_micros(micros)));
        GroupReport {
            requests: summary.requests(),
            outcomes: self.outcomes_by_name.clone(),
            first_request: time(summary.period.start),
            last_response: time(summary.period.end),
            ttft_ms: summary.ttft_ms.stats(),
            itl_ms: summary.itl_ms.stats(),
            e2el_ms: summary.e2el_ms.stats(),
            user_tokens_per_second: summary.tokens_per_second.stats(),
            system: Throughput::new(summary, &self.tokens, analysis),
            slo: analysis.slo.map(|_| self.goodput),
            capacity: Capacity::judge(&by_concurrency, analysis),
            by_concurrency_basis,
            by_concurrency,
        }
    }
}
