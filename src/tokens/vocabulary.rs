//! A loaded tokenizer, and counting long text with it. This is the only file that calls the `tokenizers` crate.

use std::panic::catch_unwind;

use serde_json::{Value, json};
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::{AddedToken, Tokenizer};

use super::error::FileFormatError;

pub struct Vocabulary {
    tokenizer: Tokenizer,
}

/// A BPE tokenizer that has no file.
pub(super) struct BpeParts {
    /// These two are as in a `tokenizer.json`.
    pub normalizer: Value,
    pub pre_tokenizer: Value,
    pub tokens: Vec<String>,
    pub merges: Vec<(String, String)>,
    /// Those of `tokens` that are never split.
    pub whole_tokens: Vec<String>,
    /// Whether a word that is a token is taken as one, whatever the merges would make of it.
    pub ignore_merges: bool,
}

impl Vocabulary {
    /// This takes far less memory than writing the parts as a file and parsing that.
    pub(super) fn from_parts(parts: BpeParts) -> Result<Self, FileFormatError> {
        let build = move || {
            let BpeParts { normalizer, pre_tokenizer, tokens, merges, whole_tokens, ignore_merges } = parts;
            let empty = json!({"type": "BPE", "vocab": {}, "merges": []});
            let steps = json!({"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "model": empty});
            let mut tokenizer = Tokenizer::from_bytes(steps.to_string())?;
            let vocab: Vocab = tokens.into_iter().zip(0..).collect();
            let model = BPE::builder().vocab_and_merges(vocab, merges).ignore_merges(ignore_merges);
            tokenizer.with_model(model.byte_fallback(true).build()?);
            let is_special = false;
            tokenizer.add_tokens(whole_tokens.into_iter().map(|token| AddedToken::from(token, is_special)))?;
            Ok(Self { tokenizer })
        };
        catch_unwind(build).map_err(|_| FileFormatError::Inconsistent)?.map_err(FileFormatError::Invalid)
    }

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
        Ok(Self { tokenizer })
    }

    /// Adds no special tokens. `None` if the tokenizer fails.
    pub fn count(&self, text: &[u8]) -> Option<u64> {
        Some(self.tokenizer.encode_fast(String::from_utf8_lossy(text), false).ok()?.len() as u64)
    }

    /// The last place at or before `limit` where one token ends and the next begins.
    fn token_boundary(&self, text: &str, limit: usize) -> Option<usize> {
        let encoding = self.tokenizer.encode(text, false).ok()?;
        // The tokens of one character's bytes have overlapping offsets, and there is no boundary between them.
        let neighbours = encoding.get_offsets().windows(2).filter(|pair| pair[0].1 <= pair[1].0);
        neighbours.map(|pair| pair[1].0).rfind(|&start| start <= limit && text.is_char_boundary(start))
    }
}

/// The shortest tail. It is far longer than any token, so the text before it can't affect the text after it.
const TAIL_BYTES: usize = 160;
/// Text with no spaces is cut between two tokens once it is this long, which costs more.
const MAX_PIECE_BYTES: usize = 16 << 10;

/// Counts a text of any length in bounded memory, with the same result as counting it whole.
///
/// Counts of chunks don't add up: a token can span the cut, and some tokenizers put a space before
/// every input. So chunks overlap. A tail is carried over to begin the next chunk, and its own
/// count is taken off; whatever is odd about its start or its end then cancels out.
///
/// There is one exception. Unigram picks the best split of a whole word, so on over 16 KiB of repetition with no
/// space, it can differ by a token for each chunk.
#[derive(Default)]
pub struct ChunkedCounter {
    /// The tokens of all the text before `carried`.
    settled: u64,
    carried: Vec<u8>,
}

impl ChunkedCounter {
    /// `None` if the tokenizer fails.
    pub fn add(&mut self, vocabulary: &Vocabulary, text: &[u8]) -> Option<()> {
        for piece in text.chunks(MAX_PIECE_BYTES) {
            self.carried.extend_from_slice(piece);
            if let Some(cut) = self.find_cut(vocabulary) {
                let tail = self.carried[cut..].to_vec();
                self.settled += vocabulary.count(&self.carried)?.saturating_sub(vocabulary.count(&tail)?);
                self.carried = tail;
            }
        }
        Some(())
    }

    /// How many bytes are being held.
    pub fn held(&self) -> usize {
        self.carried.len()
    }

    pub fn finish(mut self, vocabulary: &Vocabulary, last: &[u8]) -> Option<u64> {
        let (most, last) = last.split_at(last.len().saturating_sub(MAX_PIECE_BYTES));
        self.add(vocabulary, most)?;
        self.carried.extend_from_slice(last);
        Some(self.settled + vocabulary.count(&self.carried)?)
    }

    /// Where the tail starts, or `None` if it is too early to cut.
    fn find_cut(&mut self, vocabulary: &Vocabulary) -> Option<usize> {
        let limit = self.carried.len().checked_sub(TAIL_BYTES)?;
        if let Some(space) = last_space_between_letters(&self.carried[..limit]) {
            return Some(space);
        }
        if self.carried.len() < MAX_PIECE_BYTES {
            return None;
        }
        Some(self.cut_between_tokens(vocabulary))
    }

    /// The tokenizer gives offsets into valid UTF-8, so this first replaces what is invalid in `carried`.
    fn cut_between_tokens(&mut self, vocabulary: &Vocabulary) -> usize {
        // Invalid bytes at the very end may be a character whose rest is in the next piece, so they stay.
        let unfinished_bytes = self.carried.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let unfinished = self.carried.split_off(self.carried.len() - unfinished_bytes);
        let text = String::from_utf8_lossy(&self.carried).into_owned();
        self.carried = [text.as_bytes(), &unfinished].concat();

        let limit = text.floor_char_boundary(text.len() - TAIL_BYTES);
        match vocabulary.token_boundary(&text, limit) {
            // An earlier cut would leave a long tail, and the memory held would not be bounded.
            Some(cut) if cut >= limit / 2 => cut,
            _ => limit,
        }
    }
}

/// Tokenizers start a token at such a space, so it is a cut that needs no tokenizing to find.
fn last_space_between_letters(text: &[u8]) -> Option<usize> {
    let is_match = |bytes: &[u8]| bytes[0].is_ascii_alphabetic() && bytes[1] == b' ' && bytes[2].is_ascii_alphabetic();
    text.windows(3).rposition(is_match).map(|start| start + 1)
}
