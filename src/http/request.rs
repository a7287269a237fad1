//! Reads a client's HTTP/1 request where we only watch it pass. Where we serve it, hyper does.

use hyper::Version;

use super::decode::BodyDecoder;
use super::fields::Fields;
use super::message::{MAX_HEAD, MAX_HEADERS, RequestHead};

/// Bytes that are no request are nearly always seen not to be within this many.
const START_BYTES: usize = 32;

#[derive(Default)]
pub struct RequestDecoder {
    /// The head so far.
    head: Vec<u8>,
}

struct NoRequest;

impl RequestDecoder {
    pub fn bytes(&self) -> usize {
        self.head.capacity()
    }

    /// Takes a head's bytes off `input`. Returns the head once it is whole, and the decoder for its body. If the bytes are no
    /// request, all of `input` is passed over, and the next are tried afresh.
    pub fn feed(&mut self, input: &mut &[u8]) -> Option<(RequestHead, BodyDecoder)> {
        let request = self.read(input);
        if !matches!(request, Ok(None)) {
            self.head = Vec::new();
        }
        request.ok().flatten()
    }

    fn read(&mut self, input: &mut &[u8]) -> Result<Option<(RequestHead, BodyDecoder)>, NoRequest> {
        // A head can only end with a blank line, so after its start it is parsed only there.
        while let Some(line) = input.split_inclusive(|&byte| byte == b'\n').next() {
            *input = &input[line.len()..];
            if self.head.len() + line.len() > MAX_HEAD {
                return Err(NoRequest);
            }
            // Blank lines may come before a request.
            let line = if self.head.is_empty() { line.trim_ascii_start() } else { line };
            let is_start = self.head.len() < START_BYTES;
            self.head.extend_from_slice(line);
            if (is_start || self.head.ends_with(b"\n\r\n") || self.head.ends_with(b"\n\n"))
                && let Some(request) = parse(&self.head)?
            {
                return Ok(Some(request));
            }
        }
        Ok(None)
    }
}

fn parse(head: &[u8]) -> Result<Option<(RequestHead, BodyDecoder)>, NoRequest> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    if parsed.parse(head).map_err(|_| NoRequest)?.is_partial() {
        return Ok(None);
    }
    let method = parsed.method.and_then(|method| method.parse().ok()).ok_or(NoRequest)?;
    let uri = parsed.path.and_then(|target| target.parse().ok()).ok_or(NoRequest)?;
    let version = if parsed.version == Some(1) { Version::HTTP_11 } else { Version::HTTP_10 };
    let fields = Fields::from_parsed(parsed.headers);
    let body = BodyDecoder::of_request(&fields, version == Version::HTTP_11).ok_or(NoRequest)?;
    Ok(Some((RequestHead { method, uri, version, fields, length: body.length() }, body)))
}
