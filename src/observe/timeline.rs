//! When the things happened that a reply's latencies are made of.
//!
//! Every time is counted from the arrival of the request's head.

use std::time::Duration;

use super::backpressure::Backpressure;
use super::event::ByChoice;
use super::update::{Listener, Update};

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
    /// When the reply last showed that the engine worked on it: by output, by a prefill that advanced, or by a count
    /// of tokens that rose.
    pub last_work: Option<Duration>,
    pub done: Option<Duration>,
    pub longest_gap: Option<Duration>,
    /// When that gap began.
    pub longest_gap_at: Duration,
    pub output_events: u64,
    pub backpressure: Backpressure,
    /// The longest that any of the bytes were seen to wait in the proxy.
    pub added_delay: Option<Duration>,
    spans: ByChoice<Option<Span>>,
    /// Whether some output was read late, because of a slow client.
    held_back: bool,
    /// Gaps between events of one read. They are samples only once some gap has shown that the reply has a pace.
    waiting_zero_gaps: u64,
}

impl Timeline {
    /// One event brought output for `choice`. `None` is output that has no gaps: raw audio, or a choice
    /// beyond `MAX_CHOICES`.
    pub fn output(&mut self, choice: Option<usize>, is_answer: bool, now: Duration, listener: &mut dyn Listener) {
        if self.first_output.is_none() {
            self.first_output = Some(now);
            listener.update(Update::FirstOutput(now));
        }
        if is_answer && self.first_answer.is_none() {
            self.first_answer = Some(now);
            listener.update(Update::FirstAnswer(now));
        }
        self.last_output = Some(now);
        self.last_work = Some(now);
        self.held_back |= self.backpressure.was_read_late(now);

        let Some(choice) = choice else { return };
        if self.spans.len() <= choice {
            self.spans.resize(choice + 1, None);
        }
        let Some(span) = &mut self.spans[choice] else {
            self.spans[choice] = Some(Span { first: now, last: now });
            return;
        };
        let previous = std::mem::replace(&mut span.last, now);
        if !self.backpressure.was_read_late(previous) {
            self.gap(previous, now, listener);
        }
    }

    fn gap(&mut self, from: Duration, to: Duration, listener: &mut dyn Listener) {
        let gap = to.saturating_sub(from);
        if self.longest_gap.is_none() {
            if gap.is_zero() {
                self.waiting_zero_gaps += 1;
                return;
            }
            for _ in 0..self.waiting_zero_gaps {
                listener.update(Update::Gap(Duration::ZERO));
            }
        }
        if Some(gap) > self.longest_gap {
            self.longest_gap = Some(gap);
            self.longest_gap_at = from;
        }
        listener.update(Update::Gap(gap));
    }

    /// Whether the output's times show the server's pace. They don't if it all came at once, or if some was
    /// read late.
    pub fn has_pace(&self) -> bool {
        self.longest_gap.is_some() && !self.held_back
    }

    pub fn choices_with_output(&self) -> u64 {
        self.spans.iter().flatten().count() as u64
    }

    /// The time from each choice's first output to its last, added up, without what lies before `start`.
    pub fn summed_spans_from(&self, start: Duration) -> Duration {
        self.spans.iter().flatten().map(|span| span.last.saturating_sub(span.first.max(start))).sum()
    }
}
