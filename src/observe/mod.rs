//! The pure core: bytes and instants in, one record out. It has no IO, no async and no clock.
//!
//! A reply goes through `framing` (where events end), `json` (the wanted fields), `api` (what they
//! mean), `reply` (what the events add up to) and `timeline` (what each latency is).

mod api;
mod cumulative;
mod event;
pub mod framing;
pub mod json;
mod observation;
mod observer;
mod pattern;
mod reader;
mod reply;
mod request;
mod route;
mod server_timings;
mod tally;
mod timeline;

use std::time::Duration;

pub use api::Api;
pub use observation::Observation;
pub use observer::{Arrival, Ending, Observer};
pub use request::{Asked, RequestScan, trace_id};
pub use route::{Endpoint, Route};

/// Something to act on while the reply is still passing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal<'a> {
    /// The reply named its model. This comes before the output of the same event.
    Model(&'a str),
    FirstOutput(Duration),
    FirstAnswer(Duration),
    Gap(Duration),
    /// More output text, as UTF-8 that may be invalid or end inside a character.
    Text {
        choice: usize,
        text: &'a [u8],
    },
    Lost(Loss),
}

/// Why a measurement was given up. Traffic never is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    EventTooLarge,
    JsonTooDeep,
    TooManyChoices,
    DecompressionLimit,
    TokenizerQueueFull,
    TokenizerFailed,
    RequestLogQueueFull,
    RequestLogWriteFailed,
    InternalError,
}

impl Loss {
    pub const ALL: [Self; 9] = [
        Self::EventTooLarge,
        Self::JsonTooDeep,
        Self::TooManyChoices,
        Self::DecompressionLimit,
        Self::TokenizerQueueFull,
        Self::TokenizerFailed,
        Self::RequestLogQueueFull,
        Self::RequestLogWriteFailed,
        Self::InternalError,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::EventTooLarge => "event_too_large",
            Self::JsonTooDeep => "json_too_deep",
            Self::TooManyChoices => "too_many_choices",
            Self::DecompressionLimit => "decompression_limit",
            Self::TokenizerQueueFull => "tokenizer_queue_full",
            Self::TokenizerFailed => "tokenizer_failed",
            Self::RequestLogQueueFull => "request_log_queue_full",
            Self::RequestLogWriteFailed => "request_log_write_failed",
            Self::InternalError => "internal_error",
        }
    }
}
