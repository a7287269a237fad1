//! The values of the label `reason`. Each API has its own words for why output ended, and a server may invent
//! more, so they are sorted into a few classes.

use strum::{EnumIter, IntoStaticStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum FinishClass {
    Stop,
    Length,
    ToolCalls,
    ContentFilter,
    Other,
}

impl FinishClass {
    /// The numbers are Gemini's, for a client that asks for enums as integers.
    pub fn of(reason: &str) -> Self {
        match reason.to_ascii_lowercase().as_str() {
            "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "word" | "complete" | "completed" | "1" => {
                Self::Stop
            }
            "length" | "max_tokens" | "max_output_tokens" | "limit" | "model_context_window_exceeded" | "2" => {
                Self::Length
            }
            "tool_calls" | "tool_call" | "tool_use" | "function_call" => Self::ToolCalls,
            "content_filter" | "refusal" | "safety" | "recitation" | "blocklist" | "prohibited_content" | "3" | "4" => {
                Self::ContentFilter
            }
            _ => Self::Other,
        }
    }
}
