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
        let has_new_tokens = event.usage.covers == Covers::Event && tokens > 0;
        let choice = event.choices().first().map_or(0, |choice| choice.index.min(MAX_CHOICES));
        self.reach(choice, event.progress, tokens) || has_new_tokens || event.reports_work
    }

    /// The same for progress that came outside of any event.
    pub fn prefill_advances(&mut self, progress: u64) -> bool {
        self.reach(0, progress, 0)
    }

    fn reach(&mut self, choice: usize, progress: u64, tokens: u64) -> bool {
        if tokens == 0 && progress == 0 {
            return false;
        }
        if self.0.len() <= choice {
            self.0.resize(choice + 1, Reached::default());
        }
        let reached = &mut self.0[choice];
        let advances = progress > reached.progress || tokens > reached.tokens;
        *reached = Reached { progress: reached.progress.max(progress), tokens: reached.tokens.max(tokens) };
        advances
    }
}
