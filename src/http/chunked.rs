//! Decodes HTTP/1's chunked transfer coding (RFC 9112, section 7.1), however its bytes are cut.

use memchr::memchr;

use super::message::MAX_HEAD;

#[derive(Debug, Default, PartialEq, Eq)]
pub enum Chunked {
    #[default]
    Start,
    Size(u64),
    /// The rest of the size line, which may hold extensions.
    SizeLine(u64),
    Data(u64),
    AfterData,
    Trailers(Vec<u8>),
    /// With the trailer section, blank line included.
    Ended(Vec<u8>),
    Invalid,
}

impl Chunked {
    /// Appends the data in `input` to `data`. Returns what follows the end of the body.
    pub fn decode<'a>(&mut self, mut input: &'a [u8], data: &mut Vec<u8>) -> &'a [u8] {
        while let Some((&byte, rest)) = input.split_first() {
            if *self == Self::Start
                && let Some((whole, rest)) = whole_chunk(input)
            {
                data.extend_from_slice(whole);
                input = rest;
                continue;
            }
            let digit = || char::from(byte).to_digit(16).map(u64::from);
            (*self, input) = match std::mem::take(self) {
                Self::Start => (digit().map_or(Self::Invalid, Self::Size), rest),
                Self::Size(size) => match digit() {
                    Some(digit) => (size.checked_mul(16).map_or(Self::Invalid, |size| Self::Size(size + digit)), rest),
                    None if b"\r\n; \t".contains(&byte) => (Self::SizeLine(size), input),
                    None => (Self::Invalid, rest),
                },
                Self::SizeLine(0) if byte == b'\n' => (Self::Trailers(Vec::new()), rest),
                Self::SizeLine(size) if byte == b'\n' => (Self::Data(size), rest),
                Self::SizeLine(size) => (Self::SizeLine(size), rest),
                Self::Data(size) => {
                    let (some, rest) = input.split_at(input.len().min(usize::try_from(size).unwrap_or(usize::MAX)));
                    data.extend_from_slice(some);
                    let left = size - some.len() as u64;
                    (if left == 0 { Self::AfterData } else { Self::Data(left) }, rest)
                }
                Self::AfterData if byte == b'\r' => (Self::AfterData, rest),
                Self::AfterData if byte == b'\n' => (Self::Start, rest),
                Self::AfterData => (Self::Invalid, rest),
                Self::Trailers(section) => Self::trailers(section, input),
                over @ (Self::Ended(_) | Self::Invalid) => {
                    *self = over;
                    break;
                }
            };
        }
        input
    }

    fn trailers(mut section: Vec<u8>, input: &[u8]) -> (Self, &[u8]) {
        let (line, rest) = input.split_at(memchr(b'\n', input).map_or(input.len(), |end| end + 1));
        section.extend_from_slice(line);
        let state = match section[..] {
            _ if section.len() > MAX_HEAD => Self::Invalid,
            [b'\n'] | [b'\r', b'\n'] => Self::Ended(Vec::new()),
            [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'] => Self::Ended(section),
            _ => Self::Trailers(section),
        };
        (state, rest)
    }
}

/// The data of a plain chunk that is all there, as nearly every one is, and what follows it.
fn whole_chunk(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let digits = input.iter().take(4).map_while(|&byte| char::from(byte).to_digit(16));
    let (length, size) = digits.fold((0, 0), |(length, size), digit| (length + 1, size * 16 + digit as usize));
    if size == 0 {
        return None;
    }
    let (whole, rest) = input[length..].strip_prefix(b"\r\n")?.split_at_checked(size)?;
    Some((whole, rest.strip_prefix(b"\r\n")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The state, the data and what was left over, which must not depend on where the bytes are cut.
    fn decode(wire: &str) -> (Chunked, String, usize) {
        let in_pieces = |size| {
            let (mut state, mut data) = (Chunked::default(), Vec::new());
            let left: usize = wire.as_bytes().chunks(size).map(|piece| state.decode(piece, &mut data).len()).sum();
            (state, String::from_utf8(data).unwrap(), left)
        };
        (1..wire.len().min(20)).for_each(|size| assert_eq!(in_pieces(size), in_pieces(wire.len())));
        in_pieces(wire.len())
    }

    #[test]
    fn data_extensions_and_trailers_are_told_apart() {
        assert_eq!(
            decode("A\r\n0\r\n\r\n56789\r\n01 ;a=b\r\nx\r\n0\r\n\r\nnext"),
            (Chunked::Ended(vec![]), "0\r\n\r\n56789x".into(), 4)
        );
        assert_eq!(decode("1\nx\n0\na: 1\r\na: 2\r\n\r\n").0, Chunked::Ended("a: 1\r\na: 2\r\n\r\n".into()));
        assert_eq!(decode("5\r\nab"), (Chunked::Data(3), "ab".into(), 0));
    }

    #[test]
    fn bad_framing_is_invalid_after_the_data_before_it() {
        let endless_trailer = format!("\r\n0\r\n{}", "a".repeat(MAX_HEAD + 1));
        for bad in ["y", "\r\n\r\n", "\r\n-1\r\n", "\r\n1x\r\n", "\r\n10000000000000000\r\n", &endless_trailer] {
            let (state, data) = (&mut Chunked::default(), &mut Vec::new());
            state.decode(format!("1\r\nx{bad}").as_bytes(), data);
            assert_eq!((&*state, &data[..]), (&Chunked::Invalid, &b"x"[..]));
        }
    }
}
