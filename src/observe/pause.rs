//! Stretches of a stream in which the server worked but showed nothing. Their time is no part of ITL.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// The server ran a tool.
    Tool,
    /// The model reasoned. Only the whole reply tells whether that was shown.
    Reasoning,
    RedactedReasoning,
}

#[derive(Debug, Default)]
pub struct Pauses {
    pub tool: Resumption,
    pub reasoning: Resumption,
    pub has_reasoning: bool,
    pub has_redacted_reasoning: bool,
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
        self.has_reasoning |= is_reasoning;
        self.has_redacted_reasoning |= pause == Some(Pause::RedactedReasoning);
        if has_output && has_answer && pause.is_none() {
            self.first_paced_answer.get_or_insert(now);
        }
    }
}
