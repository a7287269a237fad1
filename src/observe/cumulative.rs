//! Tells new text from text that a server repeats, without keeping either.

use super::event::{Choice, Cumulative};

/// The length and the first bytes of one choice's text.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TextSoFar {
    length: usize,
    start: [u8; 12],
    /// Whether an earlier event has already shown that this server resends its text.
    has_repeated: bool,
}

impl TextSoFar {
    /// Takes in an event's text, and returns how many bytes at its start were seen before.
    pub fn advance(&mut self, choice: &Choice, cumulative: Cumulative) -> usize {
        if cumulative == Cumulative::Never {
            return 0;
        }
        let known = self.length.min(self.start.len());
        let starts_alike = self.start[..known].iter().zip(&choice.text).all(|(a, b)| a == b);
        // Text as long as all before it may be a token that occurs twice, unless the server is known to resend.
        let long_enough = choice.length > self.length || (self.has_repeated && choice.length == self.length);
        let repeated =
            if starts_alike && (long_enough || cumulative == Cumulative::Probably) { self.length } else { 0 };
        self.has_repeated |= repeated > 0;

        let new = choice.text.get(repeated..).unwrap_or_default();
        self.start[known..].iter_mut().zip(new).for_each(|(kept, byte)| *kept = *byte);
        self.length = self.length.saturating_add(choice.length.saturating_sub(repeated));
        repeated
    }
}
