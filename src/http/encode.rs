//! Writes HTTP/1 heads and chunks.
//!
//! The fields that frame a body are always written anew from the length that we ourselves go by. So the next hop
//! can't see a message end anywhere else than we did, whatever the last hop sent.

use hyper::Version;

use super::fields::Fields;
use super::message::{BodyLength, RequestHead, ResponseHead};

/// A body of unknown length must then be sent in chunks.
pub fn request_head(head: &RequestHead, prefix: &str) -> Vec<u8> {
    let mut fields = head.fields.clone();
    match head.length {
        BodyLength::NoBody if !fields.contains("content-length") => fields.remove("transfer-encoding"),
        BodyLength::NoBody => set_length(&mut fields, 0),
        BodyLength::Exact(length) => set_length(&mut fields, length),
        BodyLength::Unknown => set_chunked(&mut fields),
    }
    let mut wire = format!("{} {} HTTP/1.1\r\n", head.method, head.target(prefix)).into_bytes();
    write_fields(&mut wire, &fields);
    wire
}

/// A body of unknown length must then be sent in chunks, or to an HTTP/1.0 client, be ended by closing.
pub fn response_head(head: ResponseHead, client: Version) -> Vec<u8> {
    let ResponseHead { status, reason, mut fields, length } = head;
    match length {
        BodyLength::Exact(length) => set_length(&mut fields, length),
        BodyLength::Unknown => set_chunked(&mut fields),
        // After a HEAD, the fields describe the body that a GET would have had.
        BodyLength::NoBody => {}
    }
    if client == Version::HTTP_10 {
        fields.remove("transfer-encoding");
    }
    let version = if client == Version::HTTP_10 { "HTTP/1.0" } else { "HTTP/1.1" };
    let reason = reason.as_deref().or(status.canonical_reason()).unwrap_or_default();
    let mut wire = format!("{version} {} {reason}\r\n", status.as_str()).into_bytes();
    write_fields(&mut wire, &fields);
    wire
}

/// What goes before a chunk's data, which CRLF must follow. The data must not be empty, as that would end the body.
pub struct ChunkSizeLine {
    /// The largest size has 16 hex digits. A smaller one leaves the first bytes unused.
    bytes: [u8; 18],
    start: usize,
}

impl ChunkSizeLine {
    pub fn new(mut size: usize) -> Self {
        // This runs for each event, where `write!` would cost more than the rest of the framing.
        let mut line = Self { bytes: *b"0000000000000000\r\n", start: 16 };
        while size > 0 {
            line.start -= 1;
            line.bytes[line.start] = b"0123456789ABCDEF"[size % 16];
            size /= 16;
        }
        line
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

pub fn last_chunk(wire: &mut Vec<u8>, trailers: &Fields) {
    wire.extend_from_slice(b"0\r\n");
    write_fields(wire, trailers);
}

fn set_length(fields: &mut Fields, length: u64) {
    fields.remove("transfer-encoding");
    fields.set("content-length", length.to_string());
}

/// Any other coding stays, since the body still has it.
fn set_chunked(fields: &mut Fields) {
    let is_other = |coding: &&[u8]| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"chunked");
    let codings: Vec<&[u8]> = fields.tokens("transfer-encoding").filter(is_other).chain([&b"chunked"[..]]).collect();
    let codings = codings.join(&b", "[..]);
    fields.remove("content-length");
    fields.set("transfer-encoding", codings);
}

fn write_fields(wire: &mut Vec<u8>, fields: &Fields) {
    for (name, value) in fields.iter() {
        for piece in [name.as_bytes(), b": ", value, b"\r\n"] {
            wire.extend_from_slice(piece);
        }
    }
    wire.extend_from_slice(b"\r\n");
}
