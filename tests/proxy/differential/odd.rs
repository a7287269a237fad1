//! Requests that the proxy accepts, and that parsers are known or likely to differ on.

use fastrand::Rng;
use hyper::header::HeaderName;

const METHODS: &[&str] = &["POST", "POST", "POST", "POST", "PUT", "PATCH", "GET", "HEAD", "DELETE", "OPTIONS", "PURGE"];
/// Each is one or more lines.
const FIELDS: &[&str] = &[
    "Connection: upgrade\r\nUpgrade: example",
    "Connection: keep-alive, Upgrade\r\nUpgrade: websocket",
    "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA",
    "Proxy-Connection: upgrade\r\nUpgrade: example",
    "Proxy-Connection: close",
    "Connection: content-length, transfer-encoding, host",
    "Expect: 100-continue",
    "Expect: something",
    "TE: trailers, chunked",
    "Trailer: connection, x-sum",
    "Content_Length: 0",
    "Transfer_Encoding: chunked",
    "Content-Encoding: gzip",
    "Content-Type: multipart/form-data; boundary=b",
    "Content-Type: application/x-www-form-urlencoded",
    "Range: bytes=0-1",
    "X-Odd: %0d%0aContent-Length: 0",
    "X-Odd: \u{85}\u{a0}\t.",
    "X-Odd: ",
];
const TRAILERS: &[&str] = &[
    "Connection: close",
    "Proxy-Connection: close",
    "Connection: upgrade\r\nUpgrade: example",
    "Content-Length: 5",
    "Transfer-Encoding: chunked",
    "Expect: 100-continue",
    "Host: other",
    "X-Sum: 1",
];

#[derive(Debug)]
pub struct OddRequest {
    pub is_http2: bool,
    pub method: &'static str,
    pub path: String,
    /// What the target has before the path, on HTTP/1.
    origin: &'static str,
    version: &'static str,
    pub fields: Vec<&'static str>,
    pub body: String,
    pub has_late_body: bool,
    pub is_chunked: bool,
    chunk_extension: &'static str,
    pub trailers: Vec<&'static str>,
}

impl OddRequest {
    pub fn new(random: &mut Rng, paths: &[&str], bodies: &[String]) -> Self {
        let mut some_of = |all: &[&'static str]| (0..random.u8(..3)).map(|_| all[random.usize(..all.len())]).collect();
        let (mut fields, mut trailers): (Vec<_>, Vec<_>) = (some_of(FIELDS), some_of(TRAILERS));
        let is_chunked = random.u8(..3) == 0;
        let is_http_10 = !is_chunked && random.u8(..10) == 0;
        if is_http_10 {
            fields.push("Connection: keep-alive");
        }
        if !is_chunked {
            trailers.clear();
        }
        // Half of the bodies are the first, which hides a request.
        let body = match random.u8(..8) {
            0 => "",
            1..5 => &bodies[0],
            _ => random.choice(bodies).unwrap(),
        };
        Self {
            is_http2: random.u8(..4) == 0,
            method: random.choice(METHODS).unwrap(),
            path: [*random.choice(paths).unwrap(), random.choice(["", "", "?", "?a=%20b"]).unwrap()].concat(),
            origin: if random.u8(..8) == 0 { "http://localhost" } else { "" },
            version: if is_http_10 { "HTTP/1.0" } else { "HTTP/1.1" },
            fields,
            body: body.into(),
            has_late_body: random.u8(..3) == 0,
            is_chunked,
            chunk_extension: random.choice(["", "", ";a=b", " "]).unwrap(),
            trailers,
        }
    }

    pub fn http1_head(&self) -> String {
        let Self { method, origin, path, version, body, .. } = self;
        let framing = if self.is_chunked {
            "Transfer-Encoding: chunked".into()
        } else {
            format!("Content-Length: {}", body.len())
        };
        format!("{method} {origin}{path} {version}\r\nHost: localhost\r\n{}{framing}\r\n\r\n", lines(&self.fields))
    }

    pub fn http1_body(&self) -> String {
        let Self { body, chunk_extension, .. } = self;
        if !self.is_chunked {
            return body.clone();
        }
        let chunk =
            if body.is_empty() { "".into() } else { format!("{:x}{chunk_extension}\r\n{body}\r\n", body.len()) };
        format!("{chunk}0\r\n{}\r\n", lines(&self.trailers))
    }
}

fn lines(fields: &[&str]) -> String {
    fields.iter().map(|field| format!("{field}\r\n")).collect()
}

/// Those of the fields that HTTP/2 can carry.
pub fn for_http2(fields: &[&'static str]) -> impl Iterator<Item = (HeaderName, &'static str)> {
    const FORBIDDEN: &[&str] =
        &["connection", "proxy-connection", "upgrade", "te", "transfer-encoding", "content-length"];
    let pairs = fields.iter().flat_map(|field| field.lines()).filter_map(|line| line.split_once(": "));
    let pairs = pairs.map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value));
    pairs.filter(|(name, _)| !FORBIDDEN.contains(&name.as_str()))
}
