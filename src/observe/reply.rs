//! What the events of one reply add up to.

use std::time::Duration;

use super::cumulative::TextSoFar;
use super::event::{Choice, Covers, Cumulative, Done, Event, MAX_CHOICES, Usage, name_text};
use super::reader::Item;
use super::tally::Tally;
use super::timeline::Timeline;
use super::{Loss, Signal, server_timings};
use crate::record::{Outcome, ServerTimings};

#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    seen: bool,
    finished: bool,
    text: TextSoFar,
}

#[derive(Debug, Default)]
pub(super) struct Reply {
    pub timeline: Timeline,
    pub tally: Tally,
    pub failure: Option<Outcome>,
    /// Why the outcome is `unmeasured`.
    pub unreadable: Option<String>,
    pub model: Option<String>,
    pub id: Option<String>,
    pub finish_reason: Option<String>,
    pub server: Option<ServerTimings>,
    /// Counts from the headers of a whole reply, for when its body has none.
    pub header_usage: Usage,
    pub has_output: bool,
    has_raw_reasoning: bool,
    pub has_summary: bool,
    /// Some output was not text, or was not kept, so a tokenizer would count too few.
    pub text_is_partial: bool,
    /// Past `MAX_CHOICES`, per-choice figures no longer add up to the request's.
    pub too_many_choices: bool,
    pub choices: usize,
    finished_choices: usize,
    progress: Vec<Progress>,
    /// The done signal only said that the choices so far had finished.
    done_is_provisional: bool,
    recognised: bool,
    foreign: bool,
    /// How many elements of a whole reply that is an array have been read.
    elements: usize,
}

impl Reply {
    pub fn fail(&mut self, outcome: Outcome) {
        if self.timeline.done.is_none() {
            self.failure.get_or_insert(outcome);
        }
    }

    pub fn give_up(&mut self, why: impl Into<String>) {
        self.text_is_partial = true;
        self.unreadable.get_or_insert_with(|| why.into());
        self.fail(Outcome::Unmeasured);
    }

    pub fn all_choices_finished(&self) -> bool {
        self.choices > 0 && self.finished_choices == self.choices
    }

    /// Reasoning tokens that the server reports but did not stream.
    pub fn hidden_tokens(&self) -> Option<u64> {
        let reasoning = self.tally.reasoning?;
        // With more events than other tokens, the reasoning must have come as ordinary text.
        let others = self.tally.count().map(|tokens| tokens.saturating_sub(reasoning));
        let came_as_text = !self.has_summary && others.is_some_and(|others| others < self.timeline.output_events);
        Some(if self.has_raw_reasoning || came_as_text { 0 } else { reasoning })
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
            Item::Error => self.fail(Outcome::StreamError),
            Item::Malformed => {
                self.text_is_partial |= self.timeline.done.is_none();
                self.fail(Outcome::Malformed);
            }
            Item::TooDeep => {
                signal(Signal::Lost(Loss::JsonTooDeep));
                self.give_up("its JSON is nested too deeply");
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
            self.model = name_text(&event.model);
            if let Some(model) = &self.model {
                signal(Signal::Model(model));
            }
        }
        if self.id.is_none() {
            self.id = name_text(&event.id);
        }
        if self.done_is_provisional && event.choices().iter().any(|choice| self.is_new(choice)) {
            (self.timeline.done, self.done_is_provisional) = (None, false);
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
            self.finish_reason = name_text(&event.finish_reason);
        }
        if event.error {
            self.fail(Outcome::StreamError);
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
            (self.too_many_choices, self.text_is_partial) = (true, true);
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
            if let (Some(choice), Some(text @ [_, ..]), false) = (index, choice.text.get(repeated..), choice.opaque) {
                signal(Signal::Text { choice, text });
            }
        }
        true
    }

    /// Notes a choice's progress, and returns how many bytes of its text were seen before.
    fn advance(&mut self, index: usize, choice: &Choice, cumulative: Cumulative) -> usize {
        if self.progress.len() <= index {
            self.progress.resize(index + 1, Progress::default());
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
