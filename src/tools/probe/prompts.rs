//! The text of the prompts under load.
//!
//! A sweep or `--rate` repeats one prompt with a different number before it. A replay needs prompts of the log's lengths,
//! so it makes them of random words. Servers count words differently and add a chat template, so it first sends a short
//! and a long sample. The two counts give the tokens for each word, and the tokens that the template adds.
//!
//! The words are new in each run, and a prompt repeats an earlier one only as far as its `cached_tokens` says. So what
//! was cached before the log began is missed once.

use fastrand::Rng;
use hyper::Uri;

use super::exchange::{Probe, ProbeResult};
use crate::record::Record;
use crate::tools::show;
use crate::tools::traffic::PromptPart;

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
const SAMPLE_WORDS: [usize; 2] = [16, 80];

/// Made-up prompts of a given length in tokens.
pub(super) struct SyntheticText {
    /// Random, since a cache outlives a run.
    salt: u64,
    tokens_per_word: f64,
    /// What the chat template adds to every prompt.
    template_tokens: f64,
    /// The part of that which comes before the text.
    leading_tokens: f64,
}

impl SyntheticText {
    pub fn new() -> Self {
        Self { salt: fastrand::u64(..), tokens_per_word: 1.0, template_tokens: 0.0, leading_tokens: 0.0 }
    }

    fn sample(words: usize) -> String {
        random_words(fastrand::u64(..)).take(words).collect::<Vec<_>>().join(" ")
    }

    /// Fits the text to a server, from its counts of the two samples. Without counts, a word stays a token.
    fn calibrate(&mut self, short: &Record, long: &Record) {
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

/// The least that OpenAI's Responses API takes.
const SAMPLE_MAX_TOKENS: u32 = 16;

/// An unrecorded request that loads the model. It leaves `ignore_eos` on unless the server refuses it.
pub(super) async fn warm_up(probe: &mut Probe, uri: &Uri) -> ProbeResult {
    probe.ignore_eos = true;
    let result = send_sample(probe, uri, SAMPLE_WORDS[0]).await;
    if !matches!(result.record.status, Some(400 | 422)) {
        return result;
    }
    probe.ignore_eos = false;
    let result = send_sample(probe, uri, SAMPLE_WORDS[0]).await;
    if result.record.outcome.is_success() {
        show::remark("The server refuses ignore_eos, so replies may end early.");
    }
    result
}

pub(super) async fn calibrated_text(probe: &Probe, uri: &Uri) -> SyntheticText {
    let short = send_sample(probe, uri, SAMPLE_WORDS[0]).await;
    let long = send_sample(probe, uri, SAMPLE_WORDS[1]).await;
    let mut text = SyntheticText::new();
    text.calibrate(&short.record, &long.record);
    text
}

async fn send_sample(probe: &Probe, uri: &Uri, words: usize) -> ProbeResult {
    let probe = Probe { max_tokens: SAMPLE_MAX_TOKENS, ..probe.clone() };
    probe.send(uri, &SyntheticText::sample(words), 1, &mut |_| {}).await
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
        let mut text = SyntheticText::new();
        text.calibrate(&counted(25, 3), &counted(89, 0));
        assert_eq!((text.template_tokens, text.leading_tokens), (9.0, 3.0));
    }
}
