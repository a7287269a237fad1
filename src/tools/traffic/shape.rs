//! Requests without their content, and which of their prompts start alike.

use std::sync::Arc;
use std::time::Duration;

use crate::record::Labels;

/// A count beyond this is a mistake in the input, and acting on it would use up the memory.
pub(super) const MAX_TOKENS: u32 = 10_000_000;

pub struct Traffic {
    /// In order of arrival, and never empty.
    pub requests: Vec<RequestShape>,
    /// Some are never sent, but later ones build on them.
    pub prompts: Prompts,
    /// Sentences on what was read, left out and estimated.
    pub notes: Vec<String>,
}

pub struct RequestShape {
    /// The time since the first request.
    pub arrival: Duration,
    /// The index of the request that is the turn before it, and how long its client waited.
    pub after: Option<(usize, Wait)>,
    /// The index of its prompt, which no other request has.
    pub prompt: usize,
    pub output_tokens: u32,
    /// Unknown if the server did not say.
    pub cached_tokens: Option<u32>,
    pub stream: bool,
    pub caller: Arc<Caller>,
}

#[derive(Clone, Copy)]
pub enum Wait {
    AfterEnd(Duration),
    /// The client did not wait for the answer.
    AfterStart(Duration),
}

/// A model and a set of labels. Many requests have the same, so they share one copy.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Caller {
    pub model: Option<String>,
    pub labels: Labels,
}

/// Each comes after those that it builds on.
#[derive(Default)]
pub struct Prompts(pub(super) Vec<PromptShape>);

pub(super) struct PromptShape {
    pub tokens: u32,
    pub prefix: Option<SharedPrefix>,
    /// What follows the prefix. It is empty if the whole prompt is a repeat.
    pub rest: Vec<Segment>,
}

/// The start of a prompt, which repeats that of an earlier one.
#[derive(Clone, Copy)]
pub(super) struct SharedPrefix {
    /// The index of that prompt.
    pub source: usize,
    pub tokens: u32,
}

/// A stretch of a prompt. Those of one role that follow each other are one message.
#[derive(Clone, Copy)]
pub struct Segment {
    pub role: Role,
    pub text: Text,
    /// Where in that text it begins, in tokens.
    pub offset: u32,
    pub tokens: u32,
    /// Whether it is the end of a turn's question.
    pub asks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Clone, Copy)]
pub enum Text {
    /// The words that are made up for the prompt at this index.
    Own(usize),
    /// What the server answered to the prompt at this index.
    Reply(usize),
}

impl Prompts {
    pub fn tokens(&self, index: usize) -> u32 {
        self.0[index].tokens
    }

    pub fn segments(&self, index: usize) -> Vec<Segment> {
        self.start_of(index, self.tokens(index))
    }

    /// The prompts whose replies a later one quotes.
    pub fn quoted(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|prompt| &prompt.rest).filter_map(|segment| match segment.text {
            Text::Reply(index) => Some(index),
            Text::Own(_) => None,
        })
    }

    pub fn has_several_messages(&self) -> bool {
        self.0.iter().flat_map(|prompt| &prompt.rest).any(|segment| segment.role != Role::User)
    }

    /// The segments of a prompt's first `tokens`.
    pub(super) fn start_of(&self, index: usize, tokens: u32) -> Vec<Segment> {
        let mut segments = Vec::new();
        let mut position = 0;
        for (origin, end) in self.origins(index, tokens) {
            for segment in &self.0[origin].rest {
                let tokens = segment.tokens.min(end - position);
                if tokens > 0 {
                    segments.push(Segment { tokens, asks: segment.asks && tokens == segment.tokens, ..*segment });
                    position += tokens;
                }
            }
        }
        segments
    }

    /// For each stretch of a prompt's first `tokens`, in order: the prompt that was first to have it, and where it ends.
    pub(super) fn origins(&self, index: usize, tokens: u32) -> Vec<(usize, u32)> {
        let mut origins = Vec::new();
        let mut next = Some(SharedPrefix { source: index, tokens });
        while let Some(SharedPrefix { source, tokens }) = next {
            next = self.0[source].prefix.map(|prefix| SharedPrefix { tokens: prefix.tokens.min(tokens), ..prefix });
            if next.is_none_or(|prefix| prefix.tokens < tokens) {
                origins.push((source, tokens));
            }
        }
        origins.reverse();
        origins
    }
}
