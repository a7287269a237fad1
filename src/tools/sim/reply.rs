//! A reply in progress, in a form that all APIs share.

use std::time::{Duration, SystemTime};

/// What the client asked of the model.
pub(super) struct GenerationRequest {
    pub model: String,
    pub prompt_tokens: u64,
    /// How many of them came from the cache. With `None`, replies don't say.
    pub cached_tokens: Option<u64>,
    /// How many results a pooling request is to get.
    pub inputs: usize,
    pub max_tokens: Option<u64>,
    pub wants_usage: bool,
}

impl GenerationRequest {
    pub fn uncached_tokens(&self) -> u64 {
        self.prompt_tokens - self.cached_tokens.unwrap_or(0)
    }
}

pub(super) struct Generation {
    pub request: GenerationRequest,
    pub id: u64,
    pub created: SystemTime,
    pub text: String,
    pub tokens: u64,
    /// Whether the request's limit ends the reply. Set before the last token is written.
    pub at_limit: bool,
    /// Known at the end, and never in a scenario.
    pub timings: Option<EngineTimings>,
}

impl Generation {
    pub fn new(request: GenerationRequest, id: u64, created: SystemTime) -> Self {
        Self { request, id, created, text: String::new(), tokens: 0, at_limit: false, timings: None }
    }

    pub fn push(&mut self, token: &str) {
        self.text.push_str(token);
        self.tokens += 1;
    }

    /// Chooses between an API's two words for why the reply ended.
    pub fn reason(&self, natural: &'static str, at_limit: &'static str) -> &'static str {
        if self.at_limit { at_limit } else { natural }
    }

    pub fn created_seconds(&self) -> u64 {
        self.created.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
    }

    /// The mean time from one token to the next.
    pub fn token_interval(&self) -> Option<Duration> {
        self.timings?.decode.checked_div(u32::try_from(self.tokens.checked_sub(1)?).ok()?)
    }
}

/// The server's own clock: three spans that follow one another.
#[derive(Clone, Copy)]
pub(super) struct EngineTimings {
    pub queue: Duration,
    /// From getting a slot to the first token.
    pub prefill: Duration,
    /// From the first token to the last.
    pub decode: Duration,
}

impl EngineTimings {
    pub fn total(self) -> Duration {
        self.queue + self.prefill + self.decode
    }
}

pub(super) fn ms(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}
