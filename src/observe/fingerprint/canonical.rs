//! Gives a message or a tool one hash, however it is written.
//!
//! - The order of keys does not matter, except in a tool's schema, which the model reads as it is written.
//! - A null or an empty value is the same as none, and so is a `role` or `type` that only states the default.
//! - A list of one thing is that thing, and an object that holds only a text is that text.

use super::hash::{hash_of, mix};

/// What the key of a value says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KeyKind {
    /// Its value is all that its object stands for.
    Text,
    /// `role` or `type`, whose value is a word of the API.
    Word,
    /// A picture or other data, which is far fewer tokens than its size suggests.
    Media,
    Schema,
    /// A mark for the server's cache, which the model never sees.
    Unread,
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct Key {
    pub kind: KeyKind,
    hash: u64,
}

impl Key {
    pub fn new(name: &[u8]) -> Self {
        let kind = match name {
            b"text" | b"content" | b"parts" => KeyKind::Text,
            b"role" | b"type" => KeyKind::Word,
            b"url" | b"image_url" | b"images" | b"data" | b"file_data" => KeyKind::Media,
            b"encrypted_content" | b"signature" | b"thoughtSignature" | b"thought_signature" => KeyKind::Media,
            b"parameters" | b"input_schema" | b"parametersJsonSchema" => KeyKind::Schema,
            b"cache_control" | b"cachePoint" | b"prompt_cache_breakpoint" => KeyKind::Unread,
            _ => KeyKind::Other,
        };
        Self { kind, hash: hash_of(name) }
    }
}

/// What a `role` or a `type` says of who wrote a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Author {
    #[default]
    Caller,
    System,
    Model,
}

impl Author {
    pub fn of_word(word: &[u8]) -> Option<Self> {
        match word {
            b"system" | b"developer" => Some(Self::System),
            b"assistant" | b"model" | b"reasoning" | b"item_reference" => Some(Self::Model),
            // The Responses API has an item of its own for each kind of tool call.
            _ => word.ends_with(b"_call").then_some(Self::Model),
        }
    }
}

pub(super) fn is_default_word(word: &[u8]) -> bool {
    matches!(word, b"user" | b"message" | b"text" | b"input_text" | b"output_text")
}

/// An array or an object that is still open.
#[derive(Default)]
pub(super) struct Container {
    /// In an object, the key of the value that comes next.
    pub key: Option<Key>,
    pub keeps_key_order: bool,
    hash: u64,
    members: u64,
    /// Its first value, if it would stand for that alone.
    first: Option<u64>,
}

impl Container {
    pub fn new(keeps_key_order: bool) -> Self {
        Self { keeps_key_order, ..Self::default() }
    }

    pub fn add(&mut self, value: u64) {
        self.hash = match self.key {
            None => mix(self.hash, value),
            Some(key) if self.keeps_key_order => mix(self.hash, mix(key.hash, value)),
            Some(key) => self.hash.wrapping_add(mix(key.hash, value)),
        };
        self.members += 1;
        let may_stand_alone = self.key.is_none_or(|key| key.kind == KeyKind::Text);
        self.first = (self.members == 1 && may_stand_alone).then_some(value);
    }

    /// `None` if it is empty.
    pub fn finish(self) -> Option<u64> {
        self.first.or((self.members > 0).then_some(self.hash))
    }
}
