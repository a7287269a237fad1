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
}

impl SloResult {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Slo {
    /// `None` for a request that says nothing about how callers are served: one that could not be read, was the
    /// caller's own fault or only a router's prefill, or whose client left while it was still within every limit.
    pub fn judge(&self, record: &Record) -> Option<SloResult> {
        if record.prefill_only || record.is_callers_fault() {
            return None;
        }
        match record.outcome {
            Outcome::Completed | Outcome::Empty => {
                let is_slow = self.is_exceeded(record, record.ttft_ms, record.e2el_ms.or(record.completion_ms));
                Some(if is_slow { SloResult::Slow } else { SloResult::Good })
            }
            Outcome::Cancelled => {
                // What had not happened when the client left would have taken at least that long.
                let waited = Some(record.duration_ms);
                let ttft_ms = if record.stream { record.ttft_ms.or(waited) } else { None };
                self.is_exceeded(record, ttft_ms, waited).then_some(SloResult::Slow)
            }
            _ => record.is_failure().then_some(SloResult::Failed),
        }
    }

    fn is_exceeded(&self, record: &Record, ttft_ms: Option<f64>, e2el_ms: Option<f64>) -> bool {
        // A client that reads slowly holds the reply up, and that time is not the server's.
        let e2el_ms = e2el_ms.map(|ms| ms - record.client_wait_ms);
        // The limits on TTFT and ITL are chosen for generated text, and say nothing of audio.
        let is_generation = record.workload() == Workload::Generation;
        let is_slow_to_generate = exceeds(ttft_ms, self.ttft) || exceeds(record.itl_ms, self.itl);
        (is_generation && is_slow_to_generate) || exceeds(e2el_ms, self.e2el)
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
