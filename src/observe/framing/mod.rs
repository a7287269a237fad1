//! Finds where events begin and end in a body. Nothing here keeps an event's bytes.

pub mod decompress;
pub mod document;
pub mod sse;

/// How a body is divided, which its `Content-Type` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Sse,
    /// One JSON value a line.
    Lines,
    /// One JSON value, or an array of them.
    Document,
}

impl Framing {
    pub fn of(media_type: &str) -> Option<Self> {
        match media_type.trim().to_ascii_lowercase().as_str() {
            "text/event-stream" => Some(Self::Sse),
            "application/x-ndjson" | "application/ndjson" | "application/jsonl" | "application/jsonlines" => {
                Some(Self::Lines)
            }
            "application/json" => Some(Self::Document),
            other => other.ends_with("+json").then_some(Self::Document),
        }
    }
}

/// Drops one byte order mark from the start of a body, however it is cut.
#[derive(Default)]
pub struct Bom {
    matched: u8,
}

impl Bom {
    const MARK: &[u8] = b"\xef\xbb\xbf";

    /// Returns the start of what turned out not to be a mark, and the rest of `input`.
    pub fn strip<'a>(&mut self, input: &'a [u8]) -> [&'a [u8]; 2] {
        let (held, missing) = Self::MARK.split_at(usize::from(self.matched));
        if missing.is_empty() {
            return [&[], input];
        }
        let common = missing.iter().zip(input).take_while(|(a, b)| a == b).count();
        if common == missing.len() || common == input.len() {
            self.matched += common as u8;
            return [&[], &input[common..]];
        }
        self.matched = Self::MARK.len() as u8;
        [held, input]
    }
}
