//! One request and its response on an HTTP/1 connection.

use std::future::poll_fn;
use std::rc::Rc;

use bytes::Buf;
use hyper::{Method, StatusCode, Version};

use super::dialer::{Dialer, UpstreamStream};
use super::error::UpstreamError;
use super::http1_connection::{Http1Connection, LARGEST_READ, RequestProgress};
use super::http1_pool::{self, Http1Pool};
use crate::http::{self, BodyDecoder, BodyLength, ChunkSizeLine, Fields, HeadDecoder, Part, RequestHead, ResponseHead};
use crate::proxy::socket::Receipt;

/// Sends a request's head, on a connection from `pool` or a new one.
pub(super) async fn open(
    dialer: &Dialer,
    pool: &Http1Pool,
    head: &RequestHead,
) -> Result<(Http1Sender, Http1Reader), UpstreamError> {
    let kept = pool.take();
    let is_reused = kept.is_some();
    let connection = match kept {
        Some(connection) => connection,
        None => Rc::new(Box::pin(Http1Connection::dial(dialer)).await?),
    };
    connection.progress.set(RequestProgress::Sending);
    // If this fails, reading finds out why, or finds an answer that the server gave before it closed.
    let _ = connection.write(&http::request_head(head, &dialer.settings.upstream.url.prefix)[..]).await;

    let sender = Http1Sender { connection: connection.clone(), is_chunked: head.length == BodyLength::Unknown };
    let reader = Http1Reader {
        connection,
        method: head.method.clone(),
        is_reused,
        // A client that stops reading leaves us holding one read. On HTTP/2, its connection's buffers come on top.
        largest_read: if head.version == Version::HTTP_2 { LARGEST_READ / 2 } else { LARGEST_READ },
        decoder: None,
        first_tunnel_bytes: None,
        pool: (dialer.settings.reuses_connections && http1_pool::may_follow_request(head)).then(|| pool.clone()),
    };
    Ok((sender, reader))
}

pub(in crate::proxy) struct Http1Sender {
    connection: Rc<Http1Connection>,
    is_chunked: bool,
}

impl Http1Sender {
    pub async fn send(&mut self, part: Part) -> Result<(), UpstreamError> {
        match part {
            Part::Data(data) if self.is_chunked => {
                let size_line = ChunkSizeLine::new(data.len());
                self.connection.write(Buf::chain(size_line.as_bytes(), data).chain(&b"\r\n"[..])).await
            }
            Part::Data(data) => self.connection.write(data).await,
            Part::End(trailers) => {
                let mut framing = Vec::new();
                if self.is_chunked {
                    http::last_chunk(&mut framing, &trailers);
                }
                self.connection.write(&framing[..]).await?;
                if matches!(self.connection.progress.get(), RequestProgress::Sending) {
                    self.connection.progress.set(RequestProgress::Sent { had_trailers: !trailers.is_empty() });
                }
                Ok(())
            }
        }
    }
}

pub(in crate::proxy) struct Http1Reader {
    connection: Rc<Http1Connection>,
    method: Method,
    is_reused: bool,
    largest_read: usize,
    /// `None` before the head.
    decoder: Option<BodyDecoder>,
    /// After a 101, what came behind the head.
    first_tunnel_bytes: Option<Vec<u8>>,
    /// Where the connection goes afterwards, if it may be used again.
    pool: Option<Http1Pool>,
}

/// The upstream's side of an upgraded connection.
pub(in crate::proxy) struct Tunnel {
    connection: Http1Connection,
    pub first_bytes: Vec<u8>,
}

impl Tunnel {
    pub fn stream(&mut self) -> &mut UpstreamStream {
        self.connection.stream.get_mut()
    }
}

impl Http1Reader {
    pub async fn head(&mut self) -> Result<(ResponseHead, Vec<u8>), UpstreamError> {
        match self.read_head().await {
            Err(error @ (UpstreamError::Closed | UpstreamError::Io(_))) if self.is_reused => {
                http1_pool::note_early_close();
                Err(UpstreamError::OnReuse(error.into()))
            }
            result => result,
        }
    }

    async fn read_head(&mut self) -> Result<(ResponseHead, Vec<u8>), UpstreamError> {
        let (mut head_decoder, mut data) = (HeadDecoder::new(&self.method), Vec::new());
        let mut decode = |mut input: &[u8]| {
            if input.is_empty() {
                return Err(UpstreamError::Closed);
            }
            let Some((head, mut decoder)) = head_decoder.feed(&mut input)? else { return Ok(None) };
            if head.status == StatusCode::SWITCHING_PROTOCOLS {
                self.first_tunnel_bytes = Some(input.to_vec());
            }
            decoder.feed(input, &mut data);
            self.decoder = Some(decoder);
            Ok(Some(head))
        };
        let head = loop {
            if let Some(head) = poll_fn(|cx| self.connection.poll_read(cx, self.largest_read, &mut decode)).await?? {
                break head;
            }
        };
        if !http1_pool::may_follow_response(&head, self.connection.progress.get()) {
            self.pool = None;
        }
        Ok((head, data))
    }

    /// All the chunks of one read come together.
    pub async fn read(&mut self) -> Result<Option<Vec<u8>>, UpstreamError> {
        let Self { connection, largest_read, decoder, .. } = self;
        let decoder = decoder.as_mut().ok_or(UpstreamError::Closed)?;
        let mut data = Vec::new();
        while data.is_empty() && !decoder.is_over() {
            let mut decode = |input: &[u8]| {
                if input.is_empty() && !decoder.close() {
                    return Err(UpstreamError::Closed);
                }
                decoder.feed(input, &mut data);
                Ok(())
            };
            poll_fn(|cx| connection.poll_read(cx, *largest_read, &mut decode)).await??;
        }
        Ok((!data.is_empty()).then_some(data))
    }

    pub fn finish(&mut self) -> Result<Fields, UpstreamError> {
        let decoder = self.decoder.as_ref().ok_or(UpstreamError::Closed)?;
        let trailers = decoder.trailers()?;
        self.connection.progress.set(RequestProgress::Answered);
        if let Some(pool) = self.pool.take()
            && decoder.keeps_alive()
        {
            pool.put(self.connection.clone());
        }
        Ok(trailers)
    }

    pub fn has_ended(&self) -> bool {
        self.decoder.as_ref().is_some_and(BodyDecoder::is_over)
    }

    pub fn receipt(&self) -> Receipt {
        self.connection.socket.receipt()
    }

    pub fn into_tunnel(self) -> Option<Tunnel> {
        let first_bytes = self.first_tunnel_bytes?;
        self.connection.progress.set(RequestProgress::Upgraded);
        Some(Tunnel { connection: Rc::into_inner(self.connection)?, first_bytes })
    }
}
