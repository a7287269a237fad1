//! Times when one replica had streams open and gave no output, for longer than its work explains.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::sample::PromptLength;
use crate::record::names::shortened;
use crate::record::{Coverage, Outcome, Period, Record};

const SECOND: u64 = 1_000_000;
const MIN_STALL: u64 = 5 * SECOND;
/// A replica that was idle this long may take as long again to wake, as when it loads a model and does not say so.
const WAKING: u64 = 60 * SECOND;
const MAX_PERIODS: u64 = 1 << 15;
const MAX_LONG_WAITS: usize = 1024;
/// How many times its usual time a request's work may take.
const ALLOWANCE: f64 = 5.0;
/// Without cached tokens the usual pace may be the cache's, so a prompt is allowed a slow CPU's.
const SLOWEST_PREFILL_MS: f64 = 50.0;

/// The longest stall of one replica.
#[derive(Clone, Debug, Serialize)]
pub struct ReplicaStall {
    pub instance: Option<String>,
    #[serde(flatten)]
    pub period: Period,
    pub seconds: f64,
    /// Whether the log shows output after it.
    pub recovered: bool,
    /// How many stalls the replica had in all.
    pub stalls: usize,
}

/// A model's usual milliseconds for each token.
#[derive(Clone, Copy, Debug, Default)]
pub struct UsualPace {
    pub prefill_ms: Option<f64>,
    pub decode_ms: Option<f64>,
    /// Whether its replies report cached tokens, so that `prefill_ms` is of tokens that were computed.
    pub knows_cache: bool,
}

impl UsualPace {
    fn slowest_prefill_ms(self) -> Option<f64> {
        let token_ms = ALLOWANCE * self.prefill_ms?;
        Some(if self.knows_cache { token_ms } else { token_ms.max(SLOWEST_PREFILL_MS) })
    }
}

/// A stream that was cut off before any output. The engine may have been reading its prompt.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct AbandonedPrompt {
    /// First, so that they sort by it.
    tokens: u64,
    start: u64,
    end: u64,
    model: String,
}

impl AbandonedPrompt {
    /// It must explain the silence alone. Retries would else add up to any length, and hide a hang.
    fn explains(&self, silence: Period, paces: &BTreeMap<String, UsualPace>) -> bool {
        let token_ms = paces.get(&self.model).and_then(|pace| pace.slowest_prefill_ms()).unwrap_or(SLOWEST_PREFILL_MS);
        let was_open_as_it_began = self.start <= silence.start + SECOND && silence.start < self.end;
        was_open_as_it_began && silence.micros() as f64 / 1e3 <= token_ms * self.tokens as f64
    }
}

/// A long wait that ended in output. How much of it was work is known only once the model's pace is.
#[derive(Debug)]
struct LongWait {
    model: String,
    prompt: PromptLength,
    /// Those that were generated before any was sent.
    unseen_tokens: Option<u64>,
    load_ms: f64,
    server_ms: Option<f64>,
}

impl LongWait {
    fn longest_work_ms(&self, pace: UsualPace) -> Option<f64> {
        let token_ms = pace.slowest_prefill_ms()?;
        let prefill_ms = (token_ms * self.prompt.to_prefill()?).min(self.server_ms.unwrap_or(f64::INFINITY));
        let decode_ms = match self.unseen_tokens? {
            0 => 0.0,
            tokens => ALLOWANCE * pace.decode_ms? * tokens as f64,
        };
        Some(self.load_ms + prefill_ms + decode_ms)
    }
}

#[derive(Debug)]
pub struct SilenceTally {
    waiting: Coverage,
    /// When there was output, or may have been work.
    working: Coverage,
    /// By their length, and then their end.
    long_waits: BTreeMap<(u64, u64), LongWait>,
    /// The longest prompts.
    abandoned: BTreeSet<AbandonedPrompt>,
}

impl Default for SilenceTally {
    fn default() -> Self {
        let coverage = Coverage::new(SECOND, MAX_PERIODS);
        Self { waiting: coverage.clone(), working: coverage, long_waits: BTreeMap::new(), abandoned: BTreeSet::new() }
    }
}

impl SilenceTally {
    pub fn add(&mut self, model: &str, record: &Record) {
        // The silence before a client's timeout is the client's own.
        let was_cut_off = !record.is_callers_fault()
            && matches!(
                record.outcome,
                Outcome::Cancelled | Outcome::Timeout | Outcome::UpstreamError | Outcome::Incomplete
            );
        match record.ttft_ms {
            Some(ttft_ms) => {
                self.add_wait(model, record, ttft_ms);
                self.add_output(record, ttft_ms, was_cut_off);
            }
            None if record.outcome.is_success() => self.add_wait(model, record, record.duration_ms),
            None if record.outcome == Outcome::Unmeasured => self.working.add(Period::of(record)),
            None if record.stream && was_cut_off => self.add_abandoned(model, record),
            None => {}
        }
    }

    /// A quick refusal is an answer, and so no silence.
    fn add_silence(&mut self, period: Period) {
        if period.micros() >= SECOND / 2 {
            self.waiting.add(period);
        }
    }

    fn add_abandoned(&mut self, model: &str, record: &Record) {
        let period @ Period { start, end } = Period::of(record);
        self.add_silence(period);
        if let Some(tokens) = PromptLength::of(record).to_prefill() {
            self.abandoned.insert(AbandonedPrompt {
                tokens: tokens as u64,
                start,
                end,
                model: shortened(model).into(),
            });
        }
        if self.abandoned.len() > MAX_LONG_WAITS {
            self.abandoned.pop_first();
        }
    }

    fn add_wait(&mut self, model: &str, record: &Record, wait_ms: f64) {
        let period = Period::between(record, 0.0, wait_ms);
        if period.micros() < MIN_STALL {
            self.working.add(Period { start: period.end, ..period });
            return;
        }
        if record.ttft_ms.is_some() {
            self.waiting.add(period);
        }
        let came_at_once = record.last_output_ms == record.ttft_ms || record.ttft_ms.is_none();
        let wait = LongWait {
            model: shortened(model).into_owned(),
            prompt: PromptLength::of(record),
            unseen_tokens: if came_at_once { record.output_tokens } else { record.hidden_tokens.or(Some(0)) },
            load_ms: record.server.and_then(|server| server.load_ms).unwrap_or(0.0),
            server_ms: record.server.and_then(|server| Some(server.ttft_ms? - server.queue_ms.unwrap_or(0.0))),
        };
        self.long_waits.insert((period.micros(), period.end), wait);
        if self.long_waits.len() > MAX_LONG_WAITS
            && let Some(((length, end), _)) = self.long_waits.pop_first()
        {
            self.working.add(Period { start: end - length, end });
        }
    }

    fn add_output(&mut self, record: &Record, ttft_ms: f64, was_cut_off: bool) {
        let last_ms = record.last_output_ms.unwrap_or(record.duration_ms);
        // While a client does not read, its stream's silence is not the server's.
        let is_the_servers = |silent_ms: f64| record.client_wait_ms < silent_ms / 2.0;
        let mut resumed_ms = ttft_ms;
        if let Some((at_ms, gap_ms)) = record.longest_gap_at_ms.zip(record.longest_gap_ms)
            && gap_ms >= (MIN_STALL / 1000) as f64
            && gap_ms >= 2.0 * record.itl_ms.unwrap_or(0.0)
            && is_the_servers(gap_ms)
        {
            resumed_ms = at_ms + gap_ms;
            self.working.add(Period::between(record, ttft_ms, at_ms));
            self.waiting.add(Period::between(record, at_ms, resumed_ms));
        }
        self.working.add(Period::between(record, resumed_ms, last_ms));
        if was_cut_off && is_the_servers(record.duration_ms - last_ms) {
            self.add_silence(Period::between(record, last_ms, record.duration_ms));
        }
    }

    /// Every stall, and whether output came after it.
    pub fn finish(mut self, paces: &BTreeMap<String, UsualPace>) -> Vec<(Period, bool)> {
        for ((length, end), wait) in &self.long_waits {
            let work_ms = wait.longest_work_ms(paces.get(&wait.model).copied().unwrap_or_default());
            let work = work_ms.map_or(*length, |ms| ((ms * 1e3) as u64).min(*length));
            self.working.add(Period { start: end - work, end: *end });
        }
        let last_work = self.working.last_end_before(u64::MAX).unwrap_or(0);
        // In a long log, two brief waits with a filled hole between them would pass for one long one.
        let shortest = MIN_STALL.max(2 * self.waiting.shortest_hole());
        let mut stalls = Vec::new();
        for silence in self.waiting.periods().flat_map(|waiting| self.working.holes_in(waiting)) {
            let was_idle =
                self.working.last_end_before(silence.start + 1).is_none_or(|end| end + WAKING < silence.start);
            let recovered = last_work >= silence.end;
            let is_long = silence.micros() >= if was_idle && recovered { shortest.max(WAKING) } else { shortest };
            if is_long && !self.abandoned.iter().any(|prompt| prompt.explains(silence, paces)) {
                stalls.push((silence, recovered));
            }
        }
        stalls
    }
}
