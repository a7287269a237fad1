//! Reads one connection's HTTP, and drives an `Exchange` for each request.
//!
//! Whatever a client sends between requests is tried as a head, and whatever a server sends with no request open is passed
//! over. So the same code finds the next request after a gap, or on a connection that was open before we were.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::reassembly::Event;
use super::seen::Seen;
use super::segment::{Side, Stamp};
use crate::exchange::{Ending, Exchange, Recorder, RequestStart};
use crate::http::{BodyDecoder, HeadDecoder, RequestDecoder, RequestHead, ResponseHead};
use crate::observe::Loss;
use crate::record::Cause;

/// About what a request takes while it is open, and what hashing its prompt adds to that.
const OPEN_BYTES: usize = 4 << 10;
const UPLOAD_BYTES: usize = 16 << 10;
const SWITCHING_PROTOCOLS: u16 = 101;

/// What all connections to one port share.
pub(super) struct Port<'a> {
    pub recorder: &'a Arc<Recorder>,
    pub seen: &'a mut Seen,
    /// For the data of one segment.
    pub scratch: &'a mut Vec<u8>,
}

#[derive(Default)]
pub(super) struct Follower {
    head: RequestDecoder,
    /// The body of the latest request, while more of it is to come. That request may have been answered already.
    upload: Option<BodyDecoder>,
    /// Oldest first. There are several only if the client does not wait for its answers.
    open: VecDeque<OpenRequest>,
    /// The client's wait ends with the server's next data, which may be a round trip after its window opens.
    has_window_reopened: bool,
}

struct OpenRequest {
    exchange: Exchange,
    response: Response,
}

enum Response {
    Head(HeadDecoder),
    Body(BodyDecoder),
}

impl Follower {
    pub fn has_open_request(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.head.bytes() + self.open.len() * OPEN_BYTES + self.upload.as_ref().map_or(0, |_| UPLOAD_BYTES)
    }

    pub fn follow(&mut self, event: Event<'_>, stamp: Stamp, port: &mut Port<'_>) {
        let now = stamp.at;
        match event {
            Event::Data(Side::Client, bytes) => self.request_bytes(bytes, stamp, port),
            Event::Data(Side::Server, bytes) => self.response_bytes(bytes, now, port),
            Event::Closed(Side::Client) | Event::Reset(Side::Client) => self.end_all(Ending::ClientLeft, now),
            Event::Closed(Side::Server) => {
                if let Some(OpenRequest { response: Response::Body(body), .. }) = self.open.front_mut()
                    && body.close()
                {
                    self.end_first(Ending::Clean, now);
                }
                self.end_all(Ending::Failed(Cause::Closed), now);
            }
            Event::Reset(Side::Server) => self.end_all(Ending::Failed(Cause::Reset), now),
            Event::Window(side, is_closed) => self.window(side, is_closed, now),
            Event::Gap => {
                port.recorder.ledger.count_missed(Loss::CaptureGap, 1, now);
                self.lose(now);
            }
        }
    }

    /// We can't follow what is open any further.
    pub fn lose(&mut self, now: Instant) {
        self.open.iter_mut().for_each(|request| request.exchange.stop_reading(Cause::CaptureLoss));
        self.end_all(Ending::Failed(Cause::CaptureLoss), now);
    }

    /// Whatever was half read goes with them.
    fn end_all(&mut self, ending: Ending, now: Instant) {
        std::mem::take(self).open.into_iter().for_each(|mut request| request.exchange.finish(ending, now));
    }

    fn end_first(&mut self, ending: Ending, now: Instant) {
        if let Some(mut request) = self.open.pop_front() {
            request.exchange.finish(ending, now);
        }
    }

    fn window(&mut self, side: Side, is_closed: bool, now: Instant) {
        if side == Side::Client {
            self.has_window_reopened = !is_closed;
        }
        let Some(OpenRequest { exchange, response }) = self.open.front_mut() else { return };
        match (side, is_closed) {
            (Side::Client, true) if matches!(response, Response::Body(_)) => exchange.client_blocked(now),
            (Side::Server, true) if self.upload.is_some() => exchange.upload_blocked(now),
            (Side::Server, false) => exchange.upload_resumed(now),
            _ => {}
        }
    }

    fn request_bytes(&mut self, mut bytes: &[u8], stamp: Stamp, port: &mut Port<'_>) {
        loop {
            if let Some(upload) = &mut self.upload {
                port.scratch.clear();
                bytes = upload.feed(bytes, port.scratch);
                let mut exchange = self.open.back_mut().map(|request| &mut request.exchange);
                if let Some(exchange) = &mut exchange {
                    exchange.request_body(port.scratch);
                }
                if !upload.is_over() {
                    return;
                }
                if let Some(exchange) = exchange {
                    exchange.request_body_ended(stamp.at);
                }
                self.upload = None;
            }
            if bytes.is_empty() {
                return;
            }
            if self.head.bytes() == 0 {
                port.seen.note_protocol(bytes);
            }
            let Some((head, body)) = self.head.feed(&mut bytes) else { return };
            port.seen.requests += 1;
            let response = Response::Head(HeadDecoder::new(&head.method));
            self.open.reserve_exact(1);
            self.open.push_back(OpenRequest { exchange: begin(port.recorder, &head, stamp), response });
            self.upload = Some(body);
        }
    }

    fn response_bytes(&mut self, mut bytes: &[u8], now: Instant, port: &mut Port<'_>) {
        if self.open.is_empty() {
            // This answers a request whose start we missed. What the client sent before it was the end of that request.
            port.recorder.ledger.note_unseen(now);
            self.head = RequestDecoder::default();
        }
        while let Some(OpenRequest { exchange, response }) = self.open.front_mut() {
            if std::mem::take(&mut self.has_window_reopened) {
                exchange.client_resumed(now);
            }
            let body = match response {
                Response::Body(body) => body,
                Response::Head(decoder) => {
                    match decoder.feed(&mut bytes) {
                        Ok(None) => return,
                        Ok(Some((head, _))) if is_switch_to_http2(&head) => {
                            port.seen.http2 = true;
                            return self.lose(now);
                        }
                        Ok(Some((head, body))) => {
                            show_head(exchange, &head, now);
                            *response = Response::Body(body);
                        }
                        Err(_) => return self.end_all(Ending::Failed(Cause::InvalidHttp), now),
                    }
                    continue;
                }
            };
            port.scratch.clear();
            bytes = body.feed(bytes, port.scratch);
            if !port.scratch.is_empty() {
                exchange.response_body(port.scratch, now);
            }
            while exchange.is_decompressing() {
                exchange.decompress_more(now);
            }
            if !body.is_over() {
                return;
            }
            if body.trailers().is_err() {
                return self.end_all(Ending::Failed(Cause::InvalidHttp), now);
            }
            self.end_first(Ending::Clean, now);
        }
    }
}

fn begin(recorder: &Arc<Recorder>, head: &RequestHead, stamp: Stamp) -> Exchange {
    // Each hop may add a `baggage` header of its own.
    let baggage = head.fields.joined("baggage");
    let start = RequestStart {
        method: head.method.as_str(),
        path: head.uri.path(),
        query: head.uri.query(),
        header: &|name| if name == "baggage" { Some(&baggage) } else { head.fields.text(name) },
        at: stamp.at,
        wall_clock: stamp.wall_clock,
    };
    Exchange::begin(recorder, &start)
}

fn show_head(exchange: &mut Exchange, head: &ResponseHead, now: Instant) {
    exchange.response_head(head.status.as_u16(), &|name| head.fields.text(name), now);
    if head.has_unusual_transfer_coding() {
        exchange.stop_reading(Cause::TransferEncoding);
    }
}

fn is_switch_to_http2(head: &ResponseHead) -> bool {
    head.status == SWITCHING_PROTOCOLS && head.fields.has_token("upgrade", "h2c")
}
