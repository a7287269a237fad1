//! The parts of a request and a response, in a form that no HTTP version owns.

use bytes::Bytes;
use hyper::http::uri::Authority;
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

    pub fn expects_continue(&self) -> bool {
        self.version != Version::HTTP_10 && self.fields.has_token("expect", "100-continue")
    }

    pub fn is_grpc(&self) -> bool {
        let media_type = self.fields.text("content-type").and_then(|value| value.split(['+', ';']).next());
        self.version == Version::HTTP_2 && media_type == Some("application/grpc")
    }

    /// Whether it is a gRPC call whose messages may go on for as long as the client likes.
    pub fn is_grpc_stream(&self) -> bool {
        self.is_grpc() && self.length == BodyLength::Unknown
    }

    /// Why servers may differ on what this request is, where it goes or where it ends. Such a one is not passed on.
    pub fn ambiguity(&self) -> Option<&'static str> {
        let path = self.uri.path();
        let has_path = path.starts_with('/') || (path == "*" && self.method == Method::OPTIONS);
        if self.fields.has_unusual_transfer_coding() {
            Some("a request's Transfer-Encoding can only be chunked")
        } else if !has_path {
            Some("a request's target must be a path or a URL")
        } else if self.fields.values("host").count() > 1 {
            Some("a request can have only one Host")
        } else if !self.host().is_none_or(is_valid_host) {
            Some("a request's host must be a name or an address, with an optional port")
        } else {
            None
        }
    }

    /// A host in the target, or in HTTP/2's `:authority`, overrules the `Host` field (RFC 9112, section 3.2.2).
    pub fn host(&self) -> Option<&[u8]> {
        match self.uri.authority() {
            // A user's name and password may come before it.
            Some(authority) => authority.as_str().rsplit('@').next().map(str::as_bytes),
            None => self.fields.values("host").next().filter(|host| !host.is_empty()),
        }
    }

    /// The path and query to ask the upstream for.
    pub fn target(&self, prefix: &str) -> String {
        match (self.uri.path(), self.uri.query()) {
            ("*", _) => "*".into(),
            (path, Some(query)) => format!("{prefix}{path}?{query}"),
            (path, None) => format!("{prefix}{path}"),
        }
    }
}

/// A parser's `Uri` points into its read buffer, and a clone would keep all of that for as long as the response lasts.
pub fn copy_of(uri: &Uri) -> Uri {
    // Each part is copied by itself. Joined, those of an HTTP/2 request could be read as another URL.
    let mut parts = uri.clone().into_parts();
    parts.authority = parts.authority.map(|authority| authority.as_str().parse().unwrap_or(authority));
    parts.path_and_query = parts.path_and_query.map(|target| target.as_str().parse().unwrap_or(target));
    Uri::from_parts(parts).unwrap_or_else(|_| uri.clone())
}

/// `Authority` also takes a user's name before the host, and any text for the port.
fn is_valid_host(text: &[u8]) -> bool {
    let Ok(authority) = Authority::try_from(text) else { return false };
    let after_host = authority.as_str().strip_prefix(authority.host());
    let is_port =
        |text: &str| text.strip_prefix(':').is_some_and(|port| port.bytes().all(|byte| byte.is_ascii_digit()));
    !authority.host().is_empty() && after_host.is_some_and(|rest| rest.is_empty() || is_port(rest))
}

#[derive(Debug, PartialEq, Eq)]
pub struct ResponseHead {
    pub status: StatusCode,
    /// The upstream's own reason phrase, if it sent one in plain text.
    pub reason: Option<String>,
    pub fields: Fields,
    pub length: BodyLength,
}

impl ResponseHead {
    /// Whether its body is in a transfer coding that we can't undo.
    pub fn has_unusual_transfer_coding(&self) -> bool {
        self.length == BodyLength::Unknown && self.fields.has_unusual_transfer_coding()
    }
}

/// One step through a body.
#[derive(Clone, Debug)]
pub enum Part {
    /// Never empty.
    Data(Bytes),
    /// With any trailers.
    End(Fields),
}
