//! Remembers the counts of common words, so that only the rest of a text goes to the tokenizer.
//!
//! A tokenizer builds offsets and strings for every token, which costs far more than a lookup.
//! `docs/performance.md` has the measured difference.

use std::collections::HashMap;

use memchr::memchr_iter;

/// With `LONGEST`, this bounds the memory to about 2 MiB.
const MOST_REMEMBERED: usize = 28_000;
const LONGEST: usize = 24;
/// Counting a word alone costs several times as much, so only some are. Common ones soon get their turn.
const LEARN_ONE_IN: u64 = 16;
/// Stands before a word, so that the tokenizer does not treat it as the start of a text.
const LEAD: &[u8] = b"a";

pub(super) struct Words {
    counts: HashMap<Box<[u8]>, u64>,
    lead_count: u64,
    misses: u64,
}

impl Words {
    /// Counts of words add up only if no token `spans_words`. `count` is the tokenizer.
    pub fn new(count: impl Fn(&[u8]) -> Option<u64>) -> Option<Self> {
        const SAMPLE: &str = "It's 2026, and 12345 rivers run: on.  They\tsaid \"no\" to it!\n\n - a café 世界 x ";
        let mut words = Self { counts: HashMap::new(), lead_count: count(LEAD)?, misses: 0 };
        // A tokenizer may depend on context in a way that its vocabulary does not show.
        let whole = count(SAMPLE.as_bytes())?;
        // Often enough to learn each word.
        (0..8 * LEARN_ONE_IN).all(|_| words.count(SAMPLE.as_bytes(), &count) == Some(whole)).then_some(words)
    }

    pub fn count(&mut self, text: &[u8], count: impl Fn(&[u8]) -> Option<u64>) -> Option<u64> {
        let is_cut = |&space: &usize| space > 0 && ends_a_word(text[space - 1]) && starts_a_word(&text[space + 1..]);
        let mut ends = memchr_iter(b' ', text).filter(is_cut).chain([text.len()]);
        let mut start = ends.next()?;
        let (mut known, mut unknown) = (0, text[..start].to_vec());
        for end in ends {
            let word = &text[std::mem::replace(&mut start, end)..end];
            match self.recall(word, &count) {
                Some(tokens) => known += tokens,
                None => unknown.extend_from_slice(word),
            }
        }
        Some(known + count(&unknown)?)
    }

    fn recall(&mut self, word: &[u8], count: impl Fn(&[u8]) -> Option<u64>) -> Option<u64> {
        if word.len() > LONGEST {
            return None;
        }
        if let Some(&tokens) = self.counts.get(word) {
            return Some(tokens);
        }
        self.misses += 1;
        if !self.misses.is_multiple_of(LEARN_ONE_IN) {
            return None;
        }
        if self.counts.len() == MOST_REMEMBERED {
            self.counts.clear();
        }
        let tokens = count(&[LEAD, word].concat())?.checked_sub(self.lead_count)?;
        self.counts.insert(word.into(), tokens);
        Some(tokens)
    }
}

/// Whether a token could reach across a cut. Vocabularies write a space in one of three ways.
pub(super) fn spans_words(token: &str) -> bool {
    token.match_indices([' ', 'Ġ', '▁']).any(|(space, _)| ends_like_a_word(&token[..space]))
}

pub(super) fn ends_like_a_word(text: &str) -> bool {
    text.bytes().next_back().is_some_and(ends_a_word)
}

fn ends_a_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b".,;:!?".contains(&byte)
}

fn starts_a_word(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_alphabetic)
}
