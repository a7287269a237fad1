//! Turns a saved file into UTF-8, however it was compressed or encoded.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

type AnyReader<'a> = Box<dyn Read + 'a>;

/// Undoes gzip or zstd, then UTF-16, which is what `>` writes in Windows PowerShell.
pub fn text<'a>(source: impl Read + 'a) -> io::Result<AnyReader<'a>> {
    let (start, source) = peek(Box::new(source))?;
    let (start, source) = match start[..] {
        [0x1f, 0x8b, ..] => peek(Box::new(MultiGzDecoder::new(source)))?,
        [0x28, 0xb5, 0x2f, 0xfd] => peek(Box::new(zstd::stream::read::Decoder::new(source)?))?,
        _ => (start, source),
    };
    // The decoder knows UTF-16 by its byte order mark. Without one, ASCII text still shows by its zero bytes.
    let missing_mark: &[u8] = match start[..] {
        [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] => return Err(io::Error::other("it is UTF-32; save it as UTF-8")),
        [b'P', b'K', 3, 4] => return Err(io::Error::other("it is a zip archive; unpack it first")),
        [1..=0x7f, 0, 1..=0x7f, 0] => &[0xff, 0xfe],
        [0, 1..=0x7f, 0, 1..=0x7f] => &[0xfe, 0xff],
        _ => &[],
    };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(missing_mark.chain(source))))
}

/// The first four bytes, and a source that still starts with them.
fn peek(mut source: AnyReader<'_>) -> io::Result<(Vec<u8>, AnyReader<'_>)> {
    let mut start = Vec::new();
    source.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(source))))
}
