//! The model and the id that a reply gives itself.

use super::event::Event;
use super::short_text;
use super::update::{Listener, Update};

/// Until the first output, an event may be a gateway's filler with made-up names. So up to there the latest names
/// stand, and after it the first.
#[derive(Debug, Default)]
pub(super) struct Names {
    pub model: Option<String>,
    pub id: Option<String>,
    are_settled: bool,
    is_model_told: bool,
}

impl Names {
    pub fn read(&mut self, event: &Event, listener: &mut dyn Listener) {
        for (name, given) in [(&mut self.model, &event.model), (&mut self.id, &event.id)] {
            if (name.is_none() || !self.are_settled) && !given.is_empty() {
                *name = short_text::to_string(given);
            }
        }
        if self.is_model_told {
            return;
        }
        self.are_settled |=
            !event.streamed || event.choices().iter().any(|choice| choice.has_output() || choice.token_ids > 0);
        if let (Some(model), true) = (&self.model, self.are_settled) {
            self.is_model_told = true;
            listener.update(Update::ModelAccepted(model));
        }
    }
}
