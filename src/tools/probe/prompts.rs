//! The prompts of a sweep or of `--rate`, which are one text with a different number before it.

/// Asks for more than any `--max-tokens`, so that replies have the same length. It ends in
/// mid-sentence, since without a chat template a model would find nothing to add.
pub const DEFAULT_PROMPT: &str = "Tell a long story about a river. Start with: Once upon a time, there was";

/// Prompts that differ from their first word on, so that a prefix cache saves the server nothing.
pub struct NumberedPrompts {
    prompt: String,
    next: u32,
}

impl NumberedPrompts {
    /// The start is random, since a cache outlives a run.
    pub fn new(prompt: String) -> Self {
        Self { prompt, next: fastrand::u32(..1_000_000) }
    }

    pub fn next_prompt(&mut self) -> String {
        self.next = (self.next + 1) % 1_000_000;
        // The digit that changes fastest comes first.
        let tag: String = format!("{:06}", self.next).chars().rev().collect();
        format!("{tag}. {}", self.prompt)
    }
}
