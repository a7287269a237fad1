//! The parts of a request and a response, in a form that no HTTP version owns.

use bytes::Bytes;
use hyper::{Method, StatusCode, Uri, Version};

use super::fields::Fields;

/// The limits on a head, and on trailers.
pub const MAX_HEAD: usize = 64 << 10;
pub const MAX_HEADERS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyLength {
    /// There is no body, whatever the fields say, as after a HEAD.
    NoBody,
    Exact(u64),
    Unknown,
}

#[derive(Debug)]
pub struct RequestHead {
    pub method: Method,
    pub uri: Uri,
    /// The client's.
    pub version: Version,
    pub fields: Fields,
    pub length: BodyLength,
}

impl RequestHead {
    /// Whether the request offers an upgrade that we pass on. Any other offer is declined by dropping it.
    ///
    /// An offer of `h2c` is to us and not to the upstream. One with a body can be read in two ways: uvicorn's
    /// httptools skips that body, and then takes it for the next request.
    pub fn wants_upgrade(&self) -> bool {
        self.version == Version::HTTP_11
            && self.length == BodyLength::NoBody
            && self.fields.has_token("connection", "upgrade")
            && self.fields.contains("upgrade")
            && !self.fields.has_token("upgrade", "h2c")
    }

    /// The path and query to ask the upstream for. Any host in the request's own URL is ignored.
    pub fn target(&self, prefix: &str) -> String {
        match (self.uri.path(), self.uri.query()) {
            ("*", _) => "*".into(),
            (path, Some(query)) => format!("{prefix}{path}?{query}"),
            (path, None) => format!("{prefix}{path}"),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct ResponseHead {
    pub status: StatusCode,
    /// The upstream's own reason phrase, if it sent one in plain text.
    pub reason: Option<String>,
    pub fields: Fields,
    pub length: BodyLength,
}

/// One step through a body.
#[derive(Clone, Debug)]
pub enum Part {
    /// Never empty.
    Data(Bytes),
    /// With any trailers.
    End(Fields),
}
