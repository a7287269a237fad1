//! Exact counts of one run's requests.

use crate::record::{Outcome, Record, Slo, SloResult, share};
use crate::tools::report::goodput::Goodput;

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Succeeded,
    /// Unlike the SLO, this counts every 4xx, since a new version may refuse what the old one took.
    Failed,
    Cancelled,
}

impl Fate {
    pub fn of(record: &Record) -> Option<Self> {
        match record.outcome {
            Outcome::Unmeasured => None,
            Outcome::Cancelled => Some(Self::Cancelled),
            outcome if outcome.is_success() => Some(Self::Succeeded),
            _ => Some(Self::Failed),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RunTally {
    pub requests: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub goodput: Goodput,
}

impl RunTally {
    /// A prefill leg is left out, since its caller is counted where the reply is decoded.
    pub fn add(&mut self, record: &Record, slo: Option<Slo>) {
        if record.prefill_only {
            return;
        }
        self.requests += 1;
        match Fate::of(record) {
            Some(Fate::Succeeded) => self.succeeded += 1,
            Some(Fate::Failed) => self.failed += 1,
            Some(Fate::Cancelled) => self.cancelled += 1,
            None => {}
        }
        self.goodput.add(slo_result(record, slo));
    }

    pub fn measured(&self) -> u64 {
        self.succeeded + self.failed + self.cancelled
    }

    pub fn share_of(&self, requests: u64) -> Option<f64> {
        share(requests as f64, self.measured() as f64)
    }
}

pub fn slo_result(record: &Record, slo: Option<Slo>) -> Option<SloResult> {
    slo?.judge(record)
}
