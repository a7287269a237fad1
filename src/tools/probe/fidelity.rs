//! How far the load that an open loop applied was from the one that it planned.

use std::time::Duration;

use super::schedule::WantedTokens;
use crate::record::{Record, Workload};
use crate::support::text::{counted, latency, percent};

/// A timer on a busy machine can be this late without changing the load.
const LATE: Duration = Duration::from_millis(100);
/// The share by which lengths may be off before that is said.
const TOLERANCE: f64 = 0.1;

#[derive(Default)]
pub(super) struct Fidelity {
    sent: u64,
    late: u64,
    longest_delay: Duration,
    reached_max_open: bool,
    input: TokenDrift,
    output: TokenDrift,
    cached: TokenDrift,
    /// The input of the requests that `cached` covers.
    input_with_cached: f64,
    uncounted: u64,
}

/// Sums over the requests for which both counts are known.
#[derive(Default)]
struct TokenDrift {
    wanted: f64,
    got: f64,
    /// Of each request's difference, so that long ones can't make up for short ones.
    difference: f64,
}

impl TokenDrift {
    fn add(&mut self, wanted: Option<u32>, got: Option<u64>) {
        let (Some(wanted), Some(got)) = (wanted, got) else { return };
        self.wanted += f64::from(wanted);
        self.got += got as f64;
        self.difference += (got as f64 - f64::from(wanted)).abs();
    }

    fn warning(&self, what: &str, why: &str) -> Option<String> {
        let Self { wanted, got, difference } = self;
        (*difference > TOLERANCE * wanted).then(|| {
            let off = percent(difference / wanted);
            format!("the {what} were {off} off their lengths, with {got} tokens for {wanted} wanted; {why}")
        })
    }
}

impl Fidelity {
    pub fn note_sent(&mut self, delay: Duration) {
        self.sent += 1;
        self.late += u64::from(delay > LATE);
        self.longest_delay = self.longest_delay.max(delay);
    }

    pub fn note_max_open(&mut self) {
        self.reached_max_open = true;
    }

    pub fn note_ended(&mut self, wanted: WantedTokens, record: &Record) {
        if !record.outcome.is_success() || record.workload() != Workload::Generation {
            return;
        }
        self.uncounted += u64::from(record.output_tokens.is_none());
        self.input.add(wanted.input, record.input_tokens);
        self.output.add(Some(wanted.output), record.output_tokens);
        self.cached.add(wanted.cached, record.cached_tokens);
        if wanted.cached.is_some() && record.cached_tokens.is_some() {
            self.input_with_cached += record.input_tokens.unwrap_or(0) as f64;
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.late > 0 {
            let delay = latency(self.longest_delay.as_secs_f64() * 1e3);
            let why = if self.reached_max_open { "--max-open was reached" } else { "this machine was too busy" };
            warnings.push(format!(
                "the probe could not keep up, as {why}: it sent {} of {} late, by up to {delay}, and the latencies \
                 leave that wait out",
                self.late,
                counted(self.sent, "request"),
            ));
        }
        warnings.extend(self.input.warning("prompts", "the server may cut them, or have a longer chat template"));
        warnings.extend(self.output.warning("replies", "the server may not take ignore_eos"));
        if (self.cached.got - self.cached.wanted).abs() > TOLERANCE * self.input_with_cached {
            let [got, wanted] =
                [self.cached.got, self.cached.wanted].map(|tokens| percent(tokens / self.input_with_cached));
            warnings.push(format!("{got} of the input was cached, and {wanted} in the log"));
        }
        if self.uncounted > 0 {
            warnings.push(format!("{} had no usage, so lengths went unchecked", counted(self.uncounted, "request")));
        }
        warnings
    }
}
