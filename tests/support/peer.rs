use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::{PATIENCE, eventually};

/// One end of a connection, speaking HTTP/1 by hand.
pub struct Peer(pub BufReader<TcpStream>);

impl Peer {
    pub fn new(stream: TcpStream) -> Self {
        stream.set_nonblocking(false).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn connect(address: &str) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// An empty chunk ends the body.
    pub fn chunk(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.send([format!("{:x}\r\n", bytes.as_ref().len()).as_bytes(), bytes.as_ref(), b"\r\n"].concat())
    }

    /// Sends chunks until the other side has stopped taking them. Returns how many went whole, and the rest of the next.
    pub fn fill(&mut self, event: &str) -> (usize, Vec<u8>) {
        let chunk = format!("{:x}\r\n{event}\r\n", event.len()).into_bytes();
        let stream = self.0.get_mut();
        stream.set_write_timeout(Some(std::time::Duration::from_millis(500))).unwrap();
        let (mut whole, mut offset) = (0, 0);
        while let Ok(written) = stream.write(&chunk[offset..]) {
            whole += usize::from(offset + written == chunk.len());
            offset = (offset + written) % chunk.len();
            assert!(whole * event.len() < 256 << 20, "the proxy never pushed back");
        }
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        (whole, chunk[offset..].into())
    }

    /// Up to and with the next blank line.
    pub fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && head != "\r\n" {
            assert!(self.0.read_line(&mut head).unwrap() > 0, "closed after {head:?}");
        }
        head
    }

    pub fn exactly(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// Empty for the last chunk, whose trailers are left unread. `None` if the body broke off.
    pub fn next_chunk(&mut self) -> Option<Vec<u8>> {
        let mut size = String::new();
        self.0.read_line(&mut size).inspect_err(|error| assert_eq!(error.kind(), ErrorKind::ConnectionReset)).ok()?;
        let size = usize::from_str_radix(size.trim(), 16).ok()?;
        let chunk = self.exactly(size);
        if size > 0 {
            self.exactly(2);
        }
        Some(chunk)
    }

    /// The rest of a chunked body, and its trailers unless it broke off.
    pub fn chunks(&mut self) -> (Vec<u8>, Option<String>) {
        let mut body = vec![];
        while let Some(chunk) = self.next_chunk() {
            if chunk.is_empty() {
                return (body, Some(self.head()));
            }
            body.extend(chunk);
        }
        (body, None)
    }

    /// A head and its whole body.
    pub fn message(&mut self) -> (String, Vec<u8>) {
        let head = self.head();
        let body = self.body(&head);
        (head, body)
    }

    /// The whole body that `head` announces.
    pub fn body(&mut self, head: &str) -> Vec<u8> {
        let lower = head.to_lowercase();
        match lower.split("content-length: ").nth(1) {
            Some(rest) => self.exactly(rest.lines().next().unwrap().parse().unwrap()),
            None if lower.contains("transfer-encoding: chunked") => {
                let (body, trailers) = self.chunks();
                assert!(trailers.is_some(), "the body broke off");
                body
            }
            None => vec![],
        }
    }

    /// What came until the connection closed, and whether it closed without a reset.
    pub fn rest(&mut self) -> (Vec<u8>, bool) {
        let mut rest = vec![];
        let result =
            self.0.read_to_end(&mut rest).inspect_err(|error| assert_eq!(error.kind(), ErrorKind::ConnectionReset));
        (rest, result.is_ok())
    }

    pub fn reset(self) {
        let socket = socket2::SockRef::from(self.0.get_ref());
        // A reset discards what the kernel has not sent yet. With this, a socket is writable only once it has.
        #[cfg(target_os = "linux")]
        {
            use rustix::event::{PollFd, PollFlags, poll};
            socket.set_tcp_notsent_lowat(1).unwrap();
            poll(&mut [PollFd::new(&*socket, PollFlags::OUT)], None).unwrap();
        }
        socket.set_linger(Some(std::time::Duration::ZERO)).unwrap();
    }
}

pub struct Upstream(pub TcpListener);

impl Upstream {
    pub fn new() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub fn on(listener: TcpListener) -> Self {
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    #[track_caller]
    pub fn accept(&self) -> Peer {
        let mut accepted = None;
        eventually("a connection to the upstream", || {
            accepted = self.0.accept().ok();
            accepted.is_some()
        });
        Peer::new(accepted.unwrap().0)
    }

    pub fn has_caller(&self) -> bool {
        self.0.accept().is_ok()
    }
}
