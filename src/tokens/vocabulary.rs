//! A loaded tokenizer. This file and `gguf` are all that know the `tokenizers` crate.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tokenizers::{AddedToken, Model, Tokenizer};

use super::words::{self, Words};
use crate::support::sync::lock;

pub struct Vocabulary {
    tokenizer: Tokenizer,
    /// `None` if this tokenizer's counts of words don't add up.
    words: Option<Mutex<Words>>,
}

impl Vocabulary {
    /// `path` is a `tokenizer.json`, or a folder with one.
    pub fn load(path: &Path) -> Result<Self, String> {
        let file = file_at(path);
        let json = std::fs::read(&file).map_err(|error| format!("can't read {file:?}: {error}"))?;
        Self::parse(&json).map_err(|error| format!("{file:?} is {error}"))
    }

    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let json = match json {
            [0xef, 0xbb, 0xbf, rest @ ..] => rest,
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Err("in UTF-16, not UTF-8".into()),
            [0x1f, 0x8b, ..] => return Err("compressed with gzip".into()),
            [b'G', b'G', b'U', b'F', ..] => return Err("a GGUF model, for which the source is auto".into()),
            _ if json.starts_with(b"version https://git-lfs") => {
                return Err("a Git LFS pointer, not the file itself".into());
            }
            _ => json,
        };
        // The crate panics on some files that parse but don't hold together.
        let parsed = std::panic::catch_unwind(|| Tokenizer::from_bytes(json))
            .unwrap_or_else(|_| Err("its parts don't fit".into()));
        let invalid = |error| format!("not a Hugging Face tokenizer.json ({error})");
        let mut tokenizer = parsed.map_err(invalid)?;
        // The file's own settings would apply to every count.
        tokenizer.with_padding(None).with_truncation(None).map_err(invalid)?;
        let try_words = || Words::new(|text| count_whole(&tokenizer, text)).filter(|_| keeps_words_apart(&tokenizer));
        let words = std::panic::catch_unwind(try_words).unwrap_or_default().map(Mutex::new);
        Ok(Self { tokenizer, words })
    }

    pub fn remembers_words(&self) -> bool {
        self.words.is_some()
    }

    /// Adds no special tokens.
    pub fn count(&self, text: &[u8]) -> Option<u64> {
        let count = |text: &[u8]| count_whole(&self.tokenizer, text);
        match &self.words {
            Some(words) => lock(words).count(text, count),
            None => count(text),
        }
    }

    /// The last place at or before `limit` where one token ends and the next begins.
    pub fn token_boundary(&self, text: &str, limit: usize) -> Option<usize> {
        let encoding = self.tokenizer.encode(text, false).ok()?;
        let joints = encoding.get_offsets().windows(2).filter(|pair| pair[0].1 <= pair[1].0);
        joints.map(|pair| pair[1].0).rfind(|&start| start <= limit && text.is_char_boundary(start))
    }
}

fn count_whole(tokenizer: &Tokenizer, text: &[u8]) -> Option<u64> {
    Some(tokenizer.encode_fast(String::from_utf8_lossy(text), false).ok()?.len() as u64)
}

fn keeps_words_apart(tokenizer: &Tokenizer) -> bool {
    let model = tokenizer.get_model();
    let mut tokens = (0..model.get_vocab_size() as u32).map(|id| model.id_to_token(id));
    // `rstrip` makes a token take the space after it.
    let spans_words = |added: &AddedToken| {
        words::spans_words(&added.content) || (added.rstrip && words::ends_like_a_word(&added.content))
    };
    !tokenizer.get_added_tokens_decoder().values().any(spans_words)
        && tokens.all(|token| token.is_some_and(|token| !words::spans_words(&token)))
}

pub fn file_at(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("tokenizer.json") } else { path.into() }
}
