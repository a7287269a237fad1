//! Cuts each prompt into messages, so that a chat template and a proxy see the conversation that the log had.
//!
//! A prompt is its shared prefix, then what is left of its conversation's history, then the last reply and a new question.
//! A log does not say where the system text ends. So that is taken to be what first turns share, and to reach past each
//! change that the log places in it.

use super::shape::{PromptShape, Prompts, Role, Segment, SharedPrefix, Text};

/// Enough made-up words to be unlike any others.
const DISTINCT_TOKENS: u32 = 8;

/// What is known of a prompt. Indexes are of earlier outlines, and places are in tokens.
pub(super) struct Outline {
    pub tokens: u32,
    pub prefix: Option<SharedPrefix>,
    pub turn: Option<Turn>,
    /// Whether the input follows conversations. If not, the prompt is one message.
    pub is_followed: bool,
}

/// How a prompt continues a conversation.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub previous: usize,
    pub history: History,
    /// Where the last reply begins.
    pub history_end: u32,
    pub reply_tokens: u32,
    /// Whether the client sent that reply back as the engine wrote it, so that the engine may have it cached.
    pub quotes_reply: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum History {
    Intact,
    /// Where the shared prefix ends, which is in the tools or the system text.
    HeadChanged,
    MessagesChanged,
    /// It has turns that the log lacks.
    Skipped,
}

impl Outline {
    pub fn shared_tokens(&self) -> u32 {
        self.prefix.map_or(0, |prefix| prefix.tokens)
    }
}

/// What later prompts need of an earlier one.
#[derive(Clone, Copy)]
struct Needs {
    least_system: u32,
    most_system: u32,
    /// A turn whose messages have changed is recognised by one that has not, so there must be several.
    several_messages: bool,
}

pub(super) fn lay_out(outlines: &[Outline]) -> Prompts {
    let mut prompts = Prompts::default();
    for (outline, needs) in outlines.iter().zip(needs(outlines)) {
        let rest = rest_of(outline, needs, &prompts);
        prompts.0.push(PromptShape { tokens: outline.tokens, prefix: outline.prefix, rest });
    }
    prompts
}

fn needs(outlines: &[Outline]) -> Vec<Needs> {
    let mut all = vec![Needs { least_system: 0, most_system: u32::MAX, several_messages: false }; outlines.len()];
    for (index, outline) in outlines.iter().enumerate().rev() {
        let shared = outline.shared_tokens();
        let mut own = all[index];
        match outline.turn.map(|turn| turn.history) {
            Some(History::HeadChanged) => own.least_system = own.least_system.max(shared + DISTINCT_TOKENS),
            Some(History::MessagesChanged) => {
                own.most_system = own.most_system.min(shared);
            }
            _ => {}
        }
        all[index] = own;
        if let Some(turn) = outline.turn {
            let previous = &mut all[turn.previous];
            previous.least_system = previous.least_system.max(own.least_system);
            previous.most_system = previous.most_system.min(own.most_system);
            previous.several_messages |= turn.history == History::MessagesChanged;
        }
        if let Some(SharedPrefix { source, .. }) = outline.prefix {
            let are_first_turns = outline.turn.is_none() && outlines[source].turn.is_none();
            let is_system = are_first_turns && shared < outline.tokens && outline.is_followed;
            let least = if is_system { shared } else { own.least_system.min(shared) };
            all[source].least_system = all[source].least_system.max(least);
            if own.most_system <= shared {
                all[source].most_system = all[source].most_system.min(own.most_system);
            }
        }
    }
    all
}

fn rest_of(outline: &Outline, needs: Needs, earlier: &Prompts) -> Vec<Segment> {
    let shared = outline.shared_tokens();
    if shared == outline.tokens {
        return Vec::new();
    }
    // Most turns only add to the one before, and need no look at it.
    let is_after_question = outline.prefix.is_some_and(|prefix| earlier.tokens(prefix.source) == shared);
    let last_role = match outline.prefix {
        Some(_) if is_after_question => Role::User,
        Some(prefix) => earlier.start_of(prefix.source, shared).last().map_or(Role::System, |segment| segment.role),
        None => Role::System,
    };
    let mut draft = Draft { index: earlier.0.len(), segments: Vec::new(), position: shared, last_role };
    let question_start = outline.tokens.saturating_sub(DISTINCT_TOKENS);
    match outline.turn {
        Some(turn) => draft.add_history(turn, outline.tokens, earlier),
        None => {
            draft.fill(Role::System, needs.least_system.min(needs.most_system).min(question_start));
            if needs.several_messages {
                draft.fill(Role::User, question_start.saturating_sub(DISTINCT_TOKENS));
                draft.fill(Role::Assistant, question_start);
            }
        }
    }
    draft.fill(Role::User, outline.tokens);
    if let Some(question) = draft.segments.last_mut() {
        question.asks = true;
    }
    draft.segments
}

/// The segments that follow a prompt's shared prefix.
struct Draft {
    index: usize,
    segments: Vec<Segment>,
    position: u32,
    last_role: Role,
}

impl Draft {
    /// Adds all that comes before the new question, in a prompt of this `length`.
    fn add_history(&mut self, turn: Turn, length: u32, earlier: &Prompts) {
        // A prefix that reaches further already holds the reply.
        if self.position > turn.history_end {
            return;
        }
        // A reply and a question need a token each.
        let latest_end = length.saturating_sub(2);
        let end = turn.history_end.min(latest_end);
        match turn.history {
            History::Intact => {}
            History::Skipped => {
                self.fill(Role::Assistant, (self.position + turn.reply_tokens).min(self.position.midpoint(end)));
                self.fill(Role::User, end);
            }
            History::HeadChanged => self.add_changed(Role::System, earlier.segments(turn.previous), end, latest_end),
            History::MessagesChanged => self.add_changed(Role::User, earlier.segments(turn.previous), end, latest_end),
        }
        let limit = length - (length - self.position).div_ceil(2).min(DISTINCT_TOKENS);
        let reply_end = self.position + turn.reply_tokens;
        if turn.quotes_reply && reply_end <= limit {
            let text = Text::Reply(turn.previous);
            self.push(Segment { role: Role::Assistant, text, offset: 0, tokens: turn.reply_tokens, asks: false });
        } else {
            self.fill(Role::Assistant, reply_end.min(limit));
        }
    }

    /// Adds new words, and then as much of the previous prompt's end as reaches to `end`.
    fn add_changed(&mut self, role: Role, previous: Vec<Segment>, end: u32, latest_end: u32) {
        let length: u32 = previous.iter().map(|segment| segment.tokens).sum();
        let question = previous.iter().rev().take_while(|segment| segment.role == Role::User);
        let question_tokens: u32 = question.map(|segment| segment.tokens).sum();
        // A proxy knows the turn by the last question. So that stays whole, with a token of the message before it.
        let least = if self.position + question_tokens < length { question_tokens + 1 } else { 0 };
        let change_end = self.position + DISTINCT_TOKENS;
        let kept = end.min(length).saturating_sub(change_end).max(least).min(latest_end.saturating_sub(change_end));
        self.fill(role, end.saturating_sub(kept).max(change_end).min(latest_end));
        let mut dropped = length - kept;
        for segment in previous {
            let cut = dropped.min(segment.tokens);
            dropped -= cut;
            self.push(Segment { offset: segment.offset + cut, tokens: segment.tokens - cut, ..segment });
        }
    }

    /// Adds new words as far as `end`.
    fn fill(&mut self, role: Role, end: u32) {
        let tokens = end.saturating_sub(self.position);
        self.push(Segment { role, text: Text::Own(self.index), offset: self.position, tokens, asks: false });
    }

    fn push(&mut self, segment: Segment) {
        if segment.tokens == 0 {
            return;
        }
        // Chat templates insist that system text comes first, and that the user speaks next.
        self.last_role = match (self.last_role, segment.role) {
            (Role::System, Role::Assistant) | (Role::User | Role::Assistant, Role::System) => Role::User,
            (_, role) => role,
        };
        self.position += segment.tokens;
        self.segments.push(Segment { role: self.last_role, ..segment });
    }
}
