//! Adds up a request's input where each choice reports the length of its own prompt.

use std::collections::BTreeMap;

use super::event::MAX_CHOICES;

#[derive(Clone, Copy, Debug, Default)]
struct Prompt {
    tokens: u64,
    cached: Option<u64>,
}

/// How many prompts a request has, and how many choices it asks for each.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub prompts: u64,
    pub choices_each: u64,
}

#[derive(Debug, Default)]
pub struct ChoicePrompts {
    by_index: BTreeMap<usize, Prompt>,
    /// Those of finished choices that did not give their index, by the order in which they finished.
    by_order: BTreeMap<usize, Prompt>,
}

impl ChoicePrompts {
    pub fn report(&mut self, index: usize, tokens: u64, cached: Option<u64>) {
        restate(self.by_index.entry(index.min(MAX_CHOICES)).or_default(), tokens, cached);
    }

    /// `choices` is how many the stream has shown. A report beyond that many restates the latest.
    pub fn report_finished(&mut self, choices: usize, tokens: u64, cached: Option<u64>) {
        let place = self.by_order.len().min(choices.saturating_sub(1));
        restate(self.by_order.entry(place).or_default(), tokens, cached);
    }

    /// The input tokens, and the cached ones if each prompt's are known. Without a shape, choices whose prompts are
    /// equally long are taken to share one. With too many choices to keep, the input is 0, which stands for unknown.
    pub fn sum(&self, shape: Option<Shape>) -> (u64, Option<u64>) {
        if self.by_index.contains_key(&MAX_CHOICES) {
            return (0, None);
        }
        let choices = if self.by_order.len() >= self.by_index.len() { &self.by_order } else { &self.by_index };
        let mut by_length: BTreeMap<u64, Vec<Option<u64>>> = BTreeMap::new();
        for prompt in choices.values() {
            by_length.entry(prompt.tokens).or_default().push(prompt.cached);
        }

        let (mut input, mut cached) = (0, Some(0));
        for (length, hits) in by_length {
            let choices = hits.len() as u64;
            let prompts = shape.map_or(1, |shape| choices.div_ceil(shape.choices_each).min(shape.prompts));
            let hits = match prompts {
                // A prompt's later choices find it in the cache only because its first one computed it.
                1 => hits.into_iter().flatten().min(),
                _ if prompts == choices => hits.into_iter().sum(),
                _ => None,
            };
            input += length * prompts;
            cached = cached.zip(hits).map(|(so_far, hits)| so_far + hits);
        }
        (input, cached)
    }
}

fn restate(prompt: &mut Prompt, tokens: u64, cached: Option<u64>) {
    *prompt = Prompt { tokens, cached: cached.or(prompt.cached.filter(|_| prompt.tokens == tokens)) };
}
