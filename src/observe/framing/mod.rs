//! Finds where messages begin and end in a body. Nothing here knows JSON, or keeps a message's bytes.

mod bom;
pub mod decompress;
mod lines;
mod piece;
pub mod sse;
mod wav;

pub use bom::Bom;
pub use piece::Piece;
use sse::Sse;
pub use wav::WavHeader;

/// How a body is divided, which its `Content-Type` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Sse,
    /// One JSON value a line.
    Lines,
    /// One JSON value, or an array of them.
    Json,
    /// Audio, which can be played as it comes.
    Audio,
    /// A whole result in some other form, such as subtitles or packed vectors.
    Bytes,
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

    /// For a body with no `Content-Type`. `lines` is whether NDJSON is to be expected.
    pub fn by_first_byte(byte: u8, lines: bool) -> Option<Self> {
        match byte {
            b'{' if lines => Some(Self::Lines),
            b'{' | b'[' => Some(Self::Json),
            // A comment, or one of the fields `data`, `event`, `id` and `retry`.
            b':' | b'd' | b'e' | b'i' | b'r' => Some(Self::Sse),
            _ => None,
        }
    }
}

/// Divides a stream into messages.
pub enum Framer {
    Sse(Sse),
    Lines,
}

impl Framer {
    /// Takes the next piece off `input`, or `None` once that is used up.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<Piece<'a>> {
        match self {
            Self::Sse(sse) => sse.next(input),
            Self::Lines => lines::next(input),
        }
    }
}
