//! What the findings need of one request.

use super::prefill::{BYTES_PER_TOKEN, Reading, Reread, read_share};
use crate::record::names::shortened;
use crate::record::{CacheMiss, Cause, Outcome, Period, PromptPart, Record, RequestClass, Scope, Source};

const MAX_LABELS: usize = 8;
/// Fewer events than this can come together by chance, as when a server sends a tool call whole.
const EVENTS_OF_A_LUMP: u64 = 8;
/// No engine takes a step this quickly.
const LUMPED_EVENT_MS: f64 = 0.25;
/// Nobody minds a reply that comes whole this soon.
const NOTICED_WAIT_MS: f64 = 100.0;

#[derive(Clone, Debug)]
pub struct Sample {
    /// How many requests it stands for.
    pub weight: f64,
    pub names: Names,
    pub class: RequestClass,
    pub is_pool: bool,
    pub is_probe: bool,
    pub period: Period,
    /// The requests that were open at its arrival, with itself.
    pub open: f64,

    /// Of a stream whose first output came straight after its prefill.
    pub ttft_ms: Option<f64>,
    pub itl_ms: Option<f64>,
    /// Of a success that has no such TTFT. For the others, TTFT and ITL say more.
    pub e2el_ms: Option<f64>,
    /// From its first output to its last.
    pub output: Option<Period>,
    /// Its longest pause, unless its client made that.
    pub gap: Option<Period>,

    /// In tokens, which are estimated unless `is_counted`.
    pub prompt: Option<f64>,
    pub is_counted: bool,
    /// The share of the prompt that no cache gave.
    pub read_share: Option<f64>,
    pub cached_tokens: Option<f64>,
    pub request_bytes: Option<f64>,
    pub reading: Option<Reading>,
    pub output_tokens: Option<f64>,

    /// These three are the server's own figures.
    pub load_ms: Option<f64>,
    pub queue_ms: Option<f64>,
    pub prefill_ms: Option<f64>,
    /// The wait that the server's clock leaves out. llama.cpp's and Ollama's leave out the queue.
    pub outside_ms: Option<f64>,
    /// ITL without the time that was lost to other requests' prefill.
    pub step_ms: Option<f64>,
    pub lost_ms: Option<f64>,
    pub cost_others_ms: f64,

    pub ending: Ending,
    pub is_stream: bool,
    /// Unknown unless it had enough events to tell.
    pub is_lump: Option<bool>,
    pub is_retry: bool,
    /// Whether it goes on from an earlier turn. Unknown if the proxy did not follow conversations.
    pub is_turn: Option<bool>,
    pub miss: Option<(CacheMiss, Option<PromptPart>)>,
    pub reread: Reread,
}

#[derive(Clone, Debug, Default)]
pub struct Names {
    pub id: Option<String>,
    pub model: String,
    /// Before a pool or in a probe, `instance` names no replica.
    pub replica: Option<String>,
    pub labels: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Success,
    Failure {
        outcome: Outcome,
        status: Option<u16>,
        cause: Option<Cause>,
    },
    /// The client left, after this long with no output.
    Left {
        silent_ms: f64,
        is_abandoned: bool,
    },
    CallersFault,
    Unmeasured,
}

impl Names {
    pub fn of(record: &Record) -> Self {
        let short = |text: &String| shortened(text).into_owned();
        let is_replica = record.scope != Some(Scope::Pool) && record.source != Some(Source::Probe);
        Self {
            id: record.id.as_ref().map(short),
            model: shortened(record.model_name()).into_owned(),
            replica: record.instance.as_ref().filter(|_| is_replica).map(short),
            labels: record.labels.iter().take(MAX_LABELS).map(|(name, value)| (short(name), short(value))).collect(),
        }
    }
}

impl Ending {
    fn of(record: &Record) -> Self {
        match record.outcome {
            _ if record.is_callers_fault() => Self::CallersFault,
            outcome if record.is_failure() => Self::Failure { outcome, status: record.code(), cause: record.cause },
            Outcome::Cancelled => {
                let last_ms = record.ttft_ms.map_or(0.0, |_| record.last_output_ms.unwrap_or(record.duration_ms));
                let silent_ms = (record.duration_ms - last_ms - record.client_wait_ms).max(0.0);
                Self::Left { silent_ms, is_abandoned: record.is_abandoned() }
            }
            outcome if outcome.is_success() => Self::Success,
            _ => Self::Unmeasured,
        }
    }
}

impl Sample {
    /// Most samples of a long log are not kept, so this leaves out the names, which need memory.
    pub fn unnamed(record: &Record) -> Self {
        let server = record.server.unwrap_or_default();
        let last_ms = record.last_output_ms.unwrap_or(record.duration_ms);
        let streaming_ms = record.ttft_ms.map(|ttft_ms| (last_ms - ttft_ms).max(0.0));
        let is_lump = is_lump(record);
        // Hidden reasoning, or a reply that is held back, comes before the first output.
        let is_held = is_lump == Some(true) || (streaming_ms == Some(0.0) && record.output_tokens > Some(2));
        let ttft_ms = record.ttft_ms.filter(|_| !is_held && record.hidden_tokens.unwrap_or(0) == 0);
        let e2el_ms = record.e2el_ms.filter(|_| ttft_ms.is_none());

        let between_events = || Some(streaming_ms? / record.output_events?.checked_sub(1).filter(|&n| n > 0)? as f64);
        let is_read_slowly = record.client_wait_ms > 0.1 * record.duration_ms;
        let itl_ms = record.itl_ms.or_else(between_events).filter(|&ms| ms > 0.0 && !is_held && !is_read_slowly);
        let lost_share = record.interrupted_ms.zip(streaming_ms).map_or(0.0, |(lost, all)| lost / all.max(1.0));
        let gap = record.longest_gap_at_ms.zip(record.longest_gap_ms);
        let gap = gap.filter(|&(_, gap_ms)| record.client_wait_ms < gap_ms / 2.0);
        let bytes = record.prompt_bytes.or(record.request_bytes);
        let mut reread = Reread::default();
        reread.add(record);

        Self {
            weight: 1.0,
            names: Names::default(),
            class: RequestClass::of(record),
            is_pool: record.scope == Some(Scope::Pool),
            is_probe: record.source == Some(Source::Probe),
            period: Period::of(record),
            open: record.concurrency.max(1) as f64,
            ttft_ms,
            itl_ms,
            e2el_ms,
            output: record.ttft_ms.map(|ttft_ms| Period::between(record, ttft_ms, last_ms)),
            gap: gap.map(|(at_ms, gap_ms)| Period::between(record, at_ms, at_ms + gap_ms)),
            prompt: record.input_tokens.map(|n| n as f64).or(bytes.map(|bytes| bytes as f64 / BYTES_PER_TOKEN)),
            is_counted: record.input_tokens.is_some(),
            read_share: read_share(record),
            cached_tokens: record.cached_tokens.map(|tokens| tokens as f64),
            request_bytes: record.request_bytes.map(|bytes| bytes as f64),
            reading: Reading::of(record),
            output_tokens: record.output_tokens.map(|tokens| tokens as f64),
            load_ms: server.load_ms,
            queue_ms: server.queue_ms,
            prefill_ms: server.ttft_ms.map(|ms| (ms - server.queue_ms.unwrap_or(0.0)).max(0.0)),
            outside_ms: match ttft_ms {
                Some(ttft_ms) => server.ttft_ms.map(|ms| (ttft_ms - ms - server.load_ms.unwrap_or(0.0)).max(0.0)),
                None => e2el_ms.zip(server.e2el_ms).map(|(ours, its)| (ours - its).max(0.0)),
            },
            step_ms: itl_ms.map(|ms| ms * (1.0 - lost_share).max(0.01)).or(server.itl_ms),
            lost_ms: record.interrupted_ms,
            cost_others_ms: record.interrupted_others_ms.unwrap_or(0.0),
            ending: Ending::of(record),
            is_stream: record.stream,
            is_lump,
            is_retry: record.repeats.is_some(),
            is_turn: record.prompt_bytes.map(|_| record.continues.is_some() || record.cache_miss.is_some()),
            miss: record.cache_miss.map(|reason| (reason, record.changed_part)),
            reread,
        }
    }

    /// The tokens that the engine had to read, as far as the log shows.
    pub fn read(&self) -> Option<f64> {
        Some((self.prompt? * self.read_share.unwrap_or(1.0)).max(1.0))
    }

    pub fn duration_ms(&self) -> f64 {
        ms(self.period)
    }

    /// From its arrival to its first output, or else to its end.
    pub fn wait(&self) -> Period {
        Period { start: self.period.start, end: self.output.map_or(self.period.end, |output| output.start) }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.ending, Ending::Failure { .. })
    }

    pub fn is_abandoned(&self) -> bool {
        matches!(self.ending, Ending::Left { is_abandoned: true, .. })
    }

    /// The part of that which a cache miss added.
    pub fn reread_size(&self) -> f64 {
        self.reread.tokens().map_or(self.reread.bytes as f64 / BYTES_PER_TOKEN, |tokens| tokens as f64)
    }
}

pub fn ms(period: Period) -> f64 {
    period.micros() as f64 / 1e3
}

/// Whether a stream's events came after a wait, and far faster than they can have been made.
fn is_lump(record: &Record) -> Option<bool> {
    let events = record.output_events.filter(|&events| events >= EVENTS_OF_A_LUMP)?;
    let event_ms = (record.last_output_ms? - record.ttft_ms?) / (events - 1) as f64;
    let made_ms = record.server.and_then(|server| server.itl_ms);
    Some(event_ms < made_ms.map_or(LUMPED_EVENT_MS, |ms| ms / 5.0) && record.ttft_ms? >= NOTICED_WAIT_MS)
}
