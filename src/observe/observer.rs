//! Follows one reply from the request's arrival to its end.

use std::time::{Duration, Instant};

use super::api::{Api, DoneSignal, HeaderLookup};
use super::framing::Framing;
use super::framing::decompress::{DecodeError, Decompressor};
use super::observation::{Arrival, Observation};
use super::reader::Reader;
use super::reply::{Failure, Reply};
use super::request::Description;
use super::server_timings;
use super::signal::{Loss, Signal};
use super::tally::Tally;
use crate::record::Cause;

/// The status of a request that the server has taken on, but not carried out.
const ACCEPTED: u16 = 202;

/// How an exchange ended on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Clean,
    ClientLeft,
    /// There was no answer, the reply broke off, or a deadline passed.
    Failed(Cause),
}

/// Call `head`, then `body` for each piece, then `finish`, which may come at any point.
/// Instants must not run backwards.
pub struct Observer {
    arrival: Arrival,
    /// Whether a finish reason for every choice, and then a clean end, count as a done signal.
    accept_missing_done: bool,
    request_bytes: Option<u64>,
    status: Option<u16>,
    /// Whether the reply is a stream, once it is known to be readable.
    streamed: Option<bool>,
    /// The request, while the reply has no `Content-Type` and no first byte to go by instead.
    awaits_first_byte: Option<Box<Description>>,
    decompressor: Option<Box<Decompressor>>,
    reader: Option<Reader>,
    reply: Reply,
}

impl Observer {
    pub fn new(arrival: Arrival, accept_missing_done: bool) -> Self {
        let reply = Reply::default();
        Self {
            arrival,
            accept_missing_done,
            request_bytes: None,
            status: None,
            streamed: None,
            awaits_first_byte: None,
            decompressor: None,
            reader: None,
            reply,
        }
    }

    /// The size of the request's body, if that is known.
    pub fn request_size(&mut self, bytes: Option<u64>) {
        self.request_bytes = bytes;
    }

    /// The response's head arrived.
    pub fn head(&mut self, request: &Description, status: u16, header: HeaderLookup<'_, '_>, now: Instant) {
        self.status = Some(status);
        self.reply.timeline.headers = Some(self.since_arrival(now));
        if !(200..300).contains(&status) {
            return self.reply.fail(Failure::Because(Cause::HttpStatus));
        }
        // A type that we can't read is logged, and its parameters may hold anything, so they are cut off.
        let media_type = header("content-type").and_then(|value| value.split(';').next()).unwrap_or_default();
        let framing = Framing::of(media_type).or_else(|| (request.api.spec().other_framing)(media_type));
        if status == ACCEPTED && framing != Some(Framing::Sse) {
            return self.reply.give_up(Cause::Queued);
        }
        let encoding = header("content-encoding").unwrap_or_default().trim();
        let is_encoded = !encoding.is_empty() && !encoding.eq_ignore_ascii_case("identity");
        if framing.is_none() && (is_encoded || !media_type.is_empty()) {
            return self.give_up_on_header(Cause::ContentType, media_type);
        }
        if is_encoded {
            let Some(decompressor) = Decompressor::new(encoding) else {
                return self.give_up_on_header(Cause::ContentEncoding, encoding);
            };
            self.decompressor = Some(Box::new(decompressor));
        }

        match framing {
            Some(framing) => self.start_reading(request, framing),
            None => self.awaits_first_byte = Some(Box::new(request.clone())),
        }
        // A stream's headers are sent before the work is done, so they can't describe it. Audio may be either.
        if self.streamed != Some(true) || framing == Some(Framing::Audio) {
            self.reply.server = server_timings::from_headers(header);
            self.reply.header_usage = (request.api.spec().header_usage)(header);
        }
    }

    fn start_reading(&mut self, request: &Description, framing: Framing) {
        let streamed = match framing {
            Framing::Sse | Framing::Lines | Framing::Audio => true,
            Framing::Json => request.api.spec().streams_as_json_array && request.stream,
            Framing::Bytes => false,
        };
        self.streamed = Some(streamed);
        self.reader = Some(Reader::new(request.api, framing, streamed));
    }

    fn start_reading_by_first_byte(&mut self, bytes: &[u8]) {
        let Some(&first) = bytes.trim_ascii_start().first() else { return };
        let Some(request) = self.awaits_first_byte.take() else { return };
        match Framing::by_first_byte(first, request.stream && request.api.spec().streams_as_lines) {
            Some(framing) => self.start_reading(&request, framing),
            None => self.give_up_on_header(Cause::ContentType, ""),
        }
    }

    /// A piece of the body, as it was on the wire, was read at `now`.
    pub fn body(&mut self, bytes: &[u8], now: Instant, signal: &mut dyn FnMut(Signal<'_>)) {
        let now = self.since_arrival(now);
        if self.awaits_first_byte.is_some() {
            self.start_reading_by_first_byte(bytes);
        }
        let Some(reader) = &mut self.reader else { return };
        let mut read = |bytes: &[u8]| reader.feed(bytes, &mut |item| self.reply.read(item, now, signal));
        let Some(decompressor) = &mut self.decompressor else { return read(bytes) };
        match decompressor.feed(bytes, &mut read) {
            Ok(()) => {}
            Err(DecodeError::Corrupt) => self.abandon(Cause::CorruptCompression),
            Err(DecodeError::TooLarge) => {
                signal(Signal::Lost(Loss::DecompressionLimit));
                self.abandon(Cause::DecompressionLimit);
            }
        }
    }

    /// Whether `body` has left some of a compressed piece for later, so as not to hold up its caller. Call it
    /// again with no bytes and the same instant until this is false.
    pub fn has_backlog(&self) -> bool {
        self.decompressor.as_ref().is_some_and(|decompressor| decompressor.has_backlog())
    }

    /// Some of the bytes waited this long in the proxy.
    pub fn delayed(&mut self, delay: Duration) {
        self.reply.timeline.added_delay = self.reply.timeline.added_delay.max(Some(delay));
    }

    /// Stops reading the body. Unless the outcome is already settled, it is `unmeasured`.
    pub fn abandon(&mut self, cause: Cause) {
        self.awaits_first_byte = None;
        self.reader = None;
        self.decompressor = None;
        self.reply.give_up(cause);
    }

    /// For this long, a slow client kept the body from being read.
    pub fn client_waited(&mut self, wait: Duration) {
        self.reply.timeline.client_waited(wait);
    }

    /// Whether what is being read had queued up during such a wait.
    pub fn is_behind(&self) -> bool {
        self.reply.timeline.is_behind()
    }

    /// Nothing more is queued, so read times are the server's again.
    pub fn caught_up(&mut self, now: Instant) {
        self.reply.timeline.caught_up(self.since_arrival(now));
    }

    /// The proxy answered with this status in the upstream's stead.
    pub fn answered_with(&mut self, status: u16) {
        self.status = Some(status);
    }

    /// Whether the server has answered 2xx, and not just to say that the work is queued.
    pub fn is_accepted(&self) -> bool {
        matches!(self.status, Some(200..300)) && !matches!(self.reply.failure, Some(Failure::Because(Cause::Queued)))
    }

    pub fn is_reading_a_stream(&self) -> bool {
        self.streamed == Some(true) && self.reader.is_some()
    }

    pub fn last_output(&self) -> Option<Duration> {
        self.reply.timeline.last_output
    }

    pub fn output_events(&self) -> u64 {
        self.reply.timeline.output_events
    }

    /// When the longest gap so far began, and its length.
    pub fn longest_gap(&self) -> Option<(Duration, Duration)> {
        let timeline = &self.reply.timeline;
        Some((timeline.longest_gap_at, timeline.longest_gap?))
    }

    pub fn is_done(&self) -> bool {
        self.reply.timeline.done.is_some()
    }

    pub fn running_tokens(&self) -> Option<u64> {
        self.reply.running_tokens()
    }

    pub fn since_arrival(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.arrival.at)
    }

    pub fn finish(mut self, request: Description, ending: Ending, now: Instant) -> Observation {
        let duration = self.since_arrival(now);
        match ending {
            Ending::Clean => self.clean_end(request.api, duration),
            Ending::ClientLeft => self.reply.fail(Failure::Cancelled),
            Ending::Failed(cause) => self.reply.fail(Failure::Because(cause)),
        }
        if self.reply.failure.is_none() && self.reply.is_foreign() {
            // `[DONE]` or a whole document proves nothing about a reply of which we understood no field.
            self.reply.timeline.done = None;
            // Nor do we know what its counts are of.
            self.reply.tally = Tally::default();
            self.reply.give_up(Cause::UnknownFormat);
        }
        // This has no effect if there was a done signal or an earlier failure.
        self.reply.fail(Failure::Because(Cause::NoDoneSignal));
        let Self { arrival, request_bytes, status, streamed, reply, .. } = self;
        Observation { arrival, request, request_bytes, status, streamed, duration, reply, interruption: None }
    }

    fn clean_end(&mut self, api: Api, now: Duration) {
        if self.awaits_first_byte.is_some() {
            return self.give_up_on_header(Cause::ContentType, "");
        }
        let Some(reader) = &mut self.reader else { return };
        reader.finish(&mut |item| self.reply.read(item, now, &mut |_| {}));
        let is_done = if self.streamed == Some(true) && !reader.is_audio() {
            api.spec().done_signal == DoneSignal::CleanEnd
                || (self.accept_missing_done && self.reply.all_choices_finished())
        } else {
            reader.is_whole()
        };
        if is_done {
            self.reply.timeline.done.get_or_insert(now);
        }
    }

    fn give_up_on_header(&mut self, cause: Cause, value: &str) {
        self.reply.unreadable_header = Some(value.into());
        self.reply.give_up(cause);
    }
}
