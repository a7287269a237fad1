//! Follows one reply from the request's arrival to its end.

use std::time::{Duration, Instant};

use super::api::{Api, DoneSignal, HeaderLookup};
use super::framing::Framing;
use super::framing::decompress::{DecodeError, Decompressor};
use super::observation::{Arrival, Observation};
use super::progress::{Owed, Progress};
use super::reader::Reader;
use super::reply::{Failure, Reply};
use super::request::Description;
use super::server_timings;
use super::tally::Tally;
use super::update::{Ending, Listener, Loss, Update};
use crate::record::{Cause, Outcome};

/// The status of a request that the server has taken on, but not carried out.
const ACCEPTED: u16 = 202;
/// The status with which a gateway says that it has waited in vain.
const GATEWAY_TIMEOUT: u16 = 504;

/// When some of a reply was read.
#[derive(Clone, Copy, Debug)]
pub struct ReadTime {
    pub at: Instant,
    /// `None` if it is not known.
    pub delay: Option<ProxyDelay>,
}

/// How long the bytes of one read had waited for the proxy.
#[derive(Clone, Copy, Debug)]
pub struct ProxyDelay {
    pub newest: Duration,
    /// If the proxy was paused, earlier bytes may have waited as long as this.
    pub oldest: Duration,
}

impl ProxyDelay {
    /// A shorter pause of the proxy can't make the server look slow.
    pub fn is_noticeable(self) -> bool {
        self.oldest >= Duration::from_millis(10)
    }
}

impl From<Instant> for ReadTime {
    fn from(at: Instant) -> Self {
        Self { at, delay: None }
    }
}

/// Call `head`, then `body` for each read, then `finish`, which may come at any point.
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
    is_sent: bool,
    /// Whether we have some of the request that the server has not taken.
    is_upload_blocked: bool,
    /// When it last became the server's turn, or the server last moved.
    silent_since: Duration,
}

impl Observer {
    pub fn new(arrival: Arrival, accept_missing_done: bool) -> Self {
        Self {
            arrival,
            accept_missing_done,
            request_bytes: None,
            status: None,
            streamed: None,
            awaits_first_byte: None,
            decompressor: None,
            reader: None,
            reply: Reply::default(),
            is_sent: false,
            is_upload_blocked: false,
            silent_since: Duration::ZERO,
        }
    }

    /// The size of the request's body, if that is known.
    pub fn request_size(&mut self, bytes: Option<u64>) {
        self.request_bytes = bytes;
    }

    /// The client has sent the whole request.
    pub fn request_sent(&mut self, now: Instant) {
        self.is_sent = true;
        if !self.is_upload_blocked {
            self.silent_since = self.since_arrival(now);
        }
    }

    pub fn set_upload_blocked(&mut self, is_blocked: bool, now: Instant) {
        if std::mem::replace(&mut self.is_upload_blocked, is_blocked) != is_blocked {
            self.silent_since = self.since_arrival(now);
        }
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
        self.reply.answers(request);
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

    /// Takes the bytes of one read of the body, as they were on the wire.
    pub fn body(&mut self, bytes: &[u8], time: ReadTime, listener: &mut dyn Listener) {
        let now = self.since_arrival(time.at);
        let timeline = &mut self.reply.timeline;
        if let Some(delay) = time.delay
            && delay.is_noticeable()
            && !timeline.backpressure.has_backlog()
        {
            listener.update(Update::ProxyPaused(delay.oldest));
        }
        timeline.backpressure.read(now);

        let (had_output, events_before) = (timeline.last_output.is_some(), timeline.output_events);
        let was_done = self.is_done();
        self.parse(bytes, now, listener);
        let new_events = self.reply.timeline.output_events - events_before;
        self.note_progress(now);
        if had_output && new_events > 0 && !self.reply.timeline.backpressure.has_backlog() {
            listener.update(Update::Output);
        }
        if let Some(tokens) = self.reply.running_tokens() {
            listener.update(Update::RunningTokens(tokens));
        }
        if self.is_done() && !was_done {
            listener.update(Update::Done);
        }

        if let Some(delay) = time.delay {
            let has_piled_up = new_events > 1;
            self.delayed(if has_piled_up { delay.oldest } else { delay.newest }, listener);
        }
    }

    fn parse(&mut self, bytes: &[u8], now: Duration, listener: &mut dyn Listener) {
        if self.awaits_first_byte.is_some() {
            self.start_reading_by_first_byte(bytes);
        }
        let Some(reader) = &mut self.reader else { return };
        let mut read = |bytes: &[u8]| reader.feed(bytes, &mut |parsed| self.reply.read(parsed, now, listener));
        let Some(decompressor) = &mut self.decompressor else { return read(bytes) };
        match decompressor.feed(bytes, &mut read) {
            Ok(()) => {}
            Err(DecodeError::Corrupt) => self.abandon(Cause::CorruptCompression),
            Err(DecodeError::TooLarge) => {
                listener.lost(Loss::DecompressionLimit);
                self.abandon(Cause::DecompressionLimit);
            }
        }
    }

    fn note_progress(&mut self, now: Duration) {
        // We can't tell what a reply means that we can't read, so we give the server the benefit of the doubt.
        if self.is_unreadable() {
            self.reply.timeline.last_work = Some(now);
        }
        self.silent_since = self.silent_since.max(self.reply.timeline.last_work.unwrap_or_default());
    }

    /// Whether `body` has left some compressed bytes for later, so as not to hold up its caller. Call it again with no
    /// bytes and the same instant until this is false.
    pub fn is_decompressing(&self) -> bool {
        self.decompressor.as_ref().is_some_and(|decompressor| decompressor.has_more())
    }

    /// Some bytes of the request or the reply waited this long in the proxy.
    pub fn delayed(&mut self, delay: Duration, listener: &mut dyn Listener) {
        let timeline = &mut self.reply.timeline;
        if let Some(delay) = timeline.backpressure.delay_not_due_to_client(delay) {
            timeline.added_delay = timeline.added_delay.max(Some(delay));
            listener.update(Update::AddedDelay(delay));
        }
    }

    /// Stops reading the body. Unless the outcome is already settled, it is `unmeasured`.
    pub fn abandon(&mut self, cause: Cause) {
        self.awaits_first_byte = None;
        self.reader = None;
        self.decompressor = None;
        self.reply.give_up(cause);
    }

    pub fn client_blocked(&mut self, now: Instant, listener: &mut dyn Listener) {
        let now = self.since_arrival(now);
        self.reply.timeline.backpressure.block(now);
        listener.update(Update::ClientBlocked);
    }

    pub fn client_resumed(&mut self, now: Instant, listener: &mut dyn Listener) {
        let now = self.since_arrival(now);
        let Some(was_slow) = self.reply.timeline.backpressure.resume(now) else { return };
        if was_slow {
            self.silent_since = now;
        }
        listener.update(Update::ClientResumed { was_slow });
    }

    /// How long after arrival a stream's present silence began. `None` if it is not the server's turn, or if the reply
    /// is not streamed.
    pub fn silent_since(&self, request: &Description) -> Option<Duration> {
        let is_blocked = self.reply.timeline.backpressure.is_blocked();
        let is_servers_turn = !self.awaits_upload() && !self.is_done() && !is_blocked;
        (is_servers_turn && self.streamed.unwrap_or(request.stream)).then_some(self.silent_since)
    }

    pub fn progress(&self, request: &Description) -> Progress {
        let owed = if self.awaits_upload() || self.is_done() || self.is_refused() {
            Owed::Nothing
        } else if self.is_upload_blocked && self.status.is_none() {
            // Whether it is to be streamed may be written in the part that we have not read.
            Owed::Since(self.silent_since)
        } else {
            self.silent_since(request).map_or(Owed::Unseen, Owed::Since)
        };
        Progress { last_work: self.reply.timeline.last_work, owed }
    }

    fn awaits_upload(&self) -> bool {
        !self.is_sent && !self.is_upload_blocked
    }

    /// The proxy answered with this status in the upstream's stead.
    pub fn answered_with(&mut self, status: u16) {
        self.status = Some(status);
    }

    /// Whether the server has said that no more output is coming, with an error or by queueing the work.
    fn is_refused(&self) -> bool {
        match self.reply.failure {
            Some(Failure::Because(Cause::HttpStatus)) => self.status != Some(GATEWAY_TIMEOUT),
            Some(Failure::Because(Cause::InvalidJson)) => false,
            failure => failure.is_some() && !self.is_unreadable(),
        }
    }

    fn is_unreadable(&self) -> bool {
        let Some(Failure::Because(cause)) = self.reply.failure else { return false };
        cause.outcome() == Outcome::Unmeasured && cause != Cause::Queued
    }

    pub fn last_output(&self) -> Option<Duration> {
        self.reply.timeline.last_output
    }

    /// When the longest gap so far began, and its length.
    pub fn longest_gap(&self) -> Option<(Duration, Duration)> {
        let timeline = &self.reply.timeline;
        Some((timeline.longest_gap_at, timeline.longest_gap?))
    }

    pub fn is_done(&self) -> bool {
        self.reply.timeline.done.is_some()
    }

    pub fn since_arrival(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.arrival.at)
    }

    pub fn finish(mut self, request: Description, ending: Ending, now: Instant) -> Observation {
        let duration = self.since_arrival(now);
        self.reply.timeline.backpressure.resume(duration);
        match ending {
            Ending::Clean => self.clean_end(request.api, duration),
            Ending::ClientLeft if self.awaits_upload() && self.status.is_none() => {
                self.reply.fail(Failure::Because(Cause::UnfinishedUpload));
            }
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
        Observation { arrival, request, request_bytes, status, streamed, duration, reply, peak_concurrency: None }
    }

    fn clean_end(&mut self, api: Api, now: Duration) {
        if self.awaits_first_byte.is_some() {
            return self.give_up_on_header(Cause::ContentType, "");
        }
        let Some(reader) = &mut self.reader else { return };
        reader.finish(&mut |parsed| self.reply.read(parsed, now, &mut Nobody));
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

/// What is left unfinished at the end of a body is never output, so there is nothing to tell of it.
struct Nobody;

impl Listener for Nobody {
    fn update(&mut self, _: Update<'_>) {}
    fn text(&mut self, _: usize, _: &[u8]) {}
    fn lost(&mut self, _: Loss) {}
}
