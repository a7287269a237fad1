//! One connection to the simulated server: it reads a request, then writes tokens when told to.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use httparse::Status;
use memchr::memmem;

use super::exchange::Exchange;
use super::poller::moved;
use super::{Fidelity, Stream, stream_of, wire};
use crate::{Result, http};

pub struct Connection {
    socket: TcpStream,
    /// The start of a request, until it shows whose it is.
    opening: Vec<u8>,
    upload: Option<Upload>,
    out: Vec<u8>,
}

/// A request body that is arriving.
struct Upload {
    id: u64,
    length: usize,
    received: usize,
}

/// What a read came to.
pub enum Progress {
    Waiting,
    /// The request of this stream has arrived whole, and the response head has been written.
    Request(usize),
    Closed,
}

impl Connection {
    pub fn new(socket: TcpStream) -> Self {
        Self { socket, opening: Vec::new(), upload: None, out: Vec::new() }
    }

    /// Reads once, and checks what came against what the client sent.
    pub fn read(&mut self, streams: &mut [Stream], fidelity: Fidelity, buffer: &mut [u8]) -> Result<Progress> {
        let mut body = match moved(self.socket.read(buffer)) {
            Ok(None) => return Ok(Progress::Waiting),
            Ok(Some(0)) | Err(_) => return Ok(Progress::Closed),
            Ok(Some(length)) => &buffer[..length],
        };
        let opening;
        let mut upload = match self.upload.take() {
            Some(upload) => upload,
            None => {
                self.opening.extend_from_slice(body);
                // LiteLLM asks for the list of models, and does without.
                if self.opening.starts_with(b"GET ") {
                    let _ = self.socket.write_all(wire::NOT_FOUND);
                    return Ok(Progress::Closed);
                }
                let Some((head_length, upload)) = identify(&self.opening)? else {
                    return Ok(Progress::Waiting);
                };
                opening = std::mem::take(&mut self.opening);
                body = &opening[head_length..];
                upload
            }
        };
        let stream = stream_of(upload.id);
        let exchange = (streams.get_mut(stream))
            .and_then(|stream| stream.exchange.as_mut())
            .filter(|exchange| exchange.id() == upload.id)
            .ok_or("the server got a request that no client has open")?;
        let intact = upload.length == exchange.request_length() && exchange.request_holds(upload.received, body);
        if fidelity == Fidelity::Bytes && !intact {
            return Err("a request's bytes changed on the way".into());
        }
        upload.received += body.len();
        if upload.received < upload.length {
            self.upload = Some(upload);
            return Ok(Progress::Waiting);
        }
        exchange.upload = exchange.sent_at.elapsed();
        self.out.extend_from_slice(wire::response_head(exchange.format()).as_bytes());
        self.flush()?;
        Ok(Progress::Request(stream))
    }

    /// Writes the next `batch` tokens, with the events that come before the first or after the
    /// last. With a batch of one, every event gets a write of its own, as it does from vLLM.
    pub fn write_tokens(&mut self, exchange: &mut Exchange, batch: u32) -> Result<()> {
        let apart = batch == 1;
        if exchange.tokens_written() == 0 {
            for event in exchange.opening_events() {
                self.push(event.as_bytes(), apart)?;
            }
        }
        let now = Instant::now();
        for _ in 0..batch.min(exchange.tokens_left()) {
            self.push(exchange.token_event(now), apart)?;
        }
        if exchange.tokens_left() == 0 {
            for event in exchange.closing_events() {
                self.push(event.as_bytes(), apart)?;
            }
            self.out.extend_from_slice(wire::LAST_CHUNK);
        }
        self.flush()
    }

    fn push(&mut self, event: &[u8], flush: bool) -> Result<()> {
        wire::push_chunk(&mut self.out, event);
        if flush { self.flush() } else { Ok(()) }
    }

    /// A whole reply is about 100 KB, far less than a loopback socket holds, so this never waits.
    fn flush(&mut self) -> Result<()> {
        let written = self.socket.write_all(&self.out);
        self.out.clear();
        written.map_err(|error| format!("the server could not write: {error}").into())
    }
}

/// Finds the length of a request's head and the id in its prompt, if both have arrived.
fn identify(opening: &[u8]) -> Result<Option<(usize, Upload)>> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    let Status::Complete(head_length) = request.parse(opening)? else {
        return Ok(None);
    };
    let length = http::content_length(request.headers).ok_or("a request has no length")?;
    let body = &opening[head_length..];
    let digits = memmem::find(body, wire::ID_MARK.as_bytes())
        .and_then(|at| body[at + wire::ID_MARK.len()..].get(..wire::ID_DIGITS));
    match digits {
        Some(digits) => {
            let upload = Upload { id: u64::from_str_radix(str::from_utf8(digits)?, 16)?, length, received: 0 };
            Ok(Some((head_length, upload)))
        }
        None if body.len() < length => Ok(None),
        None => Err("a request has no id".into()),
    }
}
