//! An OTLP receiver over HTTP that discards what it is sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

/// It serves until the benchmark exits.
#[derive(Clone)]
pub struct Collector {
    pub address: SocketAddr,
    span_exports: Arc<AtomicU64>,
}

impl Collector {
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let collector = Self { address: listener.local_addr()?, span_exports: Arc::default() };
        let shared = collector.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || shared.serve(stream));
            }
        });
        Ok(collector)
    }

    pub fn has_had_spans(&self) -> bool {
        self.span_exports.load(Relaxed) > 0
    }

    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(&stream);
        let (mut line, mut length) = (String::new(), 0);
        while reader.read_line(&mut line)? > 0 {
            if line.starts_with("POST /v1/traces") {
                self.span_exports.fetch_add(1, Relaxed);
            } else if let Some(value) = line.strip_prefix("content-length:") {
                length = value.trim().parse().map_err(io::Error::other)?;
            } else if line == "\r\n" {
                io::copy(&mut reader.by_ref().take(length), &mut io::sink())?;
                (&stream).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
            }
            line.clear();
        }
        Ok(())
    }
}
