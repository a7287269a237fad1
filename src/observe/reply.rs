//! What the events of one reply add up to.

use std::time::Duration;

use super::cumulative::TextSoFar;
use super::event::{Choice, Covers, Cumulative, Done, Event, MAX_CHOICES, Usage};
use super::message::Item;
use super::signal::{Loss, Signal};
use super::tally::Tally;
use super::timeline::Timeline;
use super::{server_timings, short_text};
use crate::record::{Cause, ServerTimings};

/// Why a request is no success.
#[derive(Clone, Copy, Debug)]
pub(super) enum Failure {
    Cancelled,
    Because(Cause),
}

#[derive(Clone, Copy, Debug, Default)]
struct ChoiceProgress {
    seen: bool,
    finished: bool,
    text: TextSoFar,
}

#[derive(Debug, Default)]
pub(super) struct Reply {
    pub timeline: Timeline,
    pub tally: Tally,
    pub failure: Option<Failure>,
    pub unreadable_header: Option<String>,
    pub model: Option<String>,
    pub id: Option<String>,
    pub finish_reason: Option<String>,
    pub server: Option<ServerTimings>,
    /// Counts from the headers of a whole reply, for when its body has none.
    pub header_usage: Usage,
    pub has_output: bool,
    pub has_raw_reasoning: bool,
    pub has_summary: bool,
    /// Some output was not text, or was not kept, so a tokenizer would count too few.
    pub text_is_partial: bool,
    /// Past `MAX_CHOICES`, per-choice figures no longer add up to the request's.
    pub too_many_choices: bool,
    pub choices: usize,
    finished_choices: usize,
    progress: Vec<ChoiceProgress>,
    /// Some APIs are done when every choice has finished, but don't say how many there are. A further
    /// choice then takes the done signal back.
    done_is_provisional: bool,
    /// Whether any event had a field of this API, and whether any had none.
    recognised: bool,
    foreign: bool,
    /// How many elements of a whole reply that is an array have been read.
    elements: usize,
}

impl Reply {
    /// The first failure wins, and none counts after the done signal.
    pub fn fail(&mut self, failure: Failure) {
        if self.timeline.done.is_none() {
            self.failure.get_or_insert(failure);
        }
    }

    /// Some of the reply can't be read.
    pub fn give_up(&mut self, cause: Cause) {
        self.text_is_partial = true;
        self.fail(Failure::Because(cause));
    }

    /// The server's count of output tokens so far. One that comes before any output is a placeholder.
    pub fn running_tokens(&self) -> Option<u64> {
        if self.has_output { self.tally.count() } else { None }
    }

    pub fn all_choices_finished(&self) -> bool {
        self.choices > 0 && self.finished_choices == self.choices
    }

    /// Whether there was JSON, but none of it looked like this API.
    pub fn is_foreign(&self) -> bool {
        self.foreign && !self.recognised
    }

    pub fn read(&mut self, item: Item<'_>, now: Duration, signal: &mut dyn FnMut(Signal<'_>)) {
        match item {
            Item::Event(event) => self.event(event, now, signal),
            Item::Partial(event) => self.hand_on_whole_text(event, signal),
            Item::DoneMarker => self.done(now),
            Item::Error => self.fail(Failure::Because(Cause::ErrorInReply)),
            Item::Malformed => {
                self.text_is_partial |= self.timeline.done.is_none();
                self.fail(Failure::Because(Cause::InvalidJson));
            }
            Item::TooDeep => {
                signal(Signal::Lost(Loss::JsonTooDeep));
                self.give_up(Cause::JsonTooDeep);
            }
            Item::Foreign => self.foreign = true,
        }
    }

    fn done(&mut self, now: Duration) {
        self.timeline.done.get_or_insert(now);
    }

    fn event(&mut self, event: &mut Event, now: Duration, signal: &mut dyn FnMut(Signal<'_>)) {
        self.recognised |= event.recognised;
        self.foreign |= !event.recognised;
        if self.model.is_none() {
            self.model = short_text::to_string(&event.model);
            if let Some(model) = &self.model {
                signal(Signal::Model(model));
            }
        }
        if self.id.is_none() {
            self.id = short_text::to_string(&event.id);
        }
        if self.done_is_provisional && event.choices().iter().any(|choice| self.is_new(choice)) {
            self.timeline.done = None;
            self.done_is_provisional = false;
        }
        // Counts and timings may still follow the done signal; nothing else matters by then.
        if self.timeline.done.is_none() {
            self.content(event, now, signal);
        }
        self.usage(event);
        if !event.timings.is_empty() || !event.server_timing.is_empty() {
            self.server = server_timings::from_event(event).or(self.server);
        }
    }

    fn is_new(&self, choice: &Choice) -> bool {
        let seen = self.progress.get(choice.index).is_some_and(|progress| progress.seen);
        !seen && (choice.has_output() || choice.finished)
    }

    fn content(&mut self, event: &mut Event, now: Duration, signal: &mut dyn FnMut(Signal<'_>)) {
        if event.text_overflowed {
            self.text_is_partial = true;
            signal(Signal::Lost(Loss::EventTooLarge));
        }
        if !event.streamed {
            self.hand_on_whole_text(event, signal);
            for (position, choice) in event.choices_mut().iter_mut().enumerate() {
                choice.index = self.elements + position;
            }
            self.elements += 1;
        }
        let mut any_output = false;
        for choice in event.choices() {
            any_output |= self.choice(choice, event, now, signal);
        }
        if any_output {
            self.tally.output(!self.has_output);
            self.has_output = true;
            self.timeline.output_events += 1;
        }
        if !event.finish_reason.is_empty() {
            self.finish_reason = short_text::to_string(&event.finish_reason);
        }
        if event.error {
            self.fail(Failure::Because(Cause::ErrorInReply));
        }
        match event.done {
            _ if !event.streamed => {}
            Done::Stream => self.done(now),
            Done::EachChoice if self.all_choices_finished() => {
                self.done(now);
                self.done_is_provisional = true;
            }
            _ => {}
        }
    }

    /// Takes in one choice of `event`, and says whether it brought new output.
    fn choice(&mut self, choice: &Choice, event: &Event, now: Duration, signal: &mut dyn FnMut(Signal<'_>)) -> bool {
        if !choice.has_output() && !choice.finished {
            return false;
        }
        let index = (choice.index < MAX_CHOICES).then_some(choice.index);
        if (index.is_none() || event.choices_overflowed) && !self.too_many_choices {
            self.too_many_choices = true;
            self.text_is_partial = true;
            signal(Signal::Lost(Loss::TooManyChoices));
        }
        let repeated = index.map_or(0, |index| self.advance(index, choice, event.cumulative));
        if choice.length <= repeated && !choice.opaque {
            return false;
        }
        self.has_raw_reasoning |= choice.reasoning;
        self.has_summary |= choice.summary;
        self.text_is_partial |= choice.opaque;
        if event.streamed {
            self.timeline.output(index, choice.answer, now, signal);
            let text = choice.text.get(repeated..).unwrap_or_default();
            if let Some(index) = index
                && !text.is_empty()
                && !choice.opaque
            {
                signal(Signal::Text { choice: index, text });
            }
        }
        true
    }

    /// Notes a choice's progress, and returns how many bytes of its text were seen before.
    fn advance(&mut self, index: usize, choice: &Choice, cumulative: Cumulative) -> usize {
        if self.progress.len() <= index {
            self.progress.resize(index + 1, ChoiceProgress::default());
        }
        let progress = &mut self.progress[index];
        self.choices += usize::from(!progress.seen);
        self.finished_choices += usize::from(choice.finished && !progress.finished);
        progress.seen = true;
        progress.finished |= choice.finished;
        progress.text.advance(choice, cumulative)
    }

    fn hand_on_whole_text(&mut self, event: &mut Event, signal: &mut dyn FnMut(Signal<'_>)) {
        event.drain_text(|position, text| {
            let choice = self.elements + position;
            if choice < MAX_CHOICES {
                signal(Signal::Text { choice, text });
            }
        });
    }

    fn usage(&mut self, event: &Event) {
        let mut usage = event.usage;
        // A whole reply may be an array, with a count in each element.
        if !event.streamed && usage.covers == Covers::Request {
            usage.covers = Covers::Event;
        }
        let choice = event.choices().first().map_or(0, |choice| choice.index);
        self.tally.report(usage, choice, self.choices);
    }
}
