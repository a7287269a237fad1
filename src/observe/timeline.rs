//! When the things happened that a reply's latencies are made of.
//!
//! Every time is counted from the arrival of the request's head.

use std::time::Duration;

use super::signal::Signal;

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
    /// When that gap began.
    pub longest_gap_at: Duration,
    pub output_events: u64,
    pub client_wait: Duration,
    /// The longest that any of the bytes were seen to wait in the proxy.
    pub added_delay: Option<Duration>,
    /// By choice index.
    spans: Vec<Option<Span>>,
    /// While a slow reader holds us up, output queues in the socket, and is then read late. This is when
    /// the last such backlog was gone, or `MAX` while there still is one.
    backlog_until: Duration,
    /// Whether some output was read out of such a backlog.
    held_back: bool,
    /// Gaps between events of one read. They are samples only once some gap has shown that the reply has a pace.
    waiting_zero_gaps: u64,
}

impl Timeline {
    /// One event brought output for `choice`. `None` is output that has no gaps: raw audio, or a choice
    /// beyond `MAX_CHOICES`.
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
            self.gap(previous, now, signal);
        }
    }

    fn gap(&mut self, from: Duration, to: Duration, signal: &mut dyn FnMut(Signal<'_>)) {
        let gap = to.saturating_sub(from);
        if self.longest_gap.is_none() {
            if gap.is_zero() {
                self.waiting_zero_gaps += 1;
                return;
            }
            for _ in 0..self.waiting_zero_gaps {
                signal(Signal::Gap(Duration::ZERO));
            }
        }
        if Some(gap) > self.longest_gap {
            self.longest_gap = Some(gap);
            self.longest_gap_at = from;
        }
        signal(Signal::Gap(gap));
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
