//! Turns one framed message into an event: its JSON is scanned, and then the API's rules are applied.

use super::api::{Api, DoneSignal, Spec};
use super::event::Event;
use super::field::Field;
use super::json::{Scanner, Value, Verdict};
use super::short_text;

const DONE_MARKER: &[u8] = b"[DONE]";

/// What a message turned out to be.
pub(super) enum Parsed<'a> {
    Event(&'a mut Event),
    /// A whole reply that is still being read. Its text can be taken already.
    Partial(&'a mut Event),
    /// A piece of raw audio.
    Audio,
    /// A piece of a whole reply that is not JSON.
    Bytes,
    DoneMarker,
    /// How many tokens of the prompt have been read.
    Progress(u64),
    /// With its status, if it is the caller's mistake.
    Error(Option<u16>),
    Malformed,
    TooDeep,
    /// JSON outside of any message.
    Foreign,
}

/// The message being read. One is reused for all the messages of a reply.
pub(super) struct Message {
    spec: &'static Spec,
    scanner: Scanner<Field>,
    pub event: Event,
    /// From SSE's `event` line.
    name: Vec<u8>,
    /// How many bytes of `[DONE]` the data has begun with, or `None` if it began otherwise.
    marker_matched: Option<usize>,
    /// Whether what was scanned is JSON that stood outside of any `data` line.
    is_bare: bool,
}

impl Message {
    pub fn new(api: Api, streamed: bool) -> Self {
        Self {
            spec: api.spec(),
            scanner: Scanner::new(api.field_paths(streamed)),
            event: Event::new(streamed),
            name: Vec::new(),
            marker_matched: Some(0),
            is_bare: false,
        }
    }

    pub fn is_bare(&self) -> bool {
        self.is_bare
    }

    pub fn read_name(&mut self, piece: Value<'_>) {
        short_text::collect(&mut self.name, piece);
    }

    pub fn read_data(&mut self, data: &[u8]) {
        if let Some(matched) = self.marker_matched {
            let missing = &DONE_MARKER[matched..];
            let compared = missing.len().min(data.len());
            self.marker_matched = (missing[..compared] == data[..compared]).then_some(matched + compared);
        }
        self.scanner.feed(data, &mut |field, value| self.event.set(field, value));
    }

    pub fn read_bare(&mut self, text: &[u8]) {
        self.is_bare = true;
        self.read_value(text);
    }

    /// Reads up to the end of a JSON value that nothing else delimits, and returns what follows it.
    pub fn read_value<'a>(&mut self, input: &'a [u8]) -> &'a [u8] {
        self.marker_matched = None;
        self.scanner.feed_to_end(input, &mut |field, value| self.event.set(field, value))
    }

    /// How far `read_value` has come. A bare number is unfinished, since more digits may follow.
    pub fn value_verdict(&self) -> Verdict {
        if self.scanner.may_go_on() { Verdict::Unfinished } else { self.scanner.verdict() }
    }

    /// What the message is, now that it has ended. `None` if it means nothing.
    pub fn finish(&mut self) -> Option<Parsed<'_>> {
        let verdict = self.scanner.verdict();
        if verdict == Verdict::Complete {
            self.interpret();
            return Some(Parsed::Event(&mut self.event));
        }
        if self.event.error || self.name == b"error" {
            return Some(Parsed::Error(self.event.refusal_status()));
        }
        if self.marker_matched == Some(DONE_MARKER.len()) {
            // Some gateways add the marker to APIs that have none, where it says nothing of the server.
            return (self.spec.done_signal == DoneSignal::Marker).then_some(Parsed::DoneMarker);
        }
        match verdict {
            Verdict::TooDeep => Some(Parsed::TooDeep),
            Verdict::Invalid | Verdict::Unfinished if self.must_be_json() => Some(Parsed::Malformed),
            _ => None,
        }
    }

    /// The same for text that was never delivered as a message. A client would ignore it, so it is never
    /// output or a done signal, but it may still reveal an error.
    pub fn finish_undelivered(&mut self) -> Option<Parsed<'static>> {
        if self.scanner.verdict() == Verdict::Complete {
            self.interpret();
        }
        if self.event.error || self.name == b"error" {
            Some(Parsed::Error(self.event.refusal_status()))
        } else {
            self.is_bare.then_some(Parsed::Foreign)
        }
    }

    /// Makes ready for the next message. `event` is left as it is.
    pub fn restart(&mut self) {
        self.scanner.reset();
        self.name.clear();
        self.marker_matched = Some(0);
        self.is_bare = false;
    }

    fn interpret(&mut self) {
        if self.event.kind.is_empty() {
            self.event.kind.extend_from_slice(&self.name);
        }
        self.event.error |= self.name == b"error";
        (self.spec.interpret)(&mut self.event);
    }

    fn must_be_json(&self) -> bool {
        match &self.name[..] {
            b"" | b"message" => true,
            b"ping" => false,
            _ => self.spec.names_its_events,
        }
    }
}
