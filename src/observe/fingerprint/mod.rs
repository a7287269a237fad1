//! Hashes of a prompt, by which a later request can be recognised as its next turn. No word of it is kept.
//!
//! A prompt has up to three parts, which a model reads in this order: tools, system text, and then either messages or
//! one plain text. A body may give them in any order, so each is hashed by itself as it passes.
//!
//! | File | Job |
//! |---|---|
//! | `reader` | Follows the body, and sends each of its keys to its part. |
//! | `escapes` | Gives a JSON string one spelling. |
//! | `canonical` | Gives a message or a tool one hash, however it is written. |
//! | `strand` | Notes the hash of a part's start at many lengths. |
//! | `cuts` | Cuts a plain text into pieces that stand in for messages. |
//!
//! The hashes have a key that is random for each process. None of these types can be printed or serialised.

mod canonical;
mod cuts;
mod escapes;
mod hash;
mod reader;
mod strand;

use std::fmt;

pub use hash::{hash_of, mix};
pub(super) use reader::FingerprintReader;

/// A start of a part: its hash, and its length in bytes of text.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Prefix {
    pub hash: u64,
    pub bytes: u64,
}

#[derive(Default, PartialEq, Eq)]
pub struct Part {
    pub whole: Prefix,
    /// Ever longer starts of it. Two parts that begin alike have the same marks for that long.
    pub marks: Vec<Prefix>,
}

/// One message, or one piece of a plain text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Piece {
    /// The part up to its end.
    pub prefix: Prefix,
    /// A hash of only the text just before its end, so it survives a change further up. `None` if there is too little.
    pub ending: Option<u64>,
    /// Whether the model wrote it.
    pub is_reply: bool,
}

#[derive(PartialEq, Eq)]
pub struct Fingerprint {
    /// A hash of what keeps two like prompts from sharing a cache: the model, a salt or an adapter.
    pub cache: u64,
    /// A hash of what only some servers and chat templates put into the prompt, such as the reasoning effort.
    pub settings: u64,
    pub tools: Part,
    /// The system text that has a key of its own.
    pub system: Part,
    /// The messages, or the plain text.
    pub history: Part,
    /// The start of `history` that is system messages.
    pub system_messages: Prefix,
    /// The last pieces of `history`, without those system messages.
    pub pieces: Vec<Piece>,
    pub is_plain: bool,
    /// The hash of `previous_response_id`. The server then puts that response's conversation before `history`.
    pub previous_response: Option<u64>,
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
