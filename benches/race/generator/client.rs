//! One client: a kept-alive connection that sends a request and reads its reply.

use std::io::{IoSlice, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use super::exchange::Exchange;
use super::poller::{Poller, Source, moved};
use super::{Fidelity, READ_BYTES, Tally, wire};
use crate::Result;
use crate::http::ResponseReader;

pub struct Client {
    socket: TcpStream,
    address: SocketAddr,
    source: Source,
    head: String,
    /// How much of the request, head included, has been written.
    sent: usize,
    awaiting_room: bool,
    reader: ResponseReader,
}

impl Client {
    pub fn connect(address: SocketAddr, stream: usize, poller: &Poller) -> Result<Self> {
        let socket = TcpStream::connect_timeout(&address, Duration::from_secs(5))?;
        let source = Source::Client(stream);
        poller.adopt(&socket, source)?;
        Ok(Self {
            socket,
            address,
            source,
            head: String::new(),
            sent: 0,
            awaiting_room: false,
            reader: ResponseReader::default(),
        })
    }

    pub fn send(&mut self, exchange: &mut Exchange, poller: &Poller) -> Result<()> {
        self.head = wire::request_head(exchange.format(), self.address, exchange.id(), exchange.request_length());
        self.sent = 0;
        self.reader = ResponseReader::default();
        exchange.sent_at = Instant::now();
        self.write(exchange, poller)
    }

    /// Writes the request's next piece. A long one goes in pieces so that other streams get turns.
    pub fn write(&mut self, exchange: &Exchange, poller: &Poller) -> Result<()> {
        let [before, prompt, after] = exchange.request();
        let (mut skip, mut room) = (self.sent, READ_BYTES);
        let piece = [self.head.as_bytes(), before, prompt, after].map(|part| {
            let rest = part.get(skip..).unwrap_or_default();
            let taken = rest.len().min(room);
            (skip, room) = (skip.saturating_sub(part.len()), room - taken);
            IoSlice::new(&rest[..taken])
        });
        self.sent += moved(self.socket.write_vectored(&piece))?.unwrap_or(0);
        let more = self.sent < self.head.len() + exchange.request_length();
        if more != self.awaiting_room {
            poller.watch_room(&self.socket, self.source, more)?;
            self.awaiting_room = more;
        }
        Ok(())
    }

    /// Reads once, and says whether the reply has ended.
    pub fn read(
        &mut self,
        exchange: &mut Exchange,
        fidelity: Fidelity,
        buffer: &mut [u8],
        tally: &mut Tally,
    ) -> Result<bool> {
        let began = Instant::now();
        let length = match moved(self.socket.read(buffer))? {
            None => return Ok(false),
            Some(0) => return Err("a client's connection was closed".into()),
            Some(length) => length,
        };
        let now = Instant::now();
        tally.add_socket_call(now - began);
        let ended = self.reader.feed(&buffer[..length], |body| match fidelity {
            Fidelity::Bytes => exchange.receive(body, now, tally),
            Fidelity::Text => exchange.receive_text(body, now, tally),
        })?;
        if ended && fidelity == Fidelity::Bytes && !exchange.all_arrived() {
            return Err("a reply lost its last bytes".into());
        }
        Ok(ended)
    }
}
