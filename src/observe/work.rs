//! Signs that an engine is working on a reply while it has no output to show.

use super::event::{ByChoice, Event, MAX_CHOICES};
use super::usage::Covers;

/// The highest figures that each choice has reported. A figure that is only repeated shows no work.
#[derive(Debug, Default)]
pub(super) struct Work(ByChoice<Reached>);

#[derive(Clone, Copy, Debug, Default)]
struct Reached {
    progress: u64,
    tokens: u64,
}

impl Work {
    /// Takes in an event, and says whether it shows that a prefill has advanced or that more tokens were made.
    pub fn advances(&mut self, event: &Event) -> bool {
        let tokens = event.usage.output.max(event.usage.reasoning).unwrap_or(0);
        if tokens == 0 && event.progress == 0 {
            return false;
        }
        let choice = event.choices().first().map_or(0, |choice| choice.index.min(MAX_CHOICES));
        if self.0.len() <= choice {
            self.0.resize(choice + 1, Reached::default());
        }
        let reached = &mut self.0[choice];
        let earlier_tokens = if event.usage.covers == Covers::Event { 0 } else { reached.tokens };
        let advances = event.progress > reached.progress || tokens > earlier_tokens;
        *reached = Reached { progress: reached.progress.max(event.progress), tokens: reached.tokens.max(tokens) };
        advances
    }
}
