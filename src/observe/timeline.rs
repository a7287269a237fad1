//! When things happened, and the one definition of each latency and rate.
//!
//! Every time is counted from the arrival of the request's head.

use std::time::Duration;

use super::Signal;

#[derive(Clone, Copy, Debug)]
struct Span {
    first: Duration,
    last: Duration,
}

#[derive(Debug, Default)]
pub struct Timeline {
    pub headers: Option<Duration>,
    pub first_output: Option<Duration>,
    pub first_answer: Option<Duration>,
    pub last_output: Option<Duration>,
    pub done: Option<Duration>,
    pub longest_gap: Option<Duration>,
    pub output_events: u64,
    pub client_wait: Duration,
    /// By choice index.
    spans: Vec<Option<Span>>,
    /// Output read before this moment, or while it is `MAX`, had queued up behind a slow reader.
    backlog_until: Duration,
    /// Whether some output was read late for that reason.
    held_back: bool,
}

impl Timeline {
    /// One event brought output for `choice`. `None` is a choice that is not followed by itself.
    pub fn output(
        &mut self,
        choice: Option<usize>,
        is_answer: bool,
        now: Duration,
        signal: &mut dyn FnMut(Signal<'_>),
    ) {
        if self.first_output.is_none() {
            self.first_output = Some(now);
            signal(Signal::FirstOutput(now));
        }
        if is_answer && self.first_answer.is_none() {
            self.first_answer = Some(now);
            signal(Signal::FirstAnswer(now));
        }
        self.last_output = Some(now);
        self.held_back |= now < self.backlog_until;

        let Some(choice) = choice else { return };
        if self.spans.len() <= choice {
            self.spans.resize(choice + 1, None);
        }
        let Some(span) = &mut self.spans[choice] else {
            self.spans[choice] = Some(Span { first: now, last: now });
            return;
        };
        let previous = std::mem::replace(&mut span.last, now);
        if previous >= self.backlog_until {
            let gap = now.saturating_sub(previous);
            self.longest_gap = self.longest_gap.max(Some(gap));
            signal(Signal::Gap(gap));
        }
    }

    /// A slow reader kept us from reading. Until we catch up, read times say nothing of the model.
    pub fn client_waited(&mut self, wait: Duration) {
        self.client_wait += wait;
        self.backlog_until = Duration::MAX;
    }

    pub fn is_behind(&self) -> bool {
        self.backlog_until == Duration::MAX
    }

    pub fn caught_up(&mut self, now: Duration) {
        self.backlog_until = self.backlog_until.min(now);
    }

    /// End-to-end latency of a completed request.
    pub fn e2el(&self, streamed: bool) -> Option<Duration> {
        if streamed { self.last_output } else { self.done }
    }

    /// Inter-token latency of a completed stream, given the tokens that were really streamed.
    /// If `answer_only`, what came before the answer was a summary, made of none of those tokens.
    pub fn itl(&self, streamed_tokens: u64, answer_only: bool) -> Option<Duration> {
        // Without a gap, all output came at once and has no pace.
        if self.longest_gap.is_none() || self.held_back || (answer_only && self.first_answer == self.last_output) {
            return None;
        }
        let start = if answer_only { self.first_answer? } else { Duration::ZERO };
        let spans = self.spans.iter().flatten();
        let decoding: Duration = spans.clone().map(|span| span.last.saturating_sub(span.first.max(start))).sum();
        let steps = streamed_tokens.checked_sub(spans.count() as u64).filter(|&steps| steps > 0)?;
        Some(decoding.div_f64(steps as f64))
    }
}
