//! A finished request that only lacks the tokenizer's count, which comes from another thread.

use std::time::Duration;

use super::reply::Reply;
use super::{Arrival, Asked};
use crate::record::{Outcome, Record, TokenSource, tokens_per_second};
use crate::record::{RECORD_VERSION, round_ms, to_ms};

#[derive(Debug)]
pub struct Observation {
    pub(super) arrival: Arrival,
    pub(super) asked: Asked,
    pub(super) status: Option<u16>,
    /// `None` if there was no readable reply.
    pub(super) streamed: Option<bool>,
    pub(super) duration: Duration,
    pub(super) reply: Reply,
}

impl Observation {
    pub fn outcome(&self) -> Outcome {
        self.reply.failure.unwrap_or(if self.reply.has_output { Outcome::Completed } else { Outcome::Empty })
    }

    /// Why the outcome is `unmeasured`, if it is. This holds nothing from the body.
    pub fn unreadable(&self) -> Option<&str> {
        self.reply.unreadable.as_deref().filter(|_| self.outcome() == Outcome::Unmeasured)
    }

    /// Whether the text that was signalled is the whole output, and nothing but that.
    pub fn text_is_countable(&self) -> bool {
        let whole = self.streamed == Some(true) || self.outcome().is_success();
        whole && !self.reply.text_is_partial && !self.asked.echo
    }

    /// The server's count, if it came once the output had ended.
    pub fn final_usage(&self) -> Option<u64> {
        let Reply { tally, timeline, header_usage, .. } = &self.reply;
        let ended = timeline.done.is_some() || self.reply.all_choices_finished();
        tally.count().filter(|_| ended && tally.is_current() && !self.reply.too_many_choices).or(header_usage.output)
    }

    pub fn into_record(self, tokenizer_tokens: Option<u64>) -> Record {
        let outcome = self.outcome();
        let completed = outcome == Outcome::Completed;
        let stream = self.streamed.unwrap_or(self.asked.stream);
        let tokenizer_tokens = tokenizer_tokens.filter(|_| self.text_is_countable());
        let final_usage = self.final_usage();
        let Self { arrival, asked, reply, .. } = self;
        let timeline = &reply.timeline;

        let running = reply.tally.count().filter(|_| reply.has_output);
        let (output_tokens, token_source) = match final_usage {
            Some(tokens) => (Some(tokens), Some(TokenSource::Usage)),
            // Both of these can only fall short, and a running count is already in the live counter.
            None if running > tokenizer_tokens => (running, Some(TokenSource::Usage)),
            None => (tokenizer_tokens, tokenizer_tokens.map(|_| TokenSource::Tokenizer)),
        };
        let hidden_tokens = reply.hidden_tokens();
        // A running count may lag behind the text, so no rate is derived from one.
        let all_tokens =
            output_tokens.filter(|_| completed && (final_usage.is_some() || output_tokens == tokenizer_tokens));
        // A tokenizer never saw what was hidden.
        let unstreamed = hidden_tokens.filter(|_| final_usage.is_some()).unwrap_or(0);
        let itl = all_tokens
            .filter(|_| !reply.too_many_choices)
            .and_then(|tokens| timeline.itl(tokens.saturating_sub(unstreamed), reply.has_summary && unstreamed > 0));
        let e2el = timeline.e2el(stream).filter(|_| completed);

        Record {
            v: RECORD_VERSION,
            started_at: arrival.wall_clock,
            api: asked.api.name().into(),
            id: None,
            instance: None,
            cause: None,
            stream,
            status: self.status,
            outcome,
            headers_ms: timeline.headers.map(to_ms),
            ttft_ms: timeline.first_output.map(to_ms),
            first_answer_ms: timeline.first_answer.map(to_ms),
            last_output_ms: timeline.last_output.map(to_ms),
            e2el_ms: e2el.map(to_ms),
            completion_ms: timeline.done.filter(|_| outcome.is_success()).map(to_ms),
            duration_ms: to_ms(self.duration),
            itl_ms: itl.map(to_ms),
            longest_gap_ms: timeline.longest_gap.map(to_ms),
            client_wait_ms: to_ms(timeline.client_wait),
            tokens_per_second: all_tokens
                .zip(e2el)
                .and_then(|(tokens, e2el)| tokens_per_second(tokens, e2el))
                .map(round_ms),
            output_events: (self.streamed == Some(true) && outcome != Outcome::Unmeasured)
                .then_some(timeline.output_events),
            input_tokens: reply.tally.input().or(reply.header_usage.input),
            output_tokens,
            hidden_tokens,
            token_source,
            usage_tokens: final_usage.or(running),
            tokenizer_tokens,
            concurrency: arrival.concurrency,
            trace_id: arrival.trace_id,
            // With several choices, a server's timings describe only one of them.
            server: reply.server.filter(|_| reply.choices <= 1),
            model: asked.model.or(reply.model),
            finish_reason: reply.finish_reason,
            response_id: reply.id,
        }
    }
}
