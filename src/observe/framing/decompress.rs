//! Decodes a copy of a compressed body piece by piece, with bounded work and memory.

use std::io::Write;

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use zstd::stream::raw::{DParameter, Operation};

/// A body may decode to this much, plus `MAX_RATIO` times its compressed size.
const ALLOWANCE: u64 = 8 << 20;
const MAX_RATIO: u64 = 500;
/// The 8 MiB window that RFC 9659 sets for zstd over HTTP.
const ZSTD_WINDOW_LOG: u32 = 23;
const PIECE: usize = 16 << 10;
/// A few bytes can decode to megabytes, so one call stops once it has decoded this much.
const SLICE: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    Corrupt,
    TooLarge,
}

pub struct Decompressor {
    codec: Codec,
    budget: u64,
    /// The input that the last call did not get to. It may be empty while the codec still holds output.
    backlog: Option<Vec<u8>>,
}

enum Codec {
    Gzip(Box<flate2::write::MultiGzDecoder<Vec<u8>>>),
    /// Servers send `deflate` with or without the zlib wrapper; the first byte tells which.
    Deflate(Option<flate2::Decompress>),
    Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
    Zstd(zstd::stream::raw::Decoder<'static>),
}

impl Decompressor {
    /// `None` for a `Content-Encoding` that we can't read.
    pub fn new(encoding: &str) -> Option<Self> {
        let codec = match encoding.to_ascii_lowercase().as_str() {
            "gzip" | "x-gzip" => Codec::Gzip(Box::new(flate2::write::MultiGzDecoder::new(Vec::new()))),
            "deflate" => Codec::Deflate(None),
            "br" => {
                let alloc = StandardAlloc::default;
                Codec::Brotli(Box::new(BrotliState::new_strict(alloc(), alloc(), alloc())))
            }
            "zstd" => {
                let mut decoder = zstd::stream::raw::Decoder::new().ok()?;
                decoder.set_parameter(DParameter::WindowLogMax(ZSTD_WINDOW_LOG)).ok()?;
                Codec::Zstd(decoder)
            }
            _ => return None,
        };
        Some(Self { codec, budget: ALLOWANCE, backlog: None })
    }

    /// Hands the next slice of what `input` decodes to, in pieces, to `decoded`. While `has_more`, call it
    /// again with no input for the next slice.
    pub fn feed(&mut self, input: &[u8], decoded: &mut dyn FnMut(&[u8])) -> Result<(), DecodeError> {
        self.budget = self.budget.saturating_add(input.len() as u64 * MAX_RATIO);
        let mut pending = self.backlog.take().unwrap_or_default();
        pending.extend_from_slice(input);
        let (mut rest, mut buffer, mut decoded_bytes) = (&pending[..], [0; PIECE], 0);
        while decoded_bytes < SLICE {
            let (read, output) = self.codec.step(rest, &mut buffer).ok_or(DecodeError::Corrupt)?;
            self.budget = self.budget.checked_sub(output.len() as u64).ok_or(DecodeError::TooLarge)?;
            if read == 0 && output.is_empty() {
                return Ok(());
            }
            decoded(output);
            decoded_bytes += output.len();
            rest = &rest[read..];
        }
        self.backlog = Some(rest.into());
        Ok(())
    }

    pub fn has_more(&self) -> bool {
        self.backlog.is_some()
    }
}

impl Codec {
    /// Decodes a bounded amount. Returns how much of `input` it took, and what came out.
    fn step<'a>(&'a mut self, input: &[u8], buffer: &'a mut [u8]) -> Option<(usize, &'a [u8])> {
        match self {
            Self::Gzip(decoder) => {
                decoder.get_mut().clear();
                let read = if input.is_empty() { 0 } else { decoder.write(input).ok()? };
                decoder.flush().ok()?;
                Some((read, decoder.get_ref()))
            }
            Self::Deflate(None) if input.is_empty() => Some((0, &[])),
            Self::Deflate(decoder) => {
                let decoder = decoder.get_or_insert_with(|| flate2::Decompress::new(input[0] & 0x8f == 0x08));
                let (read, written) = (decoder.total_in(), decoder.total_out());
                decoder.decompress(input, buffer, flate2::FlushDecompress::None).ok()?;
                Some(((decoder.total_in() - read) as usize, &buffer[..(decoder.total_out() - written) as usize]))
            }
            Self::Brotli(state) => {
                let (mut unread, mut read, mut room, mut written) = (input.len(), 0, buffer.len(), 0);
                let result = BrotliDecompressStream(
                    &mut unread,
                    &mut read,
                    input,
                    &mut room,
                    &mut written,
                    buffer,
                    &mut 0,
                    state,
                );
                (!matches!(result, BrotliResult::ResultFailure)).then_some((read, &buffer[..written]))
            }
            Self::Zstd(decoder) => {
                let status = decoder.run_on_buffers(input, buffer).ok()?;
                Some((status.bytes_read, &buffer[..status.bytes_written]))
            }
        }
    }
}
