//! One event, in the terms that all APIs share. The scanner fills it; it is reused, not reallocated.

use std::ops::Range;

use super::json::Value;
use super::server_timings::Timing;

/// Output text beyond this much in one event is timed, but not kept for the tokenizer.
pub const MAX_EVENT_TEXT: usize = 1 << 20;
/// Choices with an index from here on are timed as output, but have no gaps or counts of their own.
pub const MAX_CHOICES: usize = 1024;
/// Model names, ids and other short strings are cut to this many bytes.
pub const MAX_NAME: usize = 256;

/// What the value at a path means. Each API is mostly a table of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    /// Has no meaning of its own, but shows that the event is of this API.
    Marker,
    Id,
    Model,
    /// The event's type. It replaces the SSE event name.
    Kind,
    /// An error, unless null, false or empty.
    Error,
    /// An object that holds one choice. Without one, the whole event is a single choice.
    Choice,
    Index,
    Text(Output),
    /// Reasoning has several spellings, and some servers send two. The first in a choice is read.
    Reasoning {
        spelling: u8,
    },
    /// Each element is the text of one choice.
    TextOfNextChoice,
    /// Output that is not text, such as audio or a tool call's arguments as an object.
    Opaque,
    /// An object whose `PartText` is a summary of reasoning if its `Thought` is true, else answer.
    Part,
    PartText,
    Thought,
    /// Set by `true` or by any string. Its meaning is the API's.
    Flag(Flag),
    FinishReason,
    OutputTokens,
    /// One of several counts that add up to `OutputTokens`.
    MoreOutputTokens,
    InputTokens,
    /// Input tokens that `InputTokens` leaves out.
    CachedTokens,
    ReasoningTokens,
    /// One element of a list of token ids.
    TokenId,
    Timing(Timing),
    /// The value of a `Server-Timing` header, sent in the body.
    ServerTiming,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// Answer text or a tool call.
    Answer,
    Reasoning,
    /// A summary of reasoning, whose length says nothing about the reasoning tokens.
    Summary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Last,
    Special,
    /// Set by any `Text` field, even an empty one.
    HasText,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Done {
    #[default]
    No,
    Stream,
    /// The stream is done once every choice has finished.
    EachChoice,
}

/// Whether an event's text begins with all of its choice's earlier text. The text has the last word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cumulative {
    #[default]
    Never,
    Possibly,
    Probably,
}

/// What an event's `output` count covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Covers {
    /// All choices so far.
    #[default]
    Request,
    /// The event's own choice so far.
    Choice,
    /// One whole choice, without saying which.
    FinishedChoice,
    /// This event alone.
    Event,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub output: Option<u64>,
    pub covers: Covers,
    pub input: Option<u64>,
    pub cached: Option<u64>,
    pub reasoning: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Choice {
    pub index: usize,
    /// The output text, unless there was too much to keep.
    pub text: Vec<u8>,
    /// The length of the output text, kept or not.
    pub length: usize,
    pub answer: bool,
    pub reasoning: bool,
    pub summary: bool,
    pub opaque: bool,
    pub finished: bool,
    spelling: Option<u8>,
}

impl Choice {
    pub fn has_output(&self) -> bool {
        self.answer || self.reasoning || self.summary
    }

    /// Says what the text is, or with `None` that it is not output after all.
    pub fn classify(&mut self, output: Option<Output>) {
        let had_output = self.has_output();
        (self.answer, self.reasoning, self.summary) = (false, false, false);
        match output {
            Some(output) if had_output => self.mark(output),
            _ => {
                self.text.clear();
                (self.length, self.opaque) = (0, false);
            }
        }
    }

    pub fn mark_opaque(&mut self) {
        (self.answer, self.opaque) = (true, true);
    }

    fn mark(&mut self, output: Output) {
        match output {
            Output::Answer => self.answer = true,
            Output::Reasoning => self.reasoning = true,
            Output::Summary => self.summary = true,
        }
    }
}

#[derive(Debug, Default)]
pub struct Event {
    /// False for a reply that comes whole.
    pub streamed: bool,
    /// Whether any field showed that the event is of this API.
    pub recognised: bool,
    pub error: bool,
    pub done: Done,
    pub cumulative: Cumulative,
    pub text_overflowed: bool,
    pub choices_overflowed: bool,
    pub usage: Usage,
    pub token_ids: u64,
    pub timings: Vec<(Timing, f64)>,
    pub kind: Vec<u8>,
    pub id: Vec<u8>,
    pub model: Vec<u8>,
    pub finish_reason: Vec<u8>,
    pub server_timing: Vec<u8>,
    flags: u8,
    part_has_text: bool,
    part_is_thought: bool,
    kept_text: usize,
    text_pieces: usize,
    /// The addresses of the latest piece, as the scanner gave it.
    text_source: Range<usize>,
    /// Only the first `used` belong to this event; the rest keep their buffers for the next.
    choices: Vec<Choice>,
    used: usize,
}

impl Event {
    pub fn choices(&self) -> &[Choice] {
        &self.choices[..self.used]
    }

    pub fn choices_mut(&mut self) -> &mut [Choice] {
        &mut self.choices[..self.used]
    }

    /// The choice being read, or the only one.
    pub fn choice(&mut self) -> &mut Choice {
        if self.used == 0 {
            self.next_choice();
        }
        &mut self.choices[self.used - 1]
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.flags & (1 << flag as u8) != 0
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
                choice.text = Vec::new();
            }
        }
    }

    pub fn clear(&mut self) {
        const ORDINARY_TEXT: usize = 256;
        for choice in self.choices_mut() {
            choice.text = std::mem::take(choice).text;
            choice.text.clear();
            choice.text.shrink_to(ORDINARY_TEXT);
        }
        for name in [&mut self.kind, &mut self.id, &mut self.model, &mut self.finish_reason, &mut self.server_timing] {
            name.clear();
        }
        self.timings.clear();
        (self.recognised, self.error, self.cumulative) = (false, false, Cumulative::Never);
        (self.text_overflowed, self.choices_overflowed) = (false, false);
        (self.done, self.usage) = (Done::No, Usage::default());
        (self.token_ids, self.flags, self.kept_text, self.text_pieces, self.used) = (0, 0, 0, 0, 0);
    }

    /// Takes in what the scanner found.
    pub fn set(&mut self, field: Field, value: Value<'_>) {
        self.recognised |= !matches!(field, Field::Id | Field::Model | Field::Kind | Field::Index | Field::Error);
        match (field, value) {
            (Field::Id, _) => set_name(&mut self.id, value),
            (Field::Model, _) => set_name(&mut self.model, value),
            (Field::Kind, _) => set_name(&mut self.kind, value),
            (Field::ServerTiming, _) => set_name(&mut self.server_timing, value),
            (Field::FinishReason, _) => {
                set_name(&mut self.finish_reason, value);
                self.choice().finished |= matches!(value, Value::Text(_));
            }
            (Field::Error, _) => self.error |= is_truthy(value),
            (Field::Opaque, _) if is_truthy(value) => self.choice().mark_opaque(),
            (Field::Choice, Value::Open) => self.next_choice(),
            (Field::Index, Value::Number(index)) => self.choice().index = index as usize,
            (Field::Text(_), Value::StringStart) => self.flags |= 1 << Flag::HasText as u8,
            (Field::Text(output), Value::Text(text)) => self.add_text(Some(output), text),
            (Field::Reasoning { spelling }, Value::Text(text)) => self.add_reasoning(spelling, text),
            (Field::TextOfNextChoice, Value::StringStart) => {
                self.next_choice();
                self.choice().index = self.used - 1;
            }
            (Field::TextOfNextChoice, Value::Text(text)) => self.add_text(Some(Output::Answer), text),
            (Field::Part, Value::Open) => (self.part_has_text, self.part_is_thought) = (false, false),
            (Field::PartText, Value::Text(text)) => {
                self.part_has_text = true;
                self.add_text(None, text);
            }
            (Field::Thought, Value::Bool(thought)) => self.part_is_thought = thought,
            (Field::Part, Value::Close { .. }) if self.part_has_text => {
                let output = if self.part_is_thought { Output::Summary } else { Output::Answer };
                self.choice().mark(output);
            }
            (Field::Flag(flag), Value::Bool(true) | Value::StringStart) => self.flags |= 1 << flag as u8,
            (_, Value::Number(number)) if number >= 0.0 => self.set_number(field, number),
            _ => {}
        }
    }

    fn set_number(&mut self, field: Field, number: f64) {
        // No real count comes near this, and sums of such counts can't overflow.
        let count = (number <= f64::from(u32::MAX)).then_some(number as u64);
        match field {
            Field::OutputTokens => self.usage.output = count,
            Field::MoreOutputTokens => {
                self.usage.output = count.map(|count| count.saturating_add(self.usage.output.unwrap_or(0)))
            }
            Field::InputTokens => self.usage.input = count,
            Field::CachedTokens => {
                self.usage.cached = count.map(|count| count.saturating_add(self.usage.cached.unwrap_or(0)))
            }
            Field::ReasoningTokens => self.usage.reasoning = count,
            Field::TokenId => self.token_ids += 1,
            Field::Timing(timing) if count.is_some() || timing.is_nanoseconds() => {
                self.timings.retain(|(earlier, _)| *earlier != timing);
                self.timings.push((timing, number));
            }
            _ => {}
        }
    }

    fn next_choice(&mut self) {
        if self.used == MAX_CHOICES {
            self.choices_overflowed = true;
            return;
        }
        if self.used == self.choices.len() {
            self.choices.reserve_exact(self.used.max(1));
            self.choices.push(Choice::default());
        }
        self.used += 1;
    }

    fn add_reasoning(&mut self, spelling: u8, text: &[u8]) {
        if *self.choice().spelling.get_or_insert(spelling) == spelling {
            self.add_text(Some(Output::Reasoning), text);
        }
    }

    fn add_text(&mut self, output: Option<Output>, text: &[u8]) {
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

/// Collects a short string. The last one that the scanner reports wins.
pub fn set_name(name: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::StringStart => name.clear(),
        Value::Text(text) => name.extend_from_slice(&text[..text.len().min(MAX_NAME - name.len())]),
        _ => {}
    }
}

/// A short string as text, or `None` if it is empty.
pub fn name_text(name: &[u8]) -> Option<String> {
    let name = &name[..name.len().min(MAX_NAME)];
    (!name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
}
