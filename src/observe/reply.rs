//! What the events of one reply add up to.

use std::collections::BTreeSet;
use std::time::Duration;

use super::cumulative::TextSoFar;
use super::event::{ByChoice, Choice, Cumulative, Done, Event, MAX_CHOICES, Repeats};
use super::message::Parsed;
use super::tally::Tally;
use super::timeline::Timeline;
use super::unseen::{Pauses, ReasoningSeen};
use super::update::{Listener, Loss, Update};
use super::usage::{Covers, Usage};
use super::work::Work;
use super::{server_timings, short_text};
use crate::record::{Cause, ServerTimings};

/// Items from this number on are taken to close in order.
const MAX_ITEMS: usize = 1024;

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
    pub reasoning: ReasoningSeen,
    pub pauses: Pauses,
    /// Some output was not text, or was not kept, so a tokenizer would count too few.
    pub text_is_partial: bool,
    /// Past `MAX_CHOICES`, per-choice figures no longer add up to the request's.
    pub too_many_choices: bool,
    pub choices: usize,
    work: Work,
    finished_choices: usize,
    progress: ByChoice<ChoiceProgress>,
    /// Some APIs are done when every choice has finished, but don't say how many there are, and let a finished
    /// one go on. Whatever shows that there was more then takes the done signal back.
    done_is_provisional: bool,
    /// Whether output has come in pieces since the latest item opened.
    item_was_streamed: bool,
    /// The numbered items that came in pieces. One may close after the next has opened.
    streamed_items: BTreeSet<usize>,
    /// Whether there was output other than token ids with empty text.
    has_other_output: bool,
    /// When a single token id with no text came, while that is all that has come.
    lone_id: Option<Duration>,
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

    pub fn read(&mut self, parsed: Parsed<'_>, now: Duration, listener: &mut dyn Listener) {
        match parsed {
            Parsed::Event(event) => self.event(event, now, listener),
            Parsed::Partial(event) => self.hand_on_whole_text(event, listener),
            Parsed::DoneMarker => self.done(now),
            Parsed::Audio => {
                self.has_output = true;
                self.timeline.output_events += 1;
                self.timeline.output(None, true, now, listener);
            }
            Parsed::Bytes => {
                self.has_output = true;
                self.timeline.last_work = Some(now);
            }
            Parsed::Error => {
                self.take_back_provisional_done();
                self.fail(Failure::Because(Cause::ErrorInReply));
            }
            Parsed::Malformed => {
                self.text_is_partial |= self.timeline.done.is_none();
                self.fail(Failure::Because(Cause::InvalidJson));
            }
            Parsed::TooDeep => {
                listener.lost(Loss::JsonTooDeep);
                self.give_up(Cause::JsonTooDeep);
            }
            Parsed::Foreign => self.foreign = true,
        }
    }

    fn done(&mut self, now: Duration) {
        self.timeline.done.get_or_insert(now);
    }

    fn take_back_provisional_done(&mut self) {
        if std::mem::take(&mut self.done_is_provisional) {
            self.timeline.done = None;
        }
    }

    fn event(&mut self, event: &mut Event, now: Duration, listener: &mut dyn Listener) {
        self.recognised |= event.recognised;
        self.foreign |= !event.recognised;
        if self.model.is_none() {
            self.model = short_text::to_string(&event.model);
            if let Some(model) = &self.model {
                listener.update(Update::ModelAccepted(model));
            }
        }
        if self.id.is_none() {
            self.id = short_text::to_string(&event.id);
        }
        if self.done_is_provisional && (event.error || event.choices().iter().any(|choice| self.goes_on(choice))) {
            self.take_back_provisional_done();
        }
        // Counts and timings may still follow the done signal; nothing else matters by then.
        if self.timeline.done.is_none() {
            self.content(event, now, listener);
        }
        self.usage(event);
        if !event.timings.is_empty() || !event.server_timing.is_empty() {
            self.server = server_timings::from_event(event).or(self.server);
        }
    }

    fn goes_on(&self, choice: &Choice) -> bool {
        let seen = self.progress.get(choice.index).is_some_and(|progress| progress.seen);
        choice.has_output() || choice.has_tool_result || (choice.finished && !seen)
    }

    fn is_repeat(&self, event: &Event) -> bool {
        match event.repeats {
            Repeats::Nothing => false,
            Repeats::Item => {
                self.item_was_streamed || event.item.is_some_and(|item| self.streamed_items.contains(&item))
            }
            Repeats::Reply => self.has_output,
        }
    }

    fn content(&mut self, event: &mut Event, now: Duration, listener: &mut dyn Listener) {
        if event.text_overflowed {
            self.text_is_partial = true;
            listener.lost(Loss::EventTooLarge);
        }
        if !event.streamed {
            self.hand_on_whole_text(event, listener);
            for (position, choice) in event.choices_mut().iter_mut().enumerate() {
                choice.index = self.elements + position;
            }
            self.elements += 1;
        }
        if self.is_repeat(event) {
            event.choice().classify(None);
        }
        self.has_other_output |= event.choices().iter().any(Choice::has_output);
        if event.ids_may_be_output && !self.has_other_output {
            self.ids_without_text(event, now, listener);
        }
        let mut any_output = event.has_results;
        for choice in event.choices() {
            any_output |= self.choice(choice, event, now, listener);
        }
        if any_output {
            self.tally.output(!self.has_output, event.usage.token_ids > 0);
            self.has_output = true;
            self.timeline.output_events += 1;
            if event.repeats == Repeats::Nothing {
                self.item_was_streamed = true;
                self.streamed_items.extend(event.item.filter(|&item| item < MAX_ITEMS));
            }
        }
        let may_show_work = !event.error && self.failure.is_none();
        if (may_show_work && self.work.advances(event)) || any_output {
            self.timeline.last_work = Some(now);
        }
        self.pauses.event(event.pause, any_output, event.choices().iter().any(|choice| choice.answer), now);
        if event.opens_item {
            self.item_was_streamed = false;
        }
        if !event.finish_reason.is_empty() {
            self.finish_reason = short_text::to_string(&event.finish_reason);
        }
        if event.error {
            self.fail(Failure::Because(Cause::ErrorInReply));
        }
        match event.done {
            Done::Queued => self.give_up(Cause::Queued),
            Done::Unfinished => self.fail(Failure::Because(Cause::NoDoneSignal)),
            _ if !event.streamed => {}
            Done::Stream => self.done(now),
            Done::EachChoice if self.all_choices_finished() => {
                self.done(now);
                self.done_is_provisional = true;
            }
            _ => {}
        }
    }

    /// The id that stops a reply has no text, so one id alone is no output. A second shows that both were.
    fn ids_without_text(&mut self, event: &mut Event, now: Duration, listener: &mut dyn Listener) {
        let streamed = event.streamed;
        let choice = event.choice();
        if choice.token_ids == 0 {
            return;
        }
        if let Some(earlier) = self.lone_id.take() {
            self.timeline.output_events += 1;
            self.timeline.output((choice.index < MAX_CHOICES).then_some(choice.index), true, earlier, listener);
        } else if choice.token_ids == 1 && !self.has_output {
            self.lone_id = streamed.then_some(now);
            return;
        }
        choice.mark_opaque();
    }

    /// Takes in one choice of `event`, and says whether it brought new output.
    fn choice(&mut self, choice: &Choice, event: &Event, now: Duration, listener: &mut dyn Listener) -> bool {
        if !choice.has_output() && !choice.finished && !choice.has_tool_result {
            return false;
        }
        let index = (choice.index < MAX_CHOICES).then_some(choice.index);
        if (index.is_none() || event.choices_overflowed) && !self.too_many_choices {
            self.too_many_choices = true;
            self.text_is_partial = true;
            listener.lost(Loss::TooManyChoices);
        }
        let repeated = index.map_or(0, |index| self.advance(index, choice, event.cumulative));
        if choice.length <= repeated && !choice.opaque {
            return false;
        }
        self.reasoning.add(choice);
        self.text_is_partial |= choice.opaque;
        if event.streamed {
            self.timeline.output(index, choice.answer, now, listener);
            let text = choice.text.get(repeated..).unwrap_or_default();
            if let Some(index) = index
                && !text.is_empty()
                && !choice.opaque
            {
                listener.text(index, text);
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
        // A choice that goes on after its finish reason needs another.
        self.finished_choices += usize::from(choice.finished);
        self.finished_choices -= usize::from(progress.finished);
        progress.seen = true;
        progress.finished = choice.finished;
        progress.text.advance(choice, cumulative)
    }

    fn hand_on_whole_text(&mut self, event: &mut Event, listener: &mut dyn Listener) {
        event.drain_text(|position, text| {
            let choice = self.elements + position;
            if choice < MAX_CHOICES {
                listener.text(choice, text);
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
