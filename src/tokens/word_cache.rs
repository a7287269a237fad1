//! Remembers the token counts of common words, so that only the rest of a text goes to the tokenizer.
//!
//! A tokenizer builds offsets and strings for every token, which costs far more than a lookup.
//!
//! A word here is a space and the text up to the next word. If no token can cover parts of two words,
//! a text's count is the sum of its words' counts, in any order. So the known words are taken out
//! and added up, and the others are joined and tokenized in one call.

use std::collections::HashMap;

use memchr::memchr_iter;

/// With `MAX_WORD_BYTES`, this bounds the memory to about 2 MiB.
const MAX_WORDS: usize = 28_000;
const MAX_WORD_BYTES: usize = 24;
/// Tokenizing a word alone costs several times as much as within a text, and most rare words never
/// come again. So only one miss in this many is learned; a common word is soon among them.
const LEARN_ONE_MISS_IN: u64 = 16;
/// Some tokenizers treat the start of a text specially, so a word is counted with this before it.
const PREFIX: &[u8] = b"a";

pub(super) struct WordCache {
    counts: HashMap<Box<[u8]>, u64>,
    prefix_tokens: u64,
    misses: u64,
}

impl WordCache {
    /// The caller has checked that no token `spans_words`. But a tokenizer may also depend on context
    /// in a way that its vocabulary does not show, so this tries a sample, and gives `None` if it differs.
    pub fn new(tokenize: impl Fn(&[u8]) -> Option<u64>) -> Option<Self> {
        const SAMPLE: &str = "It's 2026, and 12345 rivers run: on.  They\tsaid \"no\" to it!\n\n - a café 世界 x ";
        let mut cache = Self { counts: HashMap::new(), prefix_tokens: tokenize(PREFIX)?, misses: 0 };
        let expected = tokenize(SAMPLE.as_bytes())?;
        // Words are learned one at a time, so it takes many rounds until all come from the cache.
        for _ in 0..8 * LEARN_ONE_MISS_IN {
            if cache.count(SAMPLE.as_bytes(), &tokenize)? != expected {
                return None;
            }
        }
        Some(cache)
    }

    pub fn count(&mut self, text: &[u8], tokenize: impl Fn(&[u8]) -> Option<u64>) -> Option<u64> {
        let mut ends = memchr_iter(b' ', text).filter(|&space| starts_a_word(text, space)).chain([text.len()]);
        // What comes before the first word is the start of the text, so it always goes to the tokenizer.
        let mut start = ends.next()?;
        let mut unknown_text = text[..start].to_vec();
        let mut known_tokens = 0;
        for end in ends {
            let word = &text[start..end];
            match self.get_or_learn(word, &tokenize) {
                Some(tokens) => known_tokens += tokens,
                None => unknown_text.extend_from_slice(word),
            }
            start = end;
        }
        Some(known_tokens + tokenize(&unknown_text)?)
    }

    fn get_or_learn(&mut self, word: &[u8], tokenize: impl Fn(&[u8]) -> Option<u64>) -> Option<u64> {
        if word.len() > MAX_WORD_BYTES {
            return None;
        }
        if let Some(&tokens) = self.counts.get(word) {
            return Some(tokens);
        }
        self.misses += 1;
        if !self.misses.is_multiple_of(LEARN_ONE_MISS_IN) {
            return None;
        }
        if self.counts.len() == MAX_WORDS {
            self.counts.clear();
        }
        let tokens = tokenize(&[PREFIX, word].concat())?.checked_sub(self.prefix_tokens)?;
        self.counts.insert(word.into(), tokens);
        Some(tokens)
    }
}

/// Whether a token covers the end of one word and the start of the next. A vocabulary writes a space
/// as itself, as `Ġ` (byte-level BPE) or as `▁` (SentencePiece).
pub(super) fn spans_words(token: &str) -> bool {
    token.match_indices([' ', 'Ġ', '▁']).any(|(space, _)| ends_like_a_word(&token[..space]))
}

pub(super) fn ends_like_a_word(text: &str) -> bool {
    text.bytes().next_back().is_some_and(can_end_a_word)
}

fn can_end_a_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b".,;:!?".contains(&byte)
}

/// `space` is the index of a space in `text`.
fn starts_a_word(text: &[u8], space: usize) -> bool {
    space > 0 && can_end_a_word(text[space - 1]) && text.get(space + 1).is_some_and(u8::is_ascii_alphabetic)
}
