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

/// When one choice had output, and when it had any that was not only audio or an image.
#[derive(Clone, Copy, Debug)]
struct Spans {
    all: Span,
    text: Option<Span>,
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
    /// Whether the listener is not yet to hear of the first output and answer.
    pub is_withheld: bool,
    spans: ByChoice<Option<Spans>>,
    /// Whether some output was read late, because of a slow client.
    held_back: bool,
    /// Gaps between events of one read. They are samples only once some gap has shown that the reply has a pace.
    waiting_zero_gaps: u64,
}

impl Timeline {
    /// One event brought output for `choice`. `None` is output that has no gaps: raw audio, or a choice
    /// beyond `MAX_CHOICES`.
    pub fn output(&mut self, choice: Option<usize>, is_media: bool, now: Duration, listener: &mut dyn Listener) {
        if let Some(previous) = self.untimed_output(choice, is_media, now, listener)
            && !self.backpressure.was_read_late(previous)
        {
            self.gap(previous, now, listener);
        }
    }

    /// The same, with no gap before it. Returns when the choice last had output.
    pub fn untimed_output(
        &mut self,
        choice: Option<usize>,
        is_media: bool,
        now: Duration,
        listener: &mut dyn Listener,
    ) -> Option<Duration> {
        if self.first_output.is_none() {
            self.first_output = Some(now);
            self.tell(Update::FirstOutput(now), listener);
        }
        self.last_output = Some(now);
        self.last_work = self.last_work.max(Some(now));
        self.held_back |= self.backpressure.was_read_late(now);

        let choice = choice?;
        if self.spans.len() <= choice {
            self.spans.resize(choice + 1, None);
        }
        let previous = self.spans[choice].map(|spans| spans.all.last);
        let instant = Span { first: now, last: now };
        let spans = self.spans[choice].get_or_insert(Spans { all: instant, text: None });
        spans.all.last = now;
        if !is_media {
            spans.text.get_or_insert(instant).last = now;
        }
        previous
    }

    /// Output that is not reasoning began then.
    pub fn answer(&mut self, at: Duration, listener: &mut dyn Listener) {
        if self.first_answer.is_none() {
            self.first_answer = Some(at);
            self.tell(Update::FirstAnswer(at), listener);
        }
    }

    fn tell(&self, update: Update<'_>, listener: &mut dyn Listener) {
        if !self.is_withheld {
            listener.update(update);
        }
    }

    /// Tells the listener what was withheld.
    pub fn release(&mut self, listener: &mut dyn Listener) {
        if std::mem::take(&mut self.is_withheld) {
            let updates = [self.first_output.map(Update::FirstOutput), self.first_answer.map(Update::FirstAnswer)];
            updates.into_iter().flatten().for_each(|update| listener.update(update));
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

    /// How many choices had output, and the time from each one's first output to its last, added up, without what
    /// lies before `start`.
    pub fn summed_spans(&self, start: Duration, with_media: bool) -> (u64, Duration) {
        let spans =
            self.spans.iter().flatten().filter_map(|spans| if with_media { Some(spans.all) } else { spans.text });
        let lengths = spans.map(|span| span.last.saturating_sub(span.first.max(start)));
        (lengths.clone().count() as u64, lengths.sum())
    }
}
