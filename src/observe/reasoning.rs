//! Whether a reply showed its reasoning, or only a summary of it.
//!
//! Its fields often say the wrong thing: gateways pass a summary on as reasoning, and reasoning as a summary. So
//! what was shown is set against the server's count.

use super::event::Choice;

/// A server may count the few tokens that open and close the reasoning, which have no text.
const MARKUP_TOKENS: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    Nothing,
    Summary,
    Reasoning,
}

#[derive(Debug, Default)]
pub struct ReasoningSeen {
    reasoning_bytes: Option<u64>,
    summary_events: u64,
}

impl ReasoningSeen {
    pub fn add(&mut self, choice: &Choice) {
        if choice.summary {
            self.summary_events += 1;
        } else if choice.reasoning {
            *self.reasoning_bytes.get_or_insert(0) += choice.length as u64;
        }
    }

    /// `tokens` is the server's count of reasoning tokens.
    pub fn shown(&self, tokens: u64) -> Shown {
        match (self.reasoning_bytes, self.summary_events) {
            // A token has at least one byte, so shorter text can't be all of them.
            (Some(bytes), _) if bytes + MARKUP_TOKENS < tokens => Shown::Summary,
            (Some(_), _) => Shown::Reasoning,
            (None, 0) => Shown::Nothing,
            // A summary's length has nothing to do with the count, so an event for each token is no summary.
            (None, events) if (tokens - tokens / 20..=tokens).contains(&events) => Shown::Reasoning,
            (None, _) => Shown::Summary,
        }
    }
}
