//! Turns a saved file into UTF-8, however it was compressed or encoded.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use infer::MatcherType;

type AnyReader<'a> = Box<dyn Read + 'a>;

/// Enough to tell a file's format by.
const START_BYTES: u64 = 64;
/// The largest window that zstd writes, as with `--long=31`. Its decoder refuses more than 27 unless told.
const ZSTD_WINDOW_LOG: u32 = if usize::BITS >= 64 { 31 } else { 30 };

/// Undoes gzip or zstd, then UTF-16 with a byte order mark, which is what `>` writes in Windows PowerShell.
pub fn text<'a>(source: impl Read + 'a) -> io::Result<AnyReader<'a>> {
    // A log that was compressed when it was rotated may be compressed again on its way here.
    let bytes = decompress(decompress(source)?)?;
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

/// Undoes gzip or zstd.
pub fn decompress<'a>(mut source: impl Read + 'a) -> io::Result<AnyReader<'a>> {
    let mut start = Vec::new();
    source.by_ref().take(START_BYTES).read_to_end(&mut start)?;
    let source = Cursor::new(start.clone()).chain(source);
    // This reads the header of any frame, also of the skippable one that pzstd puts first.
    if zstd::zstd_safe::get_frame_content_size(&start).is_ok() {
        let mut decoder = zstd::stream::read::Decoder::new(source)?;
        decoder.window_log_max(ZSTD_WINDOW_LOG)?;
        return Ok(Box::new(decoder));
    }
    match infer::get(&start) {
        Some(format) if format.extension() == "gz" => Ok(Box::new(MultiGzDecoder::new(source))),
        // Taken for other text, such a file would be passed over among good logs, and its records lost.
        Some(format) if format.matcher_type() == MatcherType::Archive => {
            let message =
                format!("it is in {} format; unpack it, or compress it with gzip or zstd", format.extension());
            Err(io::Error::other(message))
        }
        _ => Ok(Box::new(source)),
    }
}
