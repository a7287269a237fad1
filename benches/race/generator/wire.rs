//! Heads and framing: requests as OpenAI's Python client sends them, replies as uvicorn does.

use std::net::SocketAddr;

use crate::load::Format;

/// LiteLLM won't serve without a key. Nothing else reads it.
pub const API_KEY: &str = "sk-race-on-loopback-only";

/// Opens every prompt, followed by the request's id. LiteLLM would drop a header.
pub const ID_MARK: &str = "Request ";
pub const ID_DIGITS: usize = 16;

pub const NOT_FOUND: &[u8] = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
pub const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

pub fn model_name(index: usize) -> String {
    format!("example/Chat-8B-Instruct-v{index}")
}

/// A request's id as text. It ends the reply's id or the trace id, which the request log keeps.
pub fn request_name(id: u64) -> String {
    format!("{id:0ID_DIGITS$x}")
}

pub fn request_head(format: Format, host: SocketAddr, id: u64, length: usize) -> String {
    let path = match format {
        Format::Chat => "/v1/chat/completions",
        Format::Responses => "/v1/responses",
        Format::Ollama => "/api/chat",
    };
    // Ollama's replies have no id, so its records are found by their trace id, which may not be all zeros.
    let trace = match format {
        Format::Ollama => format!("traceparent: 00-1{id:031x}-0000000000000001-00\r\n"),
        Format::Chat | Format::Responses => String::new(),
    };
    format!(
        "POST {path} HTTP/1.1\r\n\
         Host: {host}\r\n\
         Accept-Encoding: gzip, deflate\r\n\
         Connection: keep-alive\r\n\
         Accept: application/json\r\n\
         Content-Type: application/json\r\n\
         User-Agent: OpenAI/Python\r\n\
         Authorization: Bearer {API_KEY}\r\n\
         {trace}\
         Content-Length: {length}\r\n\r\n"
    )
}

pub fn response_head(format: Format) -> String {
    let content_type = match format {
        Format::Chat | Format::Responses => "text/event-stream; charset=utf-8",
        Format::Ollama => "application/x-ndjson",
    };
    format!(
        "HTTP/1.1 200 OK\r\n\
         date: Thu, 01 Jan 2026 00:00:00 GMT\r\n\
         server: uvicorn\r\n\
         content-type: {content_type}\r\n\
         transfer-encoding: chunked\r\n\r\n"
    )
}

/// Appends `event` to `out` as one chunk.
pub fn push_chunk(out: &mut Vec<u8>, event: &[u8]) {
    for digit in (0..=event.len().ilog(16)).rev() {
        out.push(b"0123456789abcdef"[(event.len() >> (4 * digit)) & 15]);
    }
    out.extend_from_slice(b"\r\n");
    out.extend_from_slice(event);
    out.extend_from_slice(b"\r\n");
}
