//! One event, in the terms that all APIs share. The scanner fills it; it is reused, not reallocated.

use std::ops::Range;

use smallvec::SmallVec;

use super::field::{Field, Flag, OutputKind, Timing};
use super::json::Value;
use super::refusal::ErrorDetails;
use super::usage::{Passes, Usage};
use super::{short_text, words};

/// Output text beyond this much in one event is timed, but not kept for the tokenizer.
pub const MAX_EVENT_TEXT: usize = 1 << 20;
/// Choices with an index from here on are timed as output, but have no gaps or counts of their own.
pub const MAX_CHOICES: usize = 1024;

/// Nearly every reply has one choice, so that one needs no allocation of its own.
pub type ByChoice<T> = SmallVec<[T; 1]>;

/// Whether an event is the API's done signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Done {
    #[default]
    No,
    Stream,
    /// The stream is done once every choice has finished.
    EachChoice,
    /// A whole reply says that it was cut short.
    Unfinished,
    /// A whole reply says that the work is still to be done.
    Queued,
}

/// Some APIs send output in pieces, and then again whole. The repeat is output only if the pieces never came.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Repeats {
    #[default]
    Nothing,
    /// What came since the last event that opened an item.
    Item,
    Reply,
}

/// Some servers resend all the text so far in each event. This is the API's hint that it does;
/// comparing the text decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cumulative {
    #[default]
    Never,
    Possibly,
    Probably,
}

/// An event shows that the server is doing work that gives no output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// The server ran a tool.
    Tool,
    /// The model reasoned. Only the whole reply tells whether that was shown.
    Reasoning,
    RedactedReasoning,
    /// The model summed up the conversation, in tokens that are counted with the rest.
    Compaction,
}

#[derive(Debug, Default)]
pub struct Choice {
    pub index: usize,
    /// The output text, unless there was too much to keep. Mostly it is one short token.
    pub text: SmallVec<[u8; 16]>,
    /// The length of the output text, kept or not.
    pub length: usize,
    pub answer: bool,
    pub reasoning: bool,
    pub summary: bool,
    pub opaque: bool,
    pub media: bool,
    pub finished: bool,
    pub has_tool_result: bool,
    pub token_ids: u64,
    /// Which of their spellings came first.
    answer_spelling: Option<u8>,
    reasoning_spelling: Option<u8>,
}

impl Choice {
    pub fn has_output(&self) -> bool {
        self.answer || self.reasoning || self.summary || self.opaque
    }

    /// Says what the text is, or with `None` that it is not output after all.
    pub fn classify(&mut self, output: Option<OutputKind>) {
        let had_output = self.has_output();
        self.answer = false;
        self.reasoning = false;
        self.summary = false;
        match output {
            Some(output) if had_output => self.mark(output),
            _ => {
                self.text.clear();
                self.length = 0;
                self.opaque = false;
                self.media = false;
            }
        }
    }

    pub fn mark_opaque(&mut self) {
        self.answer = true;
        self.opaque = true;
    }

    pub fn mark_media(&mut self) {
        self.mark_opaque();
        self.media = true;
    }

    /// What was read as text is media in base64.
    pub fn reread_as_media(&mut self) {
        self.media |= self.length > 0;
        self.text.clear();
        self.length = 0;
    }

    /// Whether its output is media and nothing else.
    pub fn is_only_media(&self) -> bool {
        self.media && self.length == 0
    }

    fn mark(&mut self, output: OutputKind) {
        match output {
            OutputKind::Answer => self.answer = true,
            OutputKind::Reasoning => self.reasoning = true,
            OutputKind::Summary => self.summary = true,
        }
    }
}

#[derive(Debug, Default)]
pub struct Event {
    /// False for a reply that comes whole.
    pub streamed: bool,
    /// Whether it is an element of a body that is one JSON array.
    pub is_element: bool,
    /// Whether any field showed that the event is of this API.
    pub recognised: bool,
    pub error: bool,
    /// Few events have any, so they take no room in the rest. So too with `passes`.
    error_details: Option<Box<ErrorDetails>>,
    pub passes: Option<Box<Passes>>,
    /// Whether it lacks all that an event of this API says of itself: an id, a model, a type and an index.
    pub is_anonymous: bool,
    /// Whether it says in so many words that the model has done more work.
    pub reports_work: bool,
    pub done: Done,
    pub cumulative: Cumulative,
    pub repeats: Repeats,
    pub opens_item: bool,
    /// The number of the item that the event belongs to.
    pub item: Option<usize>,
    pub pause: Option<Pause>,
    pub has_results: bool,
    /// Whether its token ids are output if the reply has no text.
    pub ids_may_be_output: bool,
    pub text_overflowed: bool,
    pub choices_overflowed: bool,
    pub usage: Usage,
    pub progress: u64,
    pub timings: Vec<(Timing, f64)>,
    pub kind: Vec<u8>,
    pub status: Vec<u8>,
    /// That of the latest part.
    pub part_type: Vec<u8>,
    pub modality: Vec<u8>,
    pub id: Vec<u8>,
    pub model: Vec<u8>,
    pub finish_reason: Vec<u8>,
    pub server_timing: Vec<u8>,
    /// One bit for each `Flag`.
    flags: u8,
    part_has_text: bool,
    part_is_thought: bool,
    kept_text: usize,
    text_pieces: usize,
    /// Where in memory the scanner found the latest piece of text. `Pattern` cuts its hole there.
    text_source: Range<usize>,
    choices: ByChoice<Choice>,
}

impl Event {
    pub fn new(streamed: bool) -> Self {
        Self { streamed, ..Self::default() }
    }

    pub fn choices(&self) -> &[Choice] {
        &self.choices
    }

    pub fn choices_mut(&mut self) -> &mut [Choice] {
        &mut self.choices
    }

    /// The choice being read, or the only one.
    pub fn choice(&mut self) -> &mut Choice {
        if self.choices.is_empty() {
            self.next_choice();
        }
        let last = self.choices.len() - 1;
        &mut self.choices[last]
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.flags & (1 << flag as u8) != 0
    }

    /// The status that its error stands for, if that puts it down to the caller.
    pub fn refusal_status(&self) -> Option<u16> {
        self.error_details.as_ref()?.refusal_status()
    }

    /// Whether a gateway sent it only to keep the connection open, and named it so.
    pub fn is_keep_alive(&self) -> bool {
        let is_idle = |choice: &Choice| !choice.finished && !choice.opaque && choice.text.trim_ascii().is_empty();
        (words::means_keep_alive(&self.id) || words::means_keep_alive(&self.model))
            && self.streamed
            && !self.error
            && self.done != Done::Stream
            && self.usage.output.unwrap_or(0) == 0
            && self.choices.iter().all(is_idle)
    }

    pub fn timing(&self, wanted: Timing) -> Option<f64> {
        self.timings.iter().find(|(timing, _)| *timing == wanted).map(|&(_, value)| value)
    }

    /// Where the event's output lay in memory, if that is one piece of text for one choice.
    pub fn lone_text(&self) -> Option<Range<usize>> {
        let is_lone = self.text_pieces == 1 && matches!(self.choices(), [choice] if choice.length > 0);
        is_lone.then(|| self.text_source.clone())
    }

    /// Makes this the event that it would be with `text` as its lone text.
    pub fn replace_text(&mut self, text: &[u8]) {
        let choice = self.choice();
        choice.text.clear();
        choice.text.extend_from_slice(text);
        choice.length = text.len();
    }

    /// Hands out the text read so far, by position in the event, so that a whole reply is not held.
    pub fn drain_text(&mut self, mut take: impl FnMut(usize, &[u8])) {
        self.kept_text = 0;
        for (position, choice) in self.choices_mut().iter_mut().enumerate() {
            if !choice.text.is_empty() {
                take(position, &choice.text);
                choice.text = SmallVec::new();
            }
        }
    }

    /// Makes ready for the next event, keeping the buffers.
    pub fn clear(&mut self) {
        self.choices.clear();
        for name in [&mut self.kind, &mut self.id, &mut self.model, &mut self.finish_reason, &mut self.server_timing] {
            name.clear();
        }
        self.status.clear();
        self.part_type.clear();
        self.timings.clear();
        self.is_element = false;
        self.recognised = false;
        self.error = false;
        self.error_details = None;
        self.passes = None;
        self.is_anonymous = false;
        self.reports_work = false;
        self.modality.clear();
        self.done = Done::No;
        self.cumulative = Cumulative::Never;
        self.text_overflowed = false;
        self.choices_overflowed = false;
        self.usage = Usage::default();
        self.progress = 0;
        self.repeats = Repeats::Nothing;
        self.opens_item = false;
        self.item = None;
        self.pause = None;
        self.has_results = false;
        self.ids_may_be_output = false;
        self.flags = 0;
        self.kept_text = 0;
        self.text_pieces = 0;
    }

    /// Takes in what the scanner found.
    pub fn set(&mut self, field: Field, value: Value<'_>) {
        self.recognised |= match field {
            Field::Id | Field::Model | Field::Kind | Field::Status | Field::Index | Field::ItemIndex => false,
            Field::Error | Field::ErrorDetail(_) | Field::Modality => false,
            // A server spells these alike in all its APIs. Only in a stream are they an event by themselves.
            Field::Tokens(_) | Field::Timing(_) => self.streamed,
            _ => true,
        };
        match (field, value) {
            (Field::Id, _) => short_text::collect(&mut self.id, value),
            (Field::Model, _) => short_text::collect(&mut self.model, value),
            (Field::Kind, _) => short_text::collect(&mut self.kind, value),
            (Field::ServerTiming, _) => short_text::collect(&mut self.server_timing, value),
            (Field::Status, _) => short_text::collect(&mut self.status, value),
            (Field::PartType, _) => short_text::collect(&mut self.part_type, value),
            (Field::FinishReason, Value::StringEnd) => self.finish_choice(),
            // Protocol buffers may write an enum as its number.
            (Field::FinishReason, Value::Number(number)) => {
                self.finish_reason = (number as i64).to_string().into_bytes();
                self.finish_choice();
            }
            (Field::FinishReason, _) => short_text::collect(&mut self.finish_reason, value),
            (Field::Error, _) => self.error |= is_truthy(value),
            (Field::ErrorDetail(detail), _) => self.error_details.get_or_insert_default().set(detail, value),
            (Field::Modality, _) => short_text::collect(&mut self.modality, value),
            (Field::Media, _) if is_truthy(value) => self.choice().mark_media(),
            (Field::Pass, Value::Close { .. }) => self.passes.get_or_insert_default().end_pass(),
            (Field::PassType, _) => short_text::collect(&mut self.passes.get_or_insert_default().kind, value),
            (Field::Opaque, _) if is_truthy(value) => self.choice().mark_opaque(),
            (Field::ToolResult, _) if is_truthy(value) => {
                self.choice().has_tool_result = true;
                self.pause = Some(Pause::Tool);
            }
            (Field::Results, _) => self.has_results |= is_truthy(value),
            (Field::Choice, Value::Open) => self.next_choice(),
            (Field::Index, Value::Number(index)) => {
                self.choice().index = index as usize;
                self.flags |= 1 << Flag::HasIndex as u8;
            }
            (Field::ItemIndex, Value::Number(index)) => self.item = Some(index as usize),
            (Field::Text(_), Value::StringStart) => self.flags |= 1 << Flag::HasText as u8,
            (Field::Text(output), Value::Text(text)) => self.add_text(Some(output), text),
            (Field::Spelling(output, spelling), Value::Text(text)) => self.add_spelling(output, spelling, text),
            (Field::TextOfNextChoice, Value::StringStart) => {
                self.next_choice();
                self.choice().index = self.choices.len() - 1;
            }
            (Field::TextOfNextChoice, Value::Text(text)) => self.add_text(Some(OutputKind::Answer), text),
            (Field::Part, Value::Open) => {
                self.part_type.clear();
                self.part_has_text = false;
                self.part_is_thought = false;
            }
            (Field::PartText, Value::Text(text)) => {
                self.part_has_text = true;
                self.add_text(None, text);
            }
            (Field::Thought, Value::Bool(thought)) => self.part_is_thought = thought,
            (Field::Part, Value::Close { .. }) => self.close_part(),
            (Field::Flag(Flag::Last), Value::Bool(false)) => self.flags |= 1 << Flag::NotLast as u8,
            (Field::Flag(flag), Value::Bool(true) | Value::StringStart) => self.flags |= 1 << flag as u8,
            (_, Value::Number(number)) if number >= 0.0 => self.set_number(field, number),
            _ => {}
        }
    }

    fn set_number(&mut self, field: Field, number: f64) {
        // No real count comes near this, and sums of such counts can't overflow.
        let count = (number <= f64::from(u32::MAX)).then_some(number as u64);
        match field {
            Field::Tokens(which) => self.usage.set(which, count),
            Field::PassTokens(which) => self.passes.get_or_insert_default().latest.set(which, count),
            Field::MoreOutputTokens => {
                self.usage.output = count.map(|count| count.saturating_add(self.usage.output.unwrap_or(0)))
            }
            Field::Progress => self.progress = count.unwrap_or(0),
            Field::TokenId => self.choice().token_ids += 1,
            Field::Timing(timing) if count.is_some() || timing.is_nanoseconds() => {
                self.timings.retain(|(earlier, _)| *earlier != timing);
                self.timings.push((timing, number));
            }
            _ => {}
        }
    }

    fn next_choice(&mut self) {
        if self.choices.len() == MAX_CHOICES {
            self.choices_overflowed = true;
        } else {
            self.choices.push(Choice::default());
        }
    }

    /// Each reason is judged as it ends, since that of the event's next choice replaces it.
    fn finish_choice(&mut self) {
        if words::means_unfinished(&self.finish_reason) {
            self.finish_reason.clear();
        } else {
            self.choice().finished = true;
            self.error |= words::means_failure(&self.finish_reason);
        }
    }

    fn close_part(&mut self) {
        if !self.part_has_text {
            if words::is_tool_call(&self.part_type) || words::is_compaction(&self.part_type) {
                self.choice().mark_opaque();
            }
        } else if self.part_is_thought {
            self.choice().mark(OutputKind::Summary);
        } else if words::is_reasoning(&self.part_type) {
            self.choice().mark(OutputKind::Reasoning);
        } else {
            self.choice().mark(OutputKind::Answer);
        }
    }

    fn add_spelling(&mut self, output: OutputKind, spelling: u8, text: &[u8]) {
        let choice = self.choice();
        // Even a spelling that is passed over may tell that the text is a summary.
        choice.mark(output);
        let first = match output {
            OutputKind::Answer => &mut choice.answer_spelling,
            OutputKind::Reasoning | OutputKind::Summary => &mut choice.reasoning_spelling,
        };
        if *first.get_or_insert(spelling) == spelling {
            self.add_text(None, text);
        }
    }

    fn add_text(&mut self, output: Option<OutputKind>, text: &[u8]) {
        self.text_pieces = self.text_pieces.saturating_add(1);
        self.text_source = text.as_ptr().addr()..text.as_ptr_range().end.addr();
        self.kept_text = self.kept_text.saturating_add(text.len());
        self.text_overflowed |= self.kept_text > MAX_EVENT_TEXT;
        let keep = !self.text_overflowed;
        let choice = self.choice();
        choice.length = choice.length.saturating_add(text.len());
        if keep {
            choice.text.extend_from_slice(text);
        }
        if let Some(output) = output {
            choice.mark(output);
        }
    }
}

fn is_truthy(value: Value<'_>) -> bool {
    matches!(value, Value::Text(_) | Value::Bool(true) | Value::Close { empty: false })
}
