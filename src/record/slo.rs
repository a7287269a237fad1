//! Latency limits, and whether a request met them.

use std::str::FromStr;
use std::time::Duration;

use strum::{IntoStaticStr, VariantArray};

use super::outcome::Outcome;
use super::schema::{Record, to_ms};
use super::workload::Workload;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slo {
    pub ttft: Option<Duration>,
    pub itl: Option<Duration>,
    pub e2el: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum SloResult {
    Good,
    Slow,
    Failed,
    /// It broke no limit that we can see, but lacks a figure that a limit needs.
    Unknown,
}

impl SloResult {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Slo {
    /// `None` for a request that says nothing about how callers are served: one that was the caller's own fault or only
    /// a router's prefill, or whose client left while it was still within every limit.
    pub fn judge(&self, record: &Record) -> Option<SloResult> {
        if record.prefill_only || record.is_callers_fault() {
            return None;
        }
        if record.is_failure() {
            return Some(SloResult::Failed);
        }
        match record.outcome {
            // Its times are those of a replay.
            _ if record.resumed => None,
            Outcome::Unmeasured => Some(SloResult::Unknown),
            _ if self.is_exceeded(record) => Some(SloResult::Slow),
            Outcome::Cancelled => None,
            _ if self.lacks_a_figure(record) => Some(SloResult::Unknown),
            _ => Some(SloResult::Good),
        }
    }

    /// The limits on TTFT and ITL are chosen for generated text, and say nothing of audio or embeddings.
    fn for_workload(&self, workload: Workload) -> Self {
        if workload == Workload::Generation { *self } else { Self { e2el: self.e2el, ..Self::default() } }
    }

    fn is_exceeded(&self, record: &Record) -> bool {
        let limits = self.for_workload(record.workload());
        // What had not happened by the end would have taken at least that long.
        let end_ms = record.completion_ms.unwrap_or(record.duration_ms);
        let ttft_ms = record.ttft_ms.or(record.stream.then_some(end_ms));
        // A client that reads slowly holds the reply up, and that time is not the server's.
        let e2el_ms = record.e2el_ms.unwrap_or(end_ms) - record.client_wait_ms;
        exceeds(ttft_ms, limits.ttft) || exceeds(record.itl_ms, limits.itl) || exceeds(Some(e2el_ms), limits.e2el)
    }

    fn lacks_a_figure(&self, record: &Record) -> bool {
        let limits = self.for_workload(record.workload());
        // A reply of one token has no gap that could be too long.
        let needs_itl = limits.itl.is_some() && record.output_tokens != Some(1);
        (limits.ttft.is_some() && record.ttft_ms.is_none())
            || (needs_itl && record.itl_ms.is_none())
            || (limits.e2el.is_some() && record.e2el_ms.is_none())
    }
}

fn exceeds(ms: Option<f64>, limit: Option<Duration>) -> bool {
    match (ms, limit) {
        (Some(ms), Some(limit)) => ms > to_ms(limit),
        _ => false,
    }
}

const EXAMPLE: &str = "write any of ttft=500ms,itl=50ms,e2el=30s";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SloError {
    #[error("{EXAMPLE}")]
    Syntax,
    #[error("{0:?} is not a limit; {EXAMPLE}")]
    UnknownLimit(String),
    #[error("{0:?} is not a duration above zero; {EXAMPLE}")]
    Duration(String),
    #[error("{0} is given twice; keep one")]
    Repeated(String),
}

impl FromStr for Slo {
    type Err = SloError;

    fn from_str(text: &str) -> Result<Self, SloError> {
        let mut slo = Self::default();
        for part in text.split(',') {
            let (name, value) = part.split_once('=').ok_or(SloError::Syntax)?;
            let limit = match name.trim() {
                "ttft" => &mut slo.ttft,
                "itl" => &mut slo.itl,
                "e2el" => &mut slo.e2el,
                other => return Err(SloError::UnknownLimit(other.into())),
            };
            let duration = match humantime::parse_duration(value.trim()) {
                Ok(duration) if !duration.is_zero() => duration,
                _ => return Err(SloError::Duration(value.into())),
            };
            if limit.replace(duration).is_some() {
                return Err(SloError::Repeated(name.into()));
            }
        }
        Ok(slo)
    }
}
