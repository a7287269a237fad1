//! HTTP/2 by hand, for what a proper peer would not do, or not at a moment of the test's choosing.

use std::io::{ErrorKind, Read};

use h2::Reason;

use super::{CHAT, Peer};

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;

const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

#[derive(Debug)]
pub struct Frame {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: Vec<u8>,
}

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Fields as HPACK literals, which need no table. Each name and value must be under 127 bytes.
pub fn headers_frame(stream: u32, fields: &[(&str, &str)]) -> Vec<u8> {
    let mut block = vec![];
    for (name, value) in fields {
        block.push(0);
        for text in [name, value] {
            block.push(text.len() as u8);
            block.extend(text.as_bytes());
        }
    }
    frame(HEADERS, END_HEADERS, stream, &block)
}

/// All that a client must send before its first request.
pub fn preface() -> Vec<u8> {
    [PREFACE, &frame(SETTINGS, 0, 0, b"")].concat()
}

pub fn chat_frames(stream: u32) -> Vec<u8> {
    let fields = [(":method", "POST"), (":scheme", "http"), (":authority", "front"), (":path", CHAT)];
    [headers_frame(stream, &fields), frame(DATA, END_STREAM, stream, b"{}")].concat()
}

pub fn cancel_frame(stream: u32) -> Vec<u8> {
    frame(RST_STREAM, 0, stream, &u32::from(Reason::CANCEL).to_be_bytes())
}

/// One end of a connection. It grants no more window by itself, and answers only while the test reads.
pub struct Framed(pub Peer);

impl Framed {
    pub fn client(mut peer: Peer) -> Self {
        peer.send(preface());
        let mut client = Self(peer);
        client.until(SETTINGS);
        client
    }

    pub fn server(mut peer: Peer) -> Self {
        assert_eq!(peer.exactly(PREFACE.len()), PREFACE);
        peer.send(frame(SETTINGS, 0, 0, b""));
        Self(peer)
    }

    /// `None` once the connection has closed.
    #[track_caller]
    pub fn read(&mut self) -> Option<Frame> {
        let mut head = [0; 9];
        if let Err(error) = self.0.0.read_exact(&mut head) {
            assert!(matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset), "{error}");
            return None;
        }
        let [high, middle, low, kind, flags, stream @ ..] = head;
        let payload = self.0.exactly(u32::from_be_bytes([0, high, middle, low]) as usize);
        match kind {
            SETTINGS if flags & ACK == 0 => self.acknowledge(SETTINGS, b""),
            PING if flags & ACK == 0 => self.acknowledge(PING, &payload),
            _ => {}
        }
        Some(Frame { kind, flags, stream: u32::from_be_bytes(stream), payload })
    }

    /// The peer may have closed since it asked, and the next read will say so.
    fn acknowledge(&mut self, kind: u8, payload: &[u8]) {
        let _ = std::io::Write::write_all(self.0.0.get_mut(), &frame(kind, ACK, 0, payload));
    }

    #[track_caller]
    pub fn until(&mut self, kind: u8) -> Frame {
        loop {
            let frame = self.read().expect("an open connection");
            if frame.kind == kind {
                return frame;
            }
        }
    }

    /// Returns once the peer has dealt with all that was sent before.
    #[track_caller]
    pub fn ping(&mut self) {
        self.0.send(frame(PING, 0, 0, &[0; 8]));
        loop {
            let frame = self.read().expect("an open connection");
            assert_ne!(frame.kind, GOAWAY, "{}", String::from_utf8_lossy(&frame.payload));
            if frame.kind == PING && frame.flags & ACK != 0 {
                return;
            }
        }
    }

    /// The rest of a stream's body, which must end properly.
    #[track_caller]
    pub fn body(&mut self, stream: u32) -> Vec<u8> {
        let mut body = vec![];
        loop {
            let frame = self.read().expect("an open connection");
            if frame.stream != stream {
                continue;
            }
            assert_ne!(frame.kind, RST_STREAM, "{frame:?}");
            if frame.kind == DATA {
                body.extend(&frame.payload);
            }
            if matches!(frame.kind, DATA | HEADERS) && frame.flags & END_STREAM != 0 {
                return body;
            }
        }
    }

    /// The next request's stream and body. It must have a body.
    #[track_caller]
    pub fn request(&mut self) -> (u32, Vec<u8>) {
        let stream = self.until(HEADERS).stream;
        (stream, self.body(stream))
    }

    pub fn begin_reply(&mut self, stream: u32) -> &mut Self {
        self.0.send(headers_frame(stream, &[(":status", "200"), ("content-type", "text/event-stream")]));
        self
    }

    pub fn end_reply(&mut self, stream: u32, body: &str) {
        self.0.send(frame(DATA, END_STREAM, stream, body.as_bytes()));
    }

    /// Says that no stream after `last_stream` was or will be processed.
    pub fn go_away(&mut self, last_stream: u32) {
        self.0.send(frame(GOAWAY, 0, 0, &[last_stream.to_be_bytes(), [0; 4]].concat()));
    }
}
