//! Follows one request from its arrival to its end.

use std::time::{Duration, Instant, SystemTime};

use super::api::Ending as DoneSignal;
use super::event::Usage;
use super::framing::Framing;
use super::framing::decompress::{DecodeError, Decompressor};
use super::reader::Reader;
use super::reply::Reply;
use super::{Api, Asked, Loss, Observation, Signal, server_timings};
use crate::record::Outcome;

/// What is known when a request's head arrives.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub at: Instant,
    pub wall_clock: SystemTime,
    /// Inference requests open at that moment, this one included.
    pub concurrency: u64,
    pub trace_id: Option<String>,
    pub accept_missing_done: bool,
}

/// How the exchange ended on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Clean,
    /// There was no connection, or the reply broke off.
    UpstreamFailed,
    DeadlinePassed,
    ClientLeft,
}

/// Call `head`, then `body` for each piece, then `finish`, which may come at any point.
/// Instants must not run backwards.
pub struct Observer {
    arrival: Arrival,
    status: Option<u16>,
    /// Whether the reply is a stream, once it is known to be readable.
    streamed: Option<bool>,
    decompressor: Option<Box<Decompressor>>,
    reader: Option<Reader>,
    reply: Reply,
}

impl Observer {
    pub fn new(arrival: Arrival) -> Self {
        Self { arrival, status: None, streamed: None, decompressor: None, reader: None, reply: Reply::default() }
    }

    /// The response's head arrived. `header` looks a header up by its lower-case name.
    pub fn head<'a>(&mut self, asked: &Asked, status: u16, header: &dyn Fn(&str) -> Option<&'a str>, now: Instant) {
        self.status = Some(status);
        self.reply.timeline.headers = Some(self.elapsed(now));
        if !(200..300).contains(&status) {
            return self.reply.fail(Outcome::HttpError);
        }
        // Its parameters may hold anything, and the reason below is logged.
        let content_type = header("content-type").and_then(|value| value.split(';').next()).unwrap_or_default();
        let Some(framing) = Framing::of(content_type) else {
            return self.reply.give_up(format!("its Content-Type is {content_type:?}, not SSE, NDJSON or JSON"));
        };
        let encoding = header("content-encoding").unwrap_or_default().trim();
        if !encoding.is_empty() && !encoding.eq_ignore_ascii_case("identity") {
            self.decompressor = Decompressor::new(encoding).map(Box::new);
            if self.decompressor.is_none() {
                return self
                    .reply
                    .give_up(format!("its Content-Encoding is {encoding:?}, not gzip, deflate, br or zstd"));
            }
        }
        // Gemini streams a JSON array, which only the request tells from a whole reply.
        let streamed = framing != Framing::Document || (asked.api == Api::Gemini && asked.stream);
        self.streamed = Some(streamed);
        self.reader = Some(Reader::new(asked.api, framing, streamed));
        if !streamed {
            self.reply.server = server_timings::from_headers(header);
            // TGI counts a whole reply's tokens in its headers.
            let count = |name| header(name)?.parse::<u32>().ok().map(u64::from);
            self.reply.header_usage =
                Usage { output: count("x-generated-tokens"), input: count("x-prompt-tokens"), ..Usage::default() };
        }
    }

    /// A piece of the body, as it was on the wire, was read at `now`.
    pub fn body(&mut self, bytes: &[u8], now: Instant, signal: &mut dyn FnMut(Signal<'_>)) {
        let now = self.elapsed(now);
        let Some(reader) = &mut self.reader else { return };
        let mut read = |bytes: &[u8]| reader.feed(bytes, &mut |item| self.reply.read(item, now, signal));
        let Some(decompressor) = &mut self.decompressor else { return read(bytes) };
        match decompressor.feed(bytes, &mut read) {
            Ok(()) => {}
            Err(DecodeError::Corrupt) => self.abandon("it can't be decompressed"),
            Err(DecodeError::TooLarge) => {
                signal(Signal::Lost(Loss::DecompressionLimit));
                self.abandon("it decompresses to too much");
            }
        }
    }

    /// Stops reading the body. Unless the outcome is already settled, it is `unmeasured`.
    pub fn abandon(&mut self, why: &str) {
        (self.reader, self.decompressor) = (None, None);
        self.reply.give_up(why);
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
        self.reply.timeline.caught_up(self.elapsed(now));
    }

    /// The proxy answered with this status in the upstream's stead.
    pub fn answered_with(&mut self, status: u16) {
        self.status = Some(status);
    }

    pub fn is_reading_a_stream(&self) -> bool {
        self.streamed == Some(true) && self.reader.is_some()
    }

    pub fn last_output(&self) -> Option<Duration> {
        self.reply.timeline.last_output
    }

    pub fn is_done(&self) -> bool {
        self.reply.timeline.done.is_some()
    }

    /// The server's count of output tokens so far, if it sends one with the output.
    pub fn running_tokens(&self) -> Option<u64> {
        self.reply.tally.count().filter(|_| self.reply.has_output)
    }

    pub fn finish(mut self, asked: Asked, ending: Ending, now: Instant) -> Observation {
        let now = self.elapsed(now);
        match ending {
            Ending::Clean => self.clean_end(asked.api, now),
            Ending::UpstreamFailed => self.reply.fail(Outcome::UpstreamError),
            Ending::DeadlinePassed => self.reply.fail(Outcome::Timeout),
            Ending::ClientLeft => self.reply.fail(Outcome::Cancelled),
        }
        if self.reply.failure.is_none() && self.reply.is_foreign() {
            self.reply.timeline.done = None;
            self.reply.give_up(format!("its JSON has none of the fields of the {} API", asked.api));
        }
        self.reply.fail(Outcome::Incomplete);
        Observation {
            arrival: self.arrival,
            asked,
            status: self.status,
            streamed: self.streamed,
            duration: now,
            reply: self.reply,
        }
    }

    fn clean_end(&mut self, api: Api, now: Duration) {
        let Some(reader) = &mut self.reader else { return };
        reader.finish(&mut |item| self.reply.read(item, now, &mut |_| {}));
        let done = if self.streamed == Some(true) {
            api.format().ending == DoneSignal::CleanEnd
                || (self.arrival.accept_missing_done && self.reply.all_choices_finished())
        } else {
            reader.is_whole_document()
        };
        if done {
            self.reply.timeline.done.get_or_insert(now);
        }
    }

    pub fn elapsed(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.arrival.at)
    }
}
