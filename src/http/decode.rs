//! Reads the upstream's HTTP/1 response (RFC 9112), however its bytes are cut.

use hyper::{Method, StatusCode};

use super::chunked::Chunked;
use super::fields::Fields;
use super::message::{BodyLength, MAX_HEAD, MAX_HEADERS, ResponseHead};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidResponse {
    #[error("its answer is not valid HTTP: {0}")]
    Syntax(httparse::Error),
    #[error("the head of its answer is too large")]
    HeadTooLarge,
    #[error("its answer has an invalid status")]
    Status,
    #[error("its answer has an invalid Content-Length or Transfer-Encoding")]
    Framing,
    #[error("its answer has an invalid chunk")]
    Chunk,
}

pub struct HeadDecoder {
    is_head_request: bool,
    /// The head so far.
    bytes: Vec<u8>,
}

impl HeadDecoder {
    pub fn new(method: &Method) -> Self {
        Self { is_head_request: method == Method::HEAD, bytes: Vec::new() }
    }

    /// Takes the head's bytes off `input`. Returns the head once it is whole, and the decoder for what follows.
    /// Interim responses are passed over, except for a 101, after which the connection is no longer HTTP.
    pub fn feed(&mut self, input: &mut &[u8]) -> Result<Option<(ResponseHead, BodyDecoder)>, InvalidResponse> {
        // A head can only end with a blank line, so it is parsed only there, and not again for each read.
        while let Some(line) = input.split_inclusive(|&byte| byte == b'\n').next() {
            *input = &input[line.len()..];
            if self.bytes.len() + line.len() > MAX_HEAD {
                return Err(InvalidResponse::HeadTooLarge);
            }
            let is_first_line = !self.bytes.contains(&b'\n');
            self.bytes.extend_from_slice(line);
            let may_be_whole = self.bytes.ends_with(b"\n\r\n") || self.bytes.ends_with(b"\n\n");
            // A server of another protocol may send one line and wait, so the first is checked at once.
            if (may_be_whole || (is_first_line && line.ends_with(b"\n")))
                && let Some(response) = self.parse()?
            {
                return Ok(Some(response));
            }
        }
        Ok(None)
    }

    fn parse(&mut self) -> Result<Option<(ResponseHead, BodyDecoder)>, InvalidResponse> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut headers);
        // A proxy must remove a space before a header's colon, and pass the response on (RFC 9112, section 5.1).
        let mut config = httparse::ParserConfig::default();
        config.allow_spaces_after_header_name_in_responses(true);
        if config.parse_response(&mut parsed, &self.bytes).map_err(InvalidResponse::Syntax)?.is_partial() {
            // Blank lines may come before the status line.
            if self.bytes.trim_ascii().is_empty() {
                self.bytes.clear();
            }
            return Ok(None);
        }
        let status = StatusCode::from_u16(parsed.code.unwrap_or(0)).map_err(|_| InvalidResponse::Status)?;
        if status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS {
            self.bytes.clear();
            return Ok(None);
        }

        let fields = Fields::from_parsed(parsed.headers);
        let is_http_11 = parsed.version == Some(1);
        let framing = self.framing(status, &fields, is_http_11)?;
        // A length beside a coding means that the server may itself be unsure where its response ends.
        let is_ambiguous = fields.contains("transfer-encoding") && fields.contains("content-length");
        let keeps_alive = is_http_11
            && !is_ambiguous
            && !fields.has_token("connection", "close")
            && framing != BodyFraming::UntilClose;
        let reason = parsed.reason.filter(|reason| !reason.is_empty()).map(String::from);
        let body = BodyDecoder { framing, keeps_alive };
        Ok(Some((ResponseHead { status, reason, fields, length: body.length() }, body)))
    }

    /// The rules of RFC 9112, section 6.3, in their order.
    fn framing(&self, status: StatusCode, fields: &Fields, is_http_11: bool) -> Result<BodyFraming, InvalidResponse> {
        if self.is_head_request || matches!(status.as_u16(), 100..200 | 204 | 304) {
            return Ok(BodyFraming::NoBody);
        }
        BodyFraming::declared_by(fields, is_http_11)
    }
}

fn parse_length(digits: &[u8]) -> Option<u64> {
    if !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    str::from_utf8(digits).ok()?.parse().ok()
}

#[derive(Debug, PartialEq, Eq)]
enum BodyFraming {
    NoBody,
    Remaining(u64),
    Chunked(Chunked),
    UntilClose,
}

impl BodyFraming {
    fn declared_by(fields: &Fields, is_http_11: bool) -> Result<Self, InvalidResponse> {
        let codings: Vec<&[u8]> = fields.tokens("transfer-encoding").collect();
        if let Some((last, earlier)) = codings.split_last() {
            let is_chunked = |coding: &&[u8]| coding.eq_ignore_ascii_case(b"chunked");
            if !is_http_11 || earlier.iter().any(is_chunked) {
                return Err(InvalidResponse::Framing);
            }
            return Ok(if is_chunked(last) { Self::Chunked(Chunked::default()) } else { Self::UntilClose });
        }
        let mut lengths = fields.tokens("content-length").map(parse_length);
        match lengths.next() {
            None => Ok(Self::UntilClose),
            Some(Some(length)) if lengths.all(|other| other == Some(length)) => Ok(Self::Remaining(length)),
            Some(_) => Err(InvalidResponse::Framing),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct BodyDecoder {
    framing: BodyFraming,
    keeps_alive: bool,
}

impl BodyDecoder {
    /// `None` if the fields don't say where the body ends. A request that declares no body has none.
    pub(super) fn of_request(fields: &Fields, is_http_11: bool) -> Option<Self> {
        let framing = match BodyFraming::declared_by(fields, is_http_11).ok()? {
            BodyFraming::UntilClose if fields.contains("transfer-encoding") => return None,
            BodyFraming::UntilClose => BodyFraming::NoBody,
            framing => framing,
        };
        Some(Self { framing, keeps_alive: is_http_11 })
    }

    /// Before any of the body has been read.
    pub(super) fn length(&self) -> BodyLength {
        match self.framing {
            BodyFraming::NoBody => BodyLength::NoBody,
            BodyFraming::Remaining(length) => BodyLength::Exact(length),
            BodyFraming::Chunked(_) | BodyFraming::UntilClose => BodyLength::Unknown,
        }
    }

    /// Appends the body's bytes in `input` to `data`, and returns what follows the body.
    pub fn feed<'a>(&mut self, input: &'a [u8], data: &mut Vec<u8>) -> &'a [u8] {
        data.reserve_exact(input.len());
        let excess = match &mut self.framing {
            BodyFraming::NoBody => input,
            BodyFraming::Remaining(remaining) => {
                let (body, excess) = input.split_at(input.len().min(usize::try_from(*remaining).unwrap_or(usize::MAX)));
                *remaining -= body.len() as u64;
                data.extend_from_slice(body);
                excess
            }
            BodyFraming::Chunked(chunked) => chunked.decode(input, data),
            BodyFraming::UntilClose => {
                data.extend_from_slice(input);
                &[]
            }
        };
        // Whatever follows the response would be taken for the start of the next.
        self.keeps_alive &= excess.is_empty();
        excess
    }

    /// The upstream has closed the connection. Returns whether that is how this body ends.
    pub fn close(&mut self) -> bool {
        let ends_by_closing = self.framing == BodyFraming::UntilClose;
        if ends_by_closing {
            self.framing = BodyFraming::Remaining(0);
        }
        ends_by_closing
    }

    /// Whether nothing more needs to be read, because the body has ended or is invalid.
    pub fn is_over(&self) -> bool {
        match &self.framing {
            BodyFraming::NoBody | BodyFraming::Remaining(0) => true,
            BodyFraming::Chunked(chunked) => matches!(chunked, Chunked::Ended(_) | Chunked::Invalid),
            BodyFraming::Remaining(_) | BodyFraming::UntilClose => false,
        }
    }

    /// Once the body `is_over`, its trailers, or why it is invalid.
    pub fn trailers(&self) -> Result<Fields, InvalidResponse> {
        match &self.framing {
            BodyFraming::Chunked(Chunked::Invalid) => Err(InvalidResponse::Chunk),
            BodyFraming::Chunked(Chunked::Ended(section)) if !section.is_empty() => {
                let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
                match httparse::parse_headers(section, &mut headers).map_err(InvalidResponse::Syntax)? {
                    httparse::Status::Complete((_, headers)) => Ok(Fields::from_parsed(headers)),
                    httparse::Status::Partial => Err(InvalidResponse::Chunk),
                }
            }
            _ => Ok(Fields::default()),
        }
    }

    /// Whether, as far as HTTP says, the connection may carry another request after this body.
    pub fn keeps_alive(&self) -> bool {
        self.keeps_alive
    }
}
