//! Latency limits, and whether a request met them.

use std::str::FromStr;
use std::time::Duration;

use strum::{IntoStaticStr, VariantArray};

use super::outcome::Outcome;
use super::schema::{Record, to_ms};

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
    /// `None` for a request that says nothing about the server: one that could not be read, or
    /// whose client left while it was still within every limit.
    pub fn judge(&self, record: &Record) -> Option<SloResult> {
        let over =
            |limit: Option<Duration>, ms: Option<f64>| limit.zip(ms).is_some_and(|(limit, ms)| ms > to_ms(limit));
        let slow = |ttft, e2el: Option<f64>| {
            // The time that a slow reader cost is not the server's.
            let e2el = e2el.map(|ms| ms - record.client_wait_ms);
            over(self.ttft, ttft) || over(self.itl, record.itl_ms) || over(self.e2el, e2el)
        };
        match record.outcome {
            Outcome::Completed | Outcome::Empty if slow(record.ttft_ms, record.e2el_ms.or(record.completion_ms)) => {
                Some(SloResult::Slow)
            }
            Outcome::Completed | Outcome::Empty => Some(SloResult::Good),
            Outcome::Cancelled => {
                // What had not happened when the client left would have taken at least that long.
                let waited = Some(record.duration_ms);
                slow(record.ttft_ms.or(waited).filter(|_| record.stream), waited).then_some(SloResult::Slow)
            }
            Outcome::Unmeasured => None,
            _ => Some(SloResult::Failed),
        }
    }
}

impl FromStr for Slo {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXAMPLE: &str = "write any of ttft=500ms,itl=50ms,e2el=30s";
        let mut slo = Self::default();
        for part in text.split(',') {
            let (name, value) = part.split_once('=').ok_or(EXAMPLE)?;
            let limit = match name.trim() {
                "ttft" => &mut slo.ttft,
                "itl" => &mut slo.itl,
                "e2el" => &mut slo.e2el,
                other => return Err(format!("{other:?} is not a limit; {EXAMPLE}")),
            };
            let duration = humantime::parse_duration(value.trim()).ok().filter(|duration| !duration.is_zero());
            let duration = duration.ok_or_else(|| format!("{value:?} is not a duration above zero; {EXAMPLE}"))?;
            if limit.replace(duration).is_some() {
                return Err(format!("{name} is given twice; keep one"));
            }
        }
        Ok(slo)
    }
}
