//! Made-up prompts of a given length in tokens.

use fastrand::Rng;

use crate::record::Record;
use crate::tools::traffic::PromptPart;

/// Each is one token in common vocabularies. With its space it has four bytes, which is what a server without a
/// tokenizer takes for a token.
const WORDS: [&str; 64] = [
    "the", "and", "for", "you", "not", "are", "was", "but", "all", "can", "one", "two", "new", "old", "day", "way",
    "man", "car", "sun", "sea", "air", "end", "top", "red", "big", "run", "see", "use", "get", "put", "set", "ask",
    "try", "say", "buy", "pay", "sit", "eat", "win", "cut", "fit", "key", "map", "box", "cup", "bed", "arm", "eye",
    "leg", "dog", "cat", "oil", "gas", "art", "law", "job", "age", "bar", "bus", "net", "low", "hot", "far", "few",
];
/// Ends a prompt that has room for it, so that a server without `ignore_eos` has a reason to go on.
const INSTRUCTION: [&str; 11] = ["now", "write", "a", "very", "long", "story", "out", "of", "all", "of", "it"];
/// The lengths of the two prompts that show how a server counts.
pub(super) const SAMPLE_WORDS: [usize; 2] = [16, 80];

pub(super) struct Filler {
    /// Random, since a cache outlives a run.
    salt: u64,
    tokens_per_word: f64,
    /// What the chat template adds to every prompt.
    template_tokens: f64,
    /// The part of that which comes before the text.
    leading_tokens: f64,
}

impl Filler {
    pub fn new() -> Self {
        Self { salt: fastrand::u64(..), tokens_per_word: 1.0, template_tokens: 0.0, leading_tokens: 0.0 }
    }

    pub fn sample(words: usize) -> String {
        random_words(fastrand::u64(..)).take(words).collect::<Vec<_>>().join(" ")
    }

    /// Fits the text to a server, from its counts of the two samples. Without counts, a word stays a token.
    pub fn calibrate(&mut self, short: &Record, long: &Record) {
        let (Some(short_tokens), Some(long_tokens)) = (short.input_tokens, long.input_tokens) else { return };
        let [short_words, long_words] = SAMPLE_WORDS.map(|words| words as f64);
        let tokens_per_word = (long_tokens as f64 - short_tokens as f64) / (long_words - short_words);
        // No tokenizer joins words, so such counts are not of our text.
        if tokens_per_word < 0.5 {
            return;
        }
        self.tokens_per_word = tokens_per_word;
        self.template_tokens = (short_tokens as f64 - short_words * tokens_per_word).max(0.0);
        // The warm-up's prompts have only the template's start in common, so that is what was cached. Either sample
        // may have met an empty cache, as in another of llama.cpp's slots.
        let cached = short.cached_tokens.max(long.cached_tokens);
        self.leading_tokens = cached.map_or(self.template_tokens, |tokens| tokens as f64);
    }

    /// A part has the same words in every prompt that holds it.
    pub fn prompt(&self, parts: &[PromptPart]) -> String {
        let Some((own, shared)) = parts.split_last() else { return String::new() };
        let length = self.words(f64::from(own.end) - self.template_tokens).max(1);
        let text_of = |part: &PromptPart| random_words(self.salt.wrapping_add(part.origin as u64));

        let mut words = Vec::with_capacity(length);
        for part in shared {
            let end = self.words(f64::from(part.end) - self.leading_tokens).min(length);
            words.extend(text_of(part).take(end.saturating_sub(words.len())));
        }
        let room = length - words.len();
        let ending: &[&str] = if room >= 2 * INSTRUCTION.len() { &INSTRUCTION } else { &[] };
        words.extend(text_of(own).take(room - ending.len()));
        words.extend(ending);
        words.join(" ")
    }

    fn words(&self, tokens: f64) -> usize {
        (tokens / self.tokens_per_word).round().max(0.0) as usize
    }
}

fn random_words(seed: u64) -> impl Iterator<Item = &'static str> {
    let mut rng = Rng::with_seed(seed);
    std::iter::repeat_with(move || WORDS[rng.usize(..WORDS.len())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_that_met_an_empty_cache_does_not_hide_the_template_s_start() {
        let counted = |input: u64, cached: u64| -> Record {
            let record = serde_json::json!({
                "started_at": "2027-01-01T00:00:00Z", "outcome": "completed", "duration_ms": 1,
                "input_tokens": input, "cached_tokens": cached,
            });
            serde_json::from_str(&record.to_string()).unwrap()
        };
        let mut filler = Filler::new();
        filler.calibrate(&counted(25, 3), &counted(89, 0));
        assert_eq!((filler.template_tokens, filler.leading_tokens), (9.0, 3.0));
    }
}
