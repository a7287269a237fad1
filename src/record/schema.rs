//! The result of one request, as it is written to the request log.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::controls::escape_controls;
use super::outcome::Outcome;

/// The version of the record's format. Keys may be added without changing it.
pub const RECORD_VERSION: u32 = 1;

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
    pub ttft_ms: Option<f64>,
    pub queue_ms: Option<f64>,
    pub itl_ms: Option<f64>,
    pub e2el_ms: Option<f64>,
}

/// `None` is unknown, never zero. `docs/definitions.md` describes each key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub v: u32,
    #[serde(with = "rfc3339")]
    pub started_at: SystemTime,
    pub api: Cow<'static, str>,
    pub model: Option<String>,
    pub stream: bool,
    pub status: Option<u16>,
    pub outcome: Outcome,
    pub finish_reason: Option<String>,
    pub headers_ms: Option<f64>,
    pub ttft_ms: Option<f64>,
    pub first_answer_ms: Option<f64>,
    pub last_output_ms: Option<f64>,
    pub e2el_ms: Option<f64>,
    pub completion_ms: Option<f64>,
    pub duration_ms: f64,
    pub itl_ms: Option<f64>,
    pub longest_gap_ms: Option<f64>,
    pub client_wait_ms: f64,
    pub tokens_per_second: Option<f64>,
    /// Unknown unless the reply was a stream that could be read.
    pub output_events: Option<u64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub hidden_tokens: Option<u64>,
    pub token_source: Option<TokenSource>,
    pub usage_tokens: Option<u64>,
    pub tokenizer_tokens: Option<u64>,
    pub concurrency: u64,
    pub trace_id: Option<String>,
    pub response_id: Option<String>,
    pub server: Option<ServerTimings>,
    /// 16 hex digits. Like `instance`, it is unknown only in a record from an older release.
    pub id: Option<String>,
    pub instance: Option<String>,
    pub cause: Option<Cause>,
}

impl Record {
    /// The part of our TTFT that the server's own figure does not account for.
    pub fn ttft_residual_ms(&self) -> Option<f64> {
        Some(round_ms((self.ttft_ms? - self.server?.ttft_ms?).max(0.0)))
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

pub fn to_ms(duration: Duration) -> f64 {
    round_ms(duration.as_secs_f64() * 1e3)
}

mod rfc3339 {
    use std::fmt;
    use std::time::{SystemTime, UNIX_EPOCH};

    use serde::{Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_rfc3339_micros(UNIX_EPOCH.max(*time)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = SystemTime;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an RFC 3339 time in UTC")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<SystemTime, E> {
                humantime::parse_rfc3339(text).map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Visitor)
    }
}
