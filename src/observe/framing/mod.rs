//! Finds where messages begin and end in a body. Nothing here knows JSON, or keeps a message's bytes.

pub mod decompress;
pub mod sse;
mod wav;

use memchr::memchr;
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

/// One step through a stream. A message comes in pieces, so that none has to be held whole.
#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Part of the message's data. Several SSE `data` lines come joined by a line feed.
    Data(&'a [u8]),
    /// An SSE `event` line begins, and replaces any earlier one.
    NameStart,
    Name(&'a [u8]),
    /// Part of a run of lines that begins with `{`. The SSE standard ignores them, but Gemini reports
    /// errors this way.
    Bare(&'a [u8]),
    /// An `error` field. The SSE standard has none, but llama.cpp and GPUStack have reported errors this way. Its value
    /// follows as `Bare`.
    Error,
    /// A comment such as `: keepalive 2048/9000`, in which mlx-lm says how many tokens of the prompt it has read.
    Progress(u32),
    /// The message ends. In SSE, one that had no `data` line is not delivered.
    End {
        had_data: bool,
    },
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
            Self::Lines => next_in_line(input),
        }
    }
}

/// In NDJSON each line is one message.
fn next_in_line<'a>(input: &mut &'a [u8]) -> Option<Piece<'a>> {
    if let Some(rest) = input.strip_prefix(b"\n") {
        *input = rest;
        return Some(Piece::End { had_data: true });
    }
    let (data, rest) = input.split_at(memchr(b'\n', input).unwrap_or(input.len()));
    *input = rest;
    (!data.is_empty()).then_some(Piece::Data(data))
}

/// A few servers put a byte order mark before a body. This drops it, however it is cut.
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
