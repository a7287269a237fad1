//! Work that a server does in mid-stream without showing it: running a tool, or hidden reasoning. Its time is no part
//! of ITL.

use std::time::Duration;

use super::event::{Choice, Pause};

/// A server may count the few tokens that open and close the reasoning, which have no text.
pub const MARKUP_TOKENS: u64 = 8;

#[derive(Debug, Default)]
pub struct Pauses {
    pub tool: Resumption,
    pub reasoning: Resumption,
    pub has_reasoning: bool,
    pub has_redacted_reasoning: bool,
    pub has_compaction: bool,
    /// The first answer that came at the model's pace, which a built-in call that is sent whole does not.
    pub first_paced_answer: Option<Duration>,
    /// Output events that only open or close a pause, and so need not hold a token of their own.
    pub marking_events: u64,
}

/// When output went on after the latest pause of one kind.
#[derive(Debug, Default)]
pub struct Resumption {
    is_awaited: bool,
    pub at: Duration,
}

impl Resumption {
    fn event(&mut self, is_pause: bool, has_output: bool, now: Duration) {
        if has_output && (self.is_awaited || is_pause) {
            self.at = now;
        }
        self.is_awaited = is_pause || (self.is_awaited && !has_output);
    }
}

impl Pauses {
    pub fn event(&mut self, pause: Option<Pause>, has_output: bool, has_answer: bool, now: Duration) {
        let is_reasoning = matches!(pause, Some(Pause::Reasoning | Pause::RedactedReasoning));
        self.tool.event(pause == Some(Pause::Tool), has_output, now);
        self.reasoning.event(is_reasoning, has_output, now);
        self.marking_events += u64::from(has_output && pause.is_some());
        self.has_compaction |= pause == Some(Pause::Compaction);
        self.has_reasoning |= is_reasoning;
        self.has_redacted_reasoning |= pause == Some(Pause::RedactedReasoning);
        if has_output && has_answer && pause.is_none() {
            self.first_paced_answer.get_or_insert(now);
        }
    }
}

/// How much of its reasoning a reply showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    Nothing,
    Summary,
    Reasoning,
}

/// A reply's fields often say the wrong thing: gateways pass a summary on as reasoning, and reasoning as a summary. So
/// what was shown is set against the server's count.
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
            self.add_bytes(choice.length as u64);
        }
    }

    pub fn add_bytes(&mut self, bytes: u64) {
        *self.reasoning_bytes.get_or_insert(0) += bytes;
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
