//! A loaded tokenizer. This is the only file that calls the `tokenizers` crate.

use std::panic::catch_unwind;
use std::sync::Mutex;

use tokenizers::{AddedToken, Model, Tokenizer};

use super::error::FileFormatError;
use super::word_cache::{self, WordCache};
use crate::support::sync::lock;

pub struct Vocabulary {
    tokenizer: Tokenizer,
    /// `None` if this tokenizer's counts of words don't add up. Only the tokenizer's thread locks it.
    word_cache: Option<Mutex<WordCache>>,
}

impl Vocabulary {
    pub fn parse(json: &[u8]) -> Result<Self, FileFormatError> {
        // JSON's own error would not tell a user which common mistake they made.
        let json = match json {
            [0xef, 0xbb, 0xbf, rest @ ..] => rest,
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Err(FileFormatError::Utf16),
            [0x1f, 0x8b, ..] => return Err(FileFormatError::Gzip),
            _ if json.starts_with(b"GGUF") => return Err(FileFormatError::Gguf),
            _ if json.starts_with(b"version https://git-lfs") => return Err(FileFormatError::LfsPointer),
            [b'<', ..] => return Err(FileFormatError::WebPage),
            _ => json,
        };
        // The crate panics on some files whose parts contradict each other.
        let parsed = catch_unwind(|| Tokenizer::from_bytes(json)).map_err(|_| FileFormatError::Inconsistent)?;
        let mut tokenizer = parsed.map_err(FileFormatError::Invalid)?;
        // A file may ask for padding or truncation to a fixed length, which would falsify every count.
        tokenizer.with_padding(None).with_truncation(None).map_err(FileFormatError::Invalid)?;
        let word_cache = catch_unwind(|| word_cache_for(&tokenizer)).unwrap_or(None);
        Ok(Self { tokenizer, word_cache: word_cache.map(Mutex::new) })
    }

    pub fn remembers_words(&self) -> bool {
        self.word_cache.is_some()
    }

    /// Adds no special tokens. `None` if the tokenizer fails.
    pub fn count(&self, text: &[u8]) -> Option<u64> {
        let tokenize = |text: &[u8]| count_uncached(&self.tokenizer, text);
        match &self.word_cache {
            Some(cache) => lock(cache).count(text, tokenize),
            None => tokenize(text),
        }
    }

    /// The last place at or before `limit` where one token ends and the next begins.
    pub fn token_boundary(&self, text: &str, limit: usize) -> Option<usize> {
        let encoding = self.tokenizer.encode(text, false).ok()?;
        // The tokens of one character's bytes have overlapping offsets, and there is no boundary between them.
        let neighbours = encoding.get_offsets().windows(2).filter(|pair| pair[0].1 <= pair[1].0);
        neighbours.map(|pair| pair[1].0).rfind(|&start| start <= limit && text.is_char_boundary(start))
    }
}

fn count_uncached(tokenizer: &Tokenizer, text: &[u8]) -> Option<u64> {
    Some(tokenizer.encode_fast(String::from_utf8_lossy(text), false).ok()?.len() as u64)
}

fn word_cache_for(tokenizer: &Tokenizer) -> Option<WordCache> {
    if !keeps_words_apart(tokenizer) {
        return None;
    }
    WordCache::new(|text| count_uncached(tokenizer, text))
}

/// Whether no token can cover parts of two words.
fn keeps_words_apart(tokenizer: &Tokenizer) -> bool {
    // `rstrip` makes a token take the space after it, which belongs to the next word.
    let spans_words = |added: &AddedToken| {
        word_cache::spans_words(&added.content) || (added.rstrip && word_cache::ends_like_a_word(&added.content))
    };
    if tokenizer.get_added_tokens_decoder().values().any(spans_words) {
        return false;
    }
    let model = tokenizer.get_model();
    let mut tokens = (0..model.get_vocab_size() as u32).map(|id| model.id_to_token(id));
    tokens.all(|token| token.is_some_and(|token| !word_cache::spans_words(&token)))
}
