//! NDJSON: each line is one message.

use memchr::memchr;

use super::piece::Piece;

/// Takes the next piece off `input`, or `None` once that is used up.
pub fn next<'a>(input: &mut &'a [u8]) -> Option<Piece<'a>> {
    if let Some(rest) = input.strip_prefix(b"\n") {
        *input = rest;
        return Some(Piece::End { had_data: true });
    }
    let (data, rest) = input.split_at(memchr(b'\n', input).unwrap_or(input.len()));
    *input = rest;
    (!data.is_empty()).then_some(Piece::Data(data))
}
