//! A loaded tokenizer. This is the only file that calls the `tokenizers` crate.

use std::panic::catch_unwind;

use tokenizers::Tokenizer;

use super::error::FileFormatError;

pub struct Vocabulary {
    tokenizer: Tokenizer,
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
        Ok(Self { tokenizer })
    }

    /// Adds no special tokens. `None` if the tokenizer fails.
    pub fn count(&self, text: &[u8]) -> Option<u64> {
        Some(self.tokenizer.encode_fast(String::from_utf8_lossy(text), false).ok()?.len() as u64)
    }

    /// The last place at or before `limit` where one token ends and the next begins.
    pub fn token_boundary(&self, text: &str, limit: usize) -> Option<usize> {
        let encoding = self.tokenizer.encode(text, false).ok()?;
        // The tokens of one character's bytes have overlapping offsets, and there is no boundary between them.
        let neighbours = encoding.get_offsets().windows(2).filter(|pair| pair[0].1 <= pair[1].0);
        neighbours.map(|pair| pair[1].0).rfind(|&start| start <= limit && text.is_char_boundary(start))
    }
}
