//! Finds where messages begin and end in a body. Nothing here knows JSON, or keeps a message's bytes.

mod bom;
pub mod decompress;
mod lines;
mod piece;
pub mod sse;

pub use bom::Bom;
pub use piece::Piece;
use sse::Sse;

/// How a body is divided, which its `Content-Type` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Sse,
    /// One JSON value a line.
    Lines,
    /// One JSON value, or an array of them.
    Json,
}

impl Framing {
    pub fn of(media_type: &str) -> Option<Self> {
        match media_type.trim().to_ascii_lowercase().as_str() {
            "text/event-stream" => Some(Self::Sse),
            "application/x-ndjson" | "application/ndjson" | "application/jsonl" | "application/jsonlines" => {
                Some(Self::Lines)
            }
            "application/json" => Some(Self::Json),
            other => other.ends_with("+json").then_some(Self::Json),
        }
    }
}

/// Divides a stream into messages.
pub enum Framer {
    Sse(Sse),
    Lines,
}

impl Framer {
    /// `None` for plain JSON, which has no framing around it.
    pub fn new(framing: Framing) -> Option<Self> {
        match framing {
            Framing::Sse => Some(Self::Sse(Sse::default())),
            Framing::Lines => Some(Self::Lines),
            Framing::Json => None,
        }
    }

    /// Takes the next piece off `input`, or `None` once that is used up.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<Piece<'a>> {
        match self {
            Self::Sse(sse) => sse.next(input),
            Self::Lines => lines::next(input),
        }
    }
}
