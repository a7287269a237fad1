//! How many tokens an open reply has at least, so that throughput shows before the reply ends.
//!
//! Events can't tell: one may hold many tokens, and a server that smooths its stream sends one token in several. Words
//! can, however they are cut up, because a tokenizer begins a new token with each.

/// Scripts with no spaces have no words. This much of them is eight Chinese characters, which is several tokens.
const UNSPACED_BYTES_A_TOKEN: u8 = 24;
/// The count is passed on in steps of this many tokens, so that most events cost the sinks nothing.
const STEP: u64 = 16;

#[derive(Default)]
pub(super) struct RunningCount {
    words: u64,
    /// The server's own running count.
    reported: u64,
    /// The count at the latest step.
    stepped: u64,
    is_in_word: bool,
    /// The bytes beyond ASCII since the latest word was counted.
    unspaced_bytes: u8,
}

impl RunningCount {
    pub fn add_text(&mut self, text: &[u8]) {
        for byte in text {
            let was_in_word = std::mem::replace(&mut self.is_in_word, !byte.is_ascii_whitespace());
            self.unspaced_bytes += u8::from(!byte.is_ascii());
            if (self.is_in_word && !was_in_word) || self.unspaced_bytes == UNSPACED_BYTES_A_TOKEN {
                self.words += 1;
                self.unspaced_bytes = 0;
            }
        }
    }

    pub fn report(&mut self, tokens: u64) {
        self.reported = tokens;
    }

    /// Whether the count has grown by a step since this was last true.
    pub fn take_step(&mut self) -> bool {
        let tokens = self.words.max(self.reported);
        let has_grown = tokens.saturating_sub(self.stepped) >= STEP;
        if has_grown {
            self.stepped = tokens;
        }
        has_grown
    }

    pub fn words(&self) -> u64 {
        self.words
    }

    pub fn reported(&self) -> u64 {
        self.reported
    }
}
