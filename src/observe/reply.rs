//! What the events of one reply add up to.

use std::collections::BTreeSet;
use std::time::Duration;

use super::banner::Banner;
use super::cumulative::TextSoFar;
use super::event::{ByChoice, Choice, Cumulative, Done, Event, MAX_CHOICES, Repeats};
use super::message::Parsed;
use super::names::Names;
use super::request::Description;
use super::tally::Tally;
use super::think::Thinking;
use super::timeline::Timeline;
use super::unseen::{Pauses, ReasoningSeen, Shown};
use super::update::{Listener, Loss};
use super::usage::{Covers, Usage};
use super::work::Work;
use super::{server_timings, short_text, words};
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
    thinking: Thinking,
}

#[derive(Debug, Default)]
pub(super) struct Reply {
    pub timeline: Timeline,
    pub tally: Tally,
    pub failure: Option<Failure>,
    pub unreadable_header: Option<String>,
    /// The status of the error that failed it, if that came before any output and is the caller's mistake.
    pub refusal_status: Option<u16>,
    pub names: Names,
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
    pub text_bytes: u64,
    /// Whether it reads a response again. The events then come as fast as they can be sent, so none is timed.
    is_replay: bool,
    /// Whether another read of the response may have had its tokens counted.
    is_background: bool,
    banner: Banner,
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
    /// Call it before any of the body is read.
    pub fn answers(&mut self, request: &Description) {
        self.is_replay = request.resumes.is_some();
        self.is_background = request.is_background();
        // A prefill leg's first token is no caller's TTFT.
        self.timeline.is_withheld = request.may_be_prefill_leg();
    }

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
    pub fn tokens_so_far(&self) -> Option<u64> {
        if self.has_output { self.tally.count() } else { None }
    }

    /// The same, if the record is sure to add at least that many to the callers' tokens.
    pub fn running_tokens(&self) -> Option<u64> {
        if self.is_background || self.timeline.is_withheld { None } else { self.tokens_so_far() }
    }

    /// Whether it ended as a prefill server ends a reply: at a limit of one token for each choice.
    pub fn ends_after_prefill(&self) -> bool {
        self.finish_reason.is_some() && !self.goes_beyond_prefill()
    }

    fn goes_beyond_prefill(&self) -> bool {
        let tokens = self.timeline.output_events.max(self.tally.count().unwrap_or(0));
        tokens > self.choices.max(1) as u64
            || self.finish_reason.as_ref().is_some_and(|reason| !words::means_token_limit(reason.as_bytes()))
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
            Parsed::DoneMarker => {
                self.take_doubtful_as_output(listener);
                self.done(now, listener);
            }
            Parsed::Progress(tokens) => {
                if self.failure.is_none() && self.work.prefill_advances(tokens) {
                    self.timeline.last_work = Some(now);
                }
            }
            Parsed::Audio => {
                self.has_output = true;
                self.timeline.output_events += 1;
                self.timeline.output(None, true, now, listener);
                self.timeline.answer(now, listener);
            }
            Parsed::Bytes => {
                self.has_output = true;
                self.timeline.last_work = Some(now);
            }
            Parsed::Error(refusal_status) => {
                self.take_back_provisional_done();
                self.error(refusal_status);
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

    fn error(&mut self, refusal_status: Option<u16>) {
        // A server that has begun to answer has accepted the request, whatever it calls the error.
        if self.failure.is_none() && self.timeline.done.is_none() && !self.has_output {
            self.refusal_status = refusal_status;
        }
        self.fail(Failure::Because(Cause::ErrorInReply));
    }

    fn done(&mut self, now: Duration, listener: &mut dyn Listener) {
        if let Some(since) = self.progress.iter().filter_map(|progress| progress.thinking.undecided_since()).min() {
            self.timeline.answer(since, listener);
        }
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
        if event.is_keep_alive() || (!self.has_output && self.may_be_banner(event, now, listener)) {
            return;
        }
        self.names.read(event, listener);
        if self.done_is_provisional && (event.error || event.choices().iter().any(|choice| self.goes_on(choice))) {
            self.take_back_provisional_done();
        }
        // Counts and timings may still follow the done signal; nothing else matters by then.
        if self.timeline.done.is_none() {
            self.content(event, now, listener);
        }
        self.usage(event);
        if self.timeline.is_withheld && self.goes_beyond_prefill() {
            self.timeline.release(listener);
        }
        if !event.timings.is_empty() || !event.server_timing.is_empty() {
            self.server = server_timings::from_event(event).or(self.server);
        }
    }

    /// For an event before any output. One that is not held settles what is in doubt.
    fn may_be_banner(&mut self, event: &Event, now: Duration, listener: &mut dyn Listener) -> bool {
        if !event.is_anonymous {
            self.banner.in_doubt = None;
            return false;
        }
        match event.choices() {
            _ if !event.streamed || event.error || self.timeline.done.is_some() => {}
            [choice] if choice.reasoning && !choice.answer && !choice.finished && event.usage.output.is_none() => {
                // A hang needs evidence, so text that may be the model's counts as its work.
                if self.banner.hold(&choice.text, now) && self.failure.is_none() {
                    self.timeline.last_work = Some(now);
                }
                return true;
            }
            [choice, ..] if choice.has_output() || choice.finished => self.take_doubtful_as_output(listener),
            _ => {}
        }
        false
    }

    fn take_doubtful_as_output(&mut self, listener: &mut dyn Listener) {
        let Some(held) = self.banner.in_doubt.take() else { return };
        for at in [held.first, held.last] {
            self.timeline.untimed_output(Some(0), false, at, listener);
        }
        self.timeline.output_events += held.events;
        self.reasoning.add_bytes(held.bytes);
        self.tally.output(true, false);
        self.has_output = true;
        self.text_is_partial = true;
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
            self.error(event.refusal_status());
        }
        match event.done {
            Done::Queued => self.give_up(Cause::Queued),
            Done::Unfinished => self.fail(Failure::Because(Cause::NoDoneSignal)),
            _ if !event.streamed => {}
            Done::Stream => self.done(now, listener),
            Done::EachChoice if self.all_choices_finished() => {
                self.done(now, listener);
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
            self.timeline.output((choice.index < MAX_CHOICES).then_some(choice.index), false, earlier, listener);
            self.timeline.answer(earlier, listener);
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
        if choice.length <= repeated && !choice.opaque && !choice.media {
            return false;
        }
        self.reasoning.add(choice);
        self.text_is_partial |= choice.opaque;
        self.text_bytes += choice.length.saturating_sub(repeated) as u64;
        if event.streamed && !self.is_replay {
            let text = choice.text.get(repeated..).unwrap_or_default();
            if self.timeline.is_withheld && self.timeline.output_events >= self.choices as u64 {
                self.timeline.release(listener);
            }
            self.timeline.output(index, choice.is_only_media(), now, listener);
            if choice.answer && self.timeline.first_answer.is_none() {
                self.find_answer(index, choice, text, now, listener);
            }
            if let Some(index) = index
                && !text.is_empty()
                && !choice.opaque
            {
                listener.text(index, text);
            }
        }
        true
    }

    fn find_answer(
        &mut self,
        index: Option<usize>,
        choice: &Choice,
        text: &[u8],
        now: Duration,
        listener: &mut dyn Listener,
    ) {
        // Text may have the reasoning in it, unless the server sets reasoning apart.
        let is_plain_text = !text.is_empty() && !choice.opaque && self.reasoning.shown(0) == Shown::Nothing;
        let began = match index {
            Some(index) if is_plain_text => self.progress[index].thinking.read(text, now),
            _ => Some(now),
        };
        if let Some(at) = began {
            self.timeline.answer(at, listener);
        }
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
