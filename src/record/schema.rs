//! The result of one request, as it is written to a request log and read from one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize, Serializer};

use super::cache_miss::{CacheMiss, PromptPart};
use super::outcome::{Cause, Outcome, is_callers_status};
use super::vantage::{Scope, Source};
use super::workload::Workload;
use super::{lenient, rfc3339};

/// By the label's name. A client chose each value, so it is text and nothing more.
pub type Labels = BTreeMap<String, String>;

/// The value for a request that has none.
pub const UNKNOWN_LABEL: &str = "unknown";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenSource {
    Usage,
    Tokenizer,
}

/// The server's own figures for one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerTimings {
    /// With the time in the queue, where the server reports that.
    #[serde(default, deserialize_with = "lenient::number")]
    pub ttft_ms: Option<f64>,
    pub queue_ms: Option<f64>,
    #[serde(default, deserialize_with = "lenient::number")]
    pub itl_ms: Option<f64>,
    #[serde(default, deserialize_with = "lenient::number")]
    pub e2el_ms: Option<f64>,
    /// The time that it spent loading the model.
    #[serde(default, deserialize_with = "lenient::number_or_unknown")]
    pub load_ms: Option<f64>,
}

/// `None` is unknown, never zero. `docs/record.md` describes each key.
///
/// A reader needs only `started_at`, `outcome` and `duration_ms`, and ignores keys that it does not know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(default = "lenient::current_version", deserialize_with = "lenient::version")]
    pub v: u32,
    #[serde(with = "rfc3339")]
    pub started_at: SystemTime,
    #[serde(default = "lenient::unknown_api", deserialize_with = "lenient::api")]
    pub api: Cow<'static, str>,
    pub model: Option<String>,
    #[serde(default, deserialize_with = "lenient::bool_or_false")]
    pub stream: bool,
    #[serde(default, deserialize_with = "lenient::count_or_unknown")]
    pub status: Option<u16>,
    pub outcome: Outcome,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub finish_reason: Option<String>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub headers_ms: Option<f64>,
    #[serde(default, deserialize_with = "lenient::number")]
    pub ttft_ms: Option<f64>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub first_answer_ms: Option<f64>,
    #[serde(default, deserialize_with = "lenient::number")]
    pub last_output_ms: Option<f64>,
    #[serde(default, deserialize_with = "lenient::number")]
    pub e2el_ms: Option<f64>,
    #[serde(default, deserialize_with = "lenient::number")]
    pub completion_ms: Option<f64>,
    #[serde(deserialize_with = "lenient::required_number")]
    pub duration_ms: f64,
    #[serde(default, deserialize_with = "lenient::number")]
    pub itl_ms: Option<f64>,
    #[serde(default, deserialize_with = "lenient::number_or_unknown")]
    pub longest_gap_ms: Option<f64>,
    #[serde(default, deserialize_with = "lenient::number_or_zero")]
    pub client_wait_ms: f64,
    #[serde(default, deserialize_with = "lenient::number")]
    pub tokens_per_second: Option<f64>,
    /// Unknown unless the reply was a stream that could be read.
    #[serde(default, deserialize_with = "lenient::count_or_unknown")]
    pub output_events: Option<u64>,
    #[serde(default, deserialize_with = "lenient::count_or_unknown")]
    pub input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "lenient::count")]
    pub output_tokens: Option<u64>,
    #[serde(default, deserialize_with = "lenient::count_or_unknown")]
    pub hidden_tokens: Option<u64>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub token_source: Option<TokenSource>,
    #[serde(default, deserialize_with = "lenient::count")]
    pub usage_tokens: Option<u64>,
    #[serde(default, deserialize_with = "lenient::count")]
    pub tokenizer_tokens: Option<u64>,
    /// It counts this request, so 0 stands for unknown.
    #[serde(default, deserialize_with = "lenient::count_or_zero", serialize_with = "null_for_zero")]
    pub concurrency: u64,
    pub trace_id: Option<String>,
    pub response_id: Option<String>,
    pub server: Option<ServerTimings>,
    /// 16 hex digits. Like `instance`, it is unknown only in a record from an older release.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub id: Option<String>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub instance: Option<String>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub cause: Option<Cause>,
    /// Unknown where the platform has no receive timestamps.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub added_delay_ms: Option<f64>,
    /// A router asked only for the prefill, and sends the caller's request on to another server to decode.
    #[serde(default, deserialize_with = "lenient::bool_or_false")]
    pub prefill_only: bool,
    /// How many prompts the request holds.
    #[serde(default, deserialize_with = "lenient::count_or_unknown")]
    pub prompts: Option<u64>,
    /// How many sequences it asks the engine for: its prompts times its choices.
    #[serde(default, deserialize_with = "lenient::count_or_unknown")]
    pub sequences: Option<u64>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub labels: Labels,
    /// The size of the request's body.
    #[serde(default, deserialize_with = "lenient::count_or_unknown")]
    pub request_bytes: Option<u64>,
    /// The input tokens that the server read from its cache. A server that does not say is not a miss.
    #[serde(default, deserialize_with = "lenient::count_or_unknown")]
    pub cached_tokens: Option<u64>,
    /// When the longest gap began.
    #[serde(default, deserialize_with = "lenient::number_or_unknown")]
    pub longest_gap_at_ms: Option<f64>,
    /// What this stream lost to other requests' prefill.
    #[serde(default, deserialize_with = "lenient::number_or_unknown")]
    pub interrupted_ms: Option<f64>,
    /// The `id` of the request that cost it most.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub interrupted_by: Option<String>,
    /// What this request's prefill cost all other streams together.
    #[serde(default, deserialize_with = "lenient::number_or_unknown")]
    pub interrupted_others_ms: Option<f64>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub source: Option<Source>,
    /// Unknown for a probe, which can't tell what else the server is doing.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub scope: Option<Scope>,
    /// The 4xx status that an error inside a 2xx reply gave itself, if that makes it the caller's mistake.
    #[serde(default, deserialize_with = "lenient::count_or_unknown")]
    pub refusal_status: Option<u16>,
    /// It reads a response that an earlier request started, so it has no latencies.
    #[serde(default, deserialize_with = "lenient::bool_or_false")]
    pub resumed: bool,
    /// The `id` of the first request of its conversation that we saw, which may be its own.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub conversation: Option<String>,
    /// The `id` of the turn before it.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub continues: Option<String>,
    /// The `id` of a request with the same prompt that was unanswered, or had only just been answered.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub repeats: Option<String>,
    /// The size of the text that the model reads. A picture counts as 4 KiB at most.
    #[serde(default, deserialize_with = "lenient::count_or_unknown")]
    pub prompt_bytes: Option<u64>,
    /// How much of that, from its start, was in a recent prompt to the same model.
    #[serde(default, deserialize_with = "lenient::share_or_unknown")]
    pub reusable_share: Option<f64>,
    /// The `id` of the latest request with that start.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub reuses: Option<String>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub cache_miss: Option<CacheMiss>,
    /// With `prompt_changed`, the first part that differs.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub changed_part: Option<PromptPart>,
    /// The share of the prompt that was read again because of the miss.
    #[serde(default, deserialize_with = "lenient::share_or_unknown")]
    pub reread_share: Option<f64>,
    /// The most requests of its workload that were open at once while it was.
    #[serde(default, deserialize_with = "lenient::count_or_unknown")]
    pub peak_concurrency: Option<u64>,
}

impl Record {
    /// Whether the server, or the way to it, let a sound request down. The dashboards and alerts mean the same by
    /// "failed". A request can be neither this nor a success: it was cancelled, unmeasured or the caller's fault.
    pub fn is_failure(&self) -> bool {
        use Outcome::*;
        match self.outcome {
            Completed | Empty | Cancelled | Unmeasured => false,
            HttpError | StreamError => !self.is_callers_fault(),
            Incomplete | Malformed | UpstreamError | Timeout => true,
        }
    }

    /// Whether the client left after waiting long enough that it probably gave up. An editor drops most of its
    /// completions at the next key, and many clients leave once they have the start of a reply.
    pub fn is_abandoned(&self) -> bool {
        const BRIEF_WAIT_MS: f64 = 500.0;
        const BRIEF_READ_MS: f64 = 5000.0;
        let silence_ms = self.duration_ms - self.last_output_ms.unwrap_or(0.0);
        let has_waited = silence_ms >= BRIEF_WAIT_MS || self.duration_ms >= BRIEF_READ_MS;
        self.outcome == Outcome::Cancelled && !self.is_callers_fault() && has_waited
    }

    /// Whether the caller stalled, left its request unfinished, or was redirected or refused for what it asked.
    pub fn is_callers_fault(&self) -> bool {
        match self.outcome {
            Outcome::HttpError | Outcome::StreamError => self.code().is_some_and(is_callers_status),
            _ => matches!(self.cause, Some(Cause::ClientTimeout | Cause::UnfinishedUpload)),
        }
    }

    /// The status by which it is judged, and which the metrics have as `code`.
    pub fn code(&self) -> Option<u16> {
        self.refusal_status.or(self.status)
    }

    /// How many tokens its cache miss had the server read again. Unknown if the server does not count its input.
    pub fn reread_tokens(&self) -> Option<u64> {
        Some((self.reread_share? * self.input_tokens? as f64).round() as u64)
    }

    pub fn model_name(&self) -> &str {
        self.model.as_deref().unwrap_or("unknown")
    }

    pub fn workload(&self) -> Workload {
        Workload::of_api(&self.api)
    }

    /// The part of our TTFT that the server's own figure does not account for. The server's clock stops at its
    /// first token, so there is none if it decoded more than that before the first output.
    pub fn ttft_residual_ms(&self) -> Option<f64> {
        // The token that ends a reply has no text, so one piece of output can stand for two.
        let came_at_once = self.last_output_ms == self.ttft_ms && self.output_tokens > Some(2);
        // A server that holds output back, as to parse a tool call, sends many tokens in an event. A lump with an event
        // for every few tokens was streamed, and held up on the way. That wait belongs in the residual.
        let was_streamed =
            self.output_events.is_some_and(|events| events > 2 && Some(events.saturating_mul(4)) >= self.output_tokens);
        let was_held_back = came_at_once && !was_streamed;
        if self.hidden_tokens > Some(0) || was_held_back {
            return None;
        }
        Some(round_ms((self.ttft_ms? - self.server?.ttft_ms?).max(0.0)))
    }

    /// The moment `ms` after the request arrived, in microseconds since the epoch.
    pub fn epoch_micros(&self, ms: f64) -> u64 {
        let arrival = self.started_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        arrival.saturating_add((ms * 1e3).round() as u64)
    }

    /// The record as one line of the request log.
    pub fn to_line(&self) -> Vec<u8> {
        let mut line = Vec::with_capacity(768);
        // Writing plain data to memory has no way to fail.
        let _ = serde_json::to_writer(&mut line, self);
        line.push(b'\n');
        if line.is_ascii() { line } else { escape_controls(&String::from_utf8_lossy(&line)).into_bytes() }
    }
}

pub fn round_ms(ms: f64) -> f64 {
    (ms * 1e3).round() / 1e3
}

fn null_for_zero<S: Serializer>(count: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    NonZeroU64::new(*count).serialize(serializer)
}

/// A request's id, as its record has it.
pub fn format_id(id: u64) -> String {
    format!("{id:016x}")
}

pub fn to_ms(duration: Duration) -> f64 {
    round_ms(duration.as_secs_f64() * 1e3)
}

/// Whether a terminal would act on this character, or reorder the text around it.
pub fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// serde_json escapes only the first 32 control characters. This escapes those beyond ASCII too.
pub fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if is_control(character) && !character.is_ascii() {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
