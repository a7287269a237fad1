//! What a framer hands on.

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
    /// An `error` field. The SSE standard has none, but llama.cpp and GPUStack have reported errors this way.
    Error,
    /// The message ends. In SSE, one that had no `data` line is not delivered.
    End {
        had_data: bool,
    },
}
