//! The requests that finished in one step of the window.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::distribution::Distribution;
use crate::record::{Outcome, Record};

#[derive(Clone, Default)]
pub(super) struct Slice {
    /// Steps since the epoch.
    pub step: u64,
    pub outcomes: BTreeMap<Outcome, u64>,
    pub ttft_ms: Distribution,
    pub itl_ms: Distribution,
    pub e2el_ms: Distribution,
    pub tokens_per_second: Distribution,
    /// `None` until a request has a known count.
    pub output_tokens: Option<u64>,
    /// Completed requests whose output tokens are unknown.
    pub uncounted: u64,
    /// The first request and the last response.
    pub span: Option<(SystemTime, SystemTime)>,
}

impl Slice {
    pub fn new(step: u64) -> Self {
        Self { step, ..Self::default() }
    }

    pub fn add(&mut self, record: &Record, finished: SystemTime) {
        *self.outcomes.entry(record.outcome).or_default() += 1;
        self.ttft_ms.add(record.ttft_ms);
        self.itl_ms.add(record.itl_ms);
        self.e2el_ms.add(record.e2el_ms);
        self.tokens_per_second.add(record.tokens_per_second);
        match record.output_tokens {
            Some(tokens) => self.output_tokens = Some(tokens.saturating_add(self.output_tokens.unwrap_or(0))),
            None => self.uncounted += u64::from(record.outcome == Outcome::Completed),
        }
        let (first, last) = self.span.unwrap_or((record.started_at, finished));
        self.span = Some((first.min(record.started_at), last.max(finished)));
    }
}
