//! The rules that make a record. `docs/definitions.md` gives them in words.

use std::time::{Duration, Instant, SystemTime};

use super::reply::{Failure, Reply};
use super::request::Description;
use super::unseen::{MARKUP_TOKENS, Shown};
use crate::record::{
    Cause, Outcome, RECORD_VERSION, Record, ServerTimings, TokenSource, Workload, format_id, round_ms, to_ms,
    tokens_per_second,
};

/// What is known when a request's head arrives.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub id: u64,
    pub at: Instant,
    pub wall_clock: SystemTime,
    /// Inference requests open at that moment, this one included.
    pub concurrency: u64,
    pub trace_id: Option<String>,
}

/// A finished request that only lacks the tokenizer's count, which comes from another thread.
#[derive(Debug)]
pub struct Observation {
    pub(super) arrival: Arrival,
    pub(super) request: Description,
    pub(super) request_bytes: Option<u64>,
    pub(super) status: Option<u16>,
    /// `None` if there was no readable reply.
    pub(super) streamed: Option<bool>,
    pub(super) duration: Duration,
    /// Only the driver knows of other requests.
    pub peak_concurrency: Option<u64>,
    pub(super) reply: Reply,
}

/// N, the number of output tokens, by where it came from.
#[derive(Clone, Copy)]
enum OutputTokens {
    FinalUsage(u64),
    Tokenizer(u64),
    /// The last count in the events. Later output may have overtaken it.
    PartialUsage(u64),
}

impl OutputTokens {
    fn count(self) -> u64 {
        let (Self::FinalUsage(count) | Self::Tokenizer(count) | Self::PartialUsage(count)) = self;
        count
    }

    fn source(self) -> TokenSource {
        match self {
            Self::FinalUsage(_) | Self::PartialUsage(_) => TokenSource::Usage,
            Self::Tokenizer(_) => TokenSource::Tokenizer,
        }
    }
}

impl Observation {
    /// Other requests may have been open that were not seen.
    pub fn forget_concurrency(&mut self) {
        self.arrival.concurrency = 0;
        self.peak_concurrency = None;
    }

    /// `instance`, `source`, `scope` and the keys on interruptions and conversations are left for others to fill in.
    pub fn into_record(self, tokenizer_tokens: Option<u64>) -> Record {
        let tokenizer_tokens = if self.text_is_countable() { tokenizer_tokens } else { None };
        let tokens = self.output_tokens(tokenizer_tokens);
        let timeline = &self.reply.timeline;
        Record {
            v: RECORD_VERSION,
            id: Some(format_id(self.arrival.id)),
            instance: None,
            source: None,
            scope: None,
            conversation: None,
            continues: None,
            repeats: None,
            prompt_bytes: None,
            reusable_share: None,
            reuses: None,
            cache_miss: None,
            changed_part: None,
            reread_share: None,
            started_at: self.arrival.wall_clock,
            api: self.request.api.name().into(),
            stream: self.is_stream(),
            status: self.status,
            outcome: self.outcome(),
            cause: self.cause(),
            headers_ms: timeline.headers.map(to_ms),
            ttft_ms: timeline.first_output.map(to_ms),
            first_answer_ms: timeline.first_answer.map(to_ms),
            last_output_ms: timeline.last_output.map(to_ms),
            e2el_ms: self.e2el().map(to_ms),
            completion_ms: self.completion().map(to_ms),
            duration_ms: to_ms(self.duration),
            itl_ms: tokens.and_then(|tokens| self.itl(tokens)).map(to_ms),
            longest_gap_ms: timeline.longest_gap.map(to_ms),
            longest_gap_at_ms: timeline.longest_gap.map(|_| to_ms(timeline.longest_gap_at)),
            interrupted_ms: None,
            interrupted_by: None,
            interrupted_others_ms: None,
            client_wait_ms: to_ms(timeline.backpressure.total_wait),
            added_delay_ms: timeline.added_delay.map(to_ms),
            tokens_per_second: tokens.and_then(|tokens| self.tokens_per_second(tokens)).map(round_ms),
            output_events: self.output_events(),
            input_tokens: self.reply.tally.input(self.request.shape()).or(self.reply.header_usage.input),
            output_tokens: tokens.map(OutputTokens::count),
            hidden_tokens: self.hidden_tokens(),
            token_source: tokens.map(OutputTokens::source),
            usage_tokens: self.final_usage().or(self.reply.tokens_so_far()),
            tokenizer_tokens,
            server: self.server_timings(),
            prefill_only: self.is_prefill_leg(),
            cached_tokens: self.cached_tokens(),
            refusal_status: self.reply.refusal_status,
            resumed: self.request.resumes.is_some(),
            labels: self.request.labels,
            request_bytes: self.request_bytes,
            prompts: self.request.prompts,
            sequences: self.request.sequences,
            concurrency: self.arrival.concurrency,
            peak_concurrency: self.peak_concurrency,
            trace_id: self.arrival.trace_id,
            model: self.request.model.or(self.reply.names.model),
            finish_reason: self.reply.finish_reason,
            response_id: self.request.resumes.or(self.reply.names.id),
        }
    }

    pub fn outcome(&self) -> Outcome {
        match self.reply.failure {
            Some(Failure::Because(cause)) => cause.outcome(),
            Some(Failure::Cancelled) => Outcome::Cancelled,
            None if self.reply.has_output => Outcome::Completed,
            None => Outcome::Empty,
        }
    }

    pub fn cause(&self) -> Option<Cause> {
        match self.reply.failure {
            Some(Failure::Because(cause)) => Some(cause),
            Some(Failure::Cancelled) | None => None,
        }
    }

    /// The `Content-Type` or `Content-Encoding` that kept the reply from being read, if one did.
    pub fn unreadable_header(&self) -> Option<&str> {
        self.reply.unreadable_header.as_deref()
    }

    /// Whether the text that the listener was given is the whole output, and nothing but that.
    pub fn text_is_countable(&self) -> bool {
        // A stream's text is sound as far as it got. That of a whole reply that failed may be anything.
        let is_sound = self.streamed == Some(true) || self.outcome().is_success();
        is_sound && !self.reply.text_is_partial && self.request.suits_a_tokenizer()
    }

    /// The server's count, if it came once the output had ended.
    pub fn final_usage(&self) -> Option<u64> {
        let reply = &self.reply;
        let has_ended = reply.timeline.done.is_some() || reply.all_choices_finished();
        let is_final = has_ended && reply.tally.is_current() && !reply.too_many_choices;
        let in_body = if is_final { reply.tally.count() } else { None };
        in_body.or(reply.header_usage.output)
    }

    /// Whether other requests may read the same response, and so report the same tokens.
    pub fn is_background(&self) -> bool {
        self.request.is_background()
    }

    fn is_prefill_leg(&self) -> bool {
        self.request.prefill_only || (self.request.may_be_prefill_leg() && self.reply.ends_after_prefill())
    }

    fn cached_tokens(&self) -> Option<u64> {
        if self.request.decode_only { None } else { self.reply.tally.cached(self.request.shape()) }
    }

    /// With no readable reply, this is whether a stream was asked for.
    fn is_stream(&self) -> bool {
        self.streamed.unwrap_or(self.request.stream)
    }

    /// To the last output; unstreamed, to the end of the body. Known for `completed`.
    fn e2el(&self) -> Option<Duration> {
        match self.outcome() {
            Outcome::Completed if self.is_stream() => self.reply.timeline.last_output,
            Outcome::Completed => self.completion(),
            _ => None,
        }
    }

    /// To the done signal; unstreamed, to the end of the body. Known for `completed` and `empty`.
    fn completion(&self) -> Option<Duration> {
        if self.outcome().is_success() && self.request.resumes.is_none() { self.reply.timeline.done } else { None }
    }

    /// The server's final usage. Without it, the tokenizer's count and a running count can both only
    /// fall short, so the larger one is taken.
    fn output_tokens(&self, tokenizer_tokens: Option<u64>) -> Option<OutputTokens> {
        if let Some(count) = self.final_usage() {
            return Some(OutputTokens::FinalUsage(count));
        }
        let running = self.reply.tokens_so_far();
        if running > tokenizer_tokens {
            running.map(OutputTokens::PartialUsage)
        } else {
            tokenizer_tokens.map(OutputTokens::Tokenizer)
        }
    }

    /// Reasoning tokens that the server reports but did not stream. A summary does not count as streaming them.
    fn hidden_tokens(&self) -> Option<u64> {
        let reply = &self.reply;
        let reasoning = reply.tally.reasoning?;
        let other_tokens = reply.tally.count().map(|tokens| tokens.saturating_sub(reasoning));
        let events = reply.timeline.output_events - reply.pauses.marking_events;
        Some(match reply.reasoning.shown(reasoning) {
            Shown::Reasoning => 0,
            // An event holds at least one token. So if there were more events than other tokens, the
            // reasoning must have come as ordinary text.
            Shown::Nothing if other_tokens.is_some_and(|other| other < events) => 0,
            Shown::Nothing | Shown::Summary => reasoning,
        })
    }

    /// (last output − first output) / (N − hidden − 1). With several choices, their summed spans /
    /// (N − hidden − choices). Known for `completed` text that has a pace, with a divisor above 0. Only output
    /// that N counts is timed, and a compaction's tokens are left out like hidden ones.
    fn itl(&self, tokens: OutputTokens) -> Option<Duration> {
        let timeline = &self.reply.timeline;
        let is_text = self.request.api.workload() != Workload::Speech;
        if self.outcome() != Outcome::Completed || !is_text || self.reply.too_many_choices || !timeline.has_pace() {
            return None;
        }
        let hidden = match tokens {
            OutputTokens::FinalUsage(_) => self.hidden_tokens().unwrap_or(0),
            // A tokenizer never saw the hidden tokens, so they are not in its count.
            OutputTokens::Tokenizer(_) => 0,
            OutputTokens::PartialUsage(_) => return None,
        };
        let start = self.start_of_pace()?;
        let (choices, span) = timeline.summed_spans(start, self.counts_media(tokens));
        let steps = tokens.count().checked_sub(hidden + self.reply.tally.compaction + choices)?;
        (steps > 0 && !span.is_zero()).then(|| span.div_f64(steps as f64))
    }

    /// Whether N has the reply's audio and images in it. A token has at least one byte, so it does if the text is too
    /// short to account for it.
    fn counts_media(&self, tokens: OutputTokens) -> bool {
        let shown = tokens.count().saturating_sub(self.hidden_tokens().unwrap_or(0));
        matches!(tokens, OutputTokens::FinalUsage(_))
            && (self.reply.tally.counts_media || shown > self.reply.text_bytes + MARKUP_TOKENS)
    }

    /// When the last of the server's unseen work was over: a tool that it ran, or hidden reasoning. `None` if
    /// the tokens that came after that can't be told from the rest.
    fn start_of_pace(&self) -> Option<Duration> {
        let Reply { timeline, pauses, reasoning, .. } = &self.reply;
        let hidden = self.hidden_tokens();
        let shown = reasoning.shown(hidden.unwrap_or(0));
        let is_withheld = pauses.has_redacted_reasoning || (pauses.has_reasoning && shown == Shown::Nothing);
        if pauses.has_compaction || (is_withheld && hidden.is_none()) {
            return None;
        }
        let mut start = pauses.tool.at;
        let mut first_counted = pauses.first_paced_answer;
        if hidden > Some(0) {
            start = start.max(pauses.reasoning.at);
            // The time that a summary took went to hidden tokens, which the divisor leaves out.
            if shown == Shown::Summary {
                start = start.max(timeline.first_answer?);
            }
        } else if shown != Shown::Nothing {
            first_counted = timeline.first_output;
        }
        let lies_inside = first_counted.is_some_and(|first| first < start);
        (!lies_inside && timeline.last_output != Some(start)).then_some(start)
    }

    /// N / E2EL. No rate is derived from a running count, which may lag behind the output.
    fn tokens_per_second(&self, tokens: OutputTokens) -> Option<f64> {
        match tokens {
            OutputTokens::FinalUsage(count) | OutputTokens::Tokenizer(count) => tokens_per_second(count, self.e2el()?),
            OutputTokens::PartialUsage(_) => None,
        }
    }

    /// Known for a stream that could be read.
    fn output_events(&self) -> Option<u64> {
        let is_known = self.streamed == Some(true) && self.outcome() != Outcome::Unmeasured;
        is_known.then_some(self.reply.timeline.output_events)
    }

    /// With several choices, a server's timings describe only one of them, so none are kept.
    fn server_timings(&self) -> Option<ServerTimings> {
        if self.reply.choices <= 1 { self.reply.server } else { None }
    }
}
