//! Turns a saved file into UTF-8, however it was compressed or encoded.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;

type Source<'a> = Box<dyn Read + 'a>;

/// Undoes gzip or zstd, then UTF-16, which is what `>` writes in Windows PowerShell.
pub fn text<'a>(source: impl Read + 'a) -> io::Result<Source<'a>> {
    let (start, source) = peek(Box::new(source))?;
    let (start, source) = match start[..] {
        [0x1f, 0x8b, ..] => peek(Box::new(MultiGzDecoder::new(source)))?,
        [0x28, 0xb5, 0x2f, 0xfd] => peek(Box::new(zstd::stream::read::Decoder::new(source)?))?,
        _ => (start, source),
    };
    let unit: fn([u8; 2]) -> u16 = match start[..] {
        [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] => return Err(io::Error::other("it is UTF-32; save it as UTF-8")),
        [b'P', b'K', 3, 4] => return Err(io::Error::other("it is a zip archive; unpack it first")),
        [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f] => u16::from_be_bytes,
        _ => return Ok(source),
    };
    Ok(Box::new(Utf16 { source, unit, undecoded: Vec::new(), decoded: Cursor::default() }))
}

/// The first four bytes, and a source that still starts with them.
fn peek(mut source: Source<'_>) -> io::Result<(Vec<u8>, Source<'_>)> {
    let mut start = Vec::new();
    source.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(source))))
}

struct Utf16<'a> {
    source: Source<'a>,
    unit: fn([u8; 2]) -> u16,
    undecoded: Vec<u8>,
    decoded: Cursor<Vec<u8>>,
}

impl Read for Utf16<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.position() == self.decoded.get_ref().len() as u64 {
            let mut piece = [0; 8192];
            let length = self.source.read(&mut piece)?;
            if length == 0 {
                return Ok(0);
            }
            self.undecoded.extend(&piece[..length]);
            let mut units: Vec<u16> = self.undecoded.as_chunks().0.iter().copied().map(self.unit).collect();
            // The first half of a surrogate pair waits for the second.
            units.pop_if(|unit| (0xd800..0xdc00).contains(unit));
            self.undecoded.drain(..units.len() * 2);
            self.decoded = Cursor::new(String::from_utf16_lossy(&units).into_bytes());
        }
        self.decoded.read(buffer)
    }
}
