//! Joins framing to message parsing: the decoded bytes of a reply go in, and its parsed messages come out.

use super::api::Api;
use super::framing::sse::Sse;
use super::framing::{Bom, Framer, Framing, Piece, WavHeader};
use super::json::{Document, Value, Verdict};
use super::message::{Message, Parsed};
use super::pattern::Pattern;

/// A whole reply is scanned in steps of this size, between which its text is handed on.
const STEP: usize = 64 << 10;

type Deliver<'a> = dyn FnMut(Parsed<'_>) + 'a;

pub(super) struct Reader {
    bom: Bom,
    body: Body,
    message: Message,
}

enum Body {
    Framed(Stream),
    /// JSON delimits itself, so here the scanner finds where each message ends.
    Json(Document),
    Audio(WavHeader),
    Bytes,
}

struct Stream {
    framer: Framer,
    /// While there is a pattern, the message's event is still the one that it was learnt from.
    pattern: Pattern,
    /// Whether the last byte read was a line feed that ended a message.
    between_messages: bool,
}

impl Reader {
    pub fn new(api: Api, framing: Framing, streamed: bool) -> Self {
        let framed = |framer| Body::Framed(Stream { framer, pattern: Pattern::default(), between_messages: true });
        let body = match framing {
            Framing::Sse => framed(Framer::Sse(Sse::default())),
            Framing::Lines => framed(Framer::Lines),
            Framing::Json => Body::Json(Document::default()),
            Framing::Audio => Body::Audio(WavHeader::default()),
            Framing::Bytes => Body::Bytes,
        };
        Self { bom: Bom::default(), body, message: Message::new(api, streamed) }
    }

    pub fn feed(&mut self, input: &[u8], deliver: &mut Deliver<'_>) {
        for bytes in self.bom.strip(input) {
            match &mut self.body {
                Body::Framed(stream) => stream.feed(&mut self.message, bytes, deliver),
                Body::Json(document) => {
                    for step in bytes.chunks(STEP) {
                        feed_document(document, &mut self.message, step, deliver);
                    }
                }
                Body::Audio(header) => {
                    if header.has_audio(bytes) {
                        deliver(Parsed::Audio);
                    }
                }
                Body::Bytes if bytes.is_empty() => {}
                Body::Bytes => deliver(Parsed::Bytes),
            }
        }
    }

    /// The body ended, perhaps inside a message.
    pub fn finish(&mut self, deliver: &mut Deliver<'_>) {
        if let Body::Framed(stream) = &mut self.body {
            stream.forget_pattern(&mut self.message);
        }
        discard(&mut self.message, deliver);
    }

    /// Whether the body would be whole if it ended here: it is one complete JSON value, or has no end of its own.
    pub fn is_whole(&self) -> bool {
        matches!(self.body, Body::Json(Document::Complete) | Body::Audio(_) | Body::Bytes)
    }

    pub fn is_audio(&self) -> bool {
        matches!(self.body, Body::Audio(_))
    }
}

impl Stream {
    fn feed(&mut self, message: &mut Message, mut input: &[u8], deliver: &mut Deliver<'_>) {
        while !input.is_empty() {
            if let Some(text) = self.pattern.take(&mut input) {
                message.event.replace_text(text);
                deliver(Parsed::Event(&mut message.event));
                continue;
            }
            self.forget_pattern(message);

            let start = input;
            let is_read_from_its_start = std::mem::take(&mut self.between_messages);
            if !self.read_to_end_of_message(message, &mut input, deliver) {
                return;
            }
            let wire = &start[..start.len() - input.len()];
            self.between_messages = wire.ends_with(b"\n");

            let parsed = message.finish();
            let is_event = matches!(parsed, Some(Parsed::Event(_)));
            parsed.into_iter().for_each(&mut *deliver);
            let is_learnt = is_event
                && is_read_from_its_start
                && message.event.lone_text().is_some_and(|text| self.pattern.learn(wire, text));
            if !is_learnt {
                message.event.clear();
            }
            message.restart();
        }
    }

    /// Returns false if `input` ran out first.
    fn read_to_end_of_message(&mut self, message: &mut Message, input: &mut &[u8], deliver: &mut Deliver<'_>) -> bool {
        while let Some(piece) = self.framer.next(input) {
            match piece {
                Piece::Data(data) => {
                    if message.is_bare() {
                        discard(message, deliver);
                    }
                    message.read_data(data);
                }
                Piece::Bare(text) => message.read_bare(text),
                Piece::Error => message.event.error = true,
                Piece::Progress(tokens) => deliver(Parsed::Progress(tokens.into())),
                Piece::NameStart => message.read_name(Value::StringStart),
                Piece::Name(name) => message.read_name(Value::Text(name)),
                Piece::End { had_data: true } if !message.is_bare() => return true,
                Piece::End { had_data: true } => discard(message, deliver),
                Piece::End { had_data: false } => {
                    // SSE delivers no event without data, even one that is named `error`.
                    message.read_name(Value::StringStart);
                    discard(message, deliver);
                }
            }
        }
        false
    }

    fn forget_pattern(&mut self, message: &mut Message) {
        if self.pattern.forget() {
            message.event.clear();
        }
    }
}

fn feed_document(document: &mut Document, message: &mut Message, mut input: &[u8], deliver: &mut Deliver<'_>) {
    if *document == Document::Invalid {
        return;
    }
    while document.reach_value(&mut input) {
        message.event.is_element = *document == Document::InElement;
        input = message.read_value(input);
        match message.value_verdict() {
            Verdict::Blank | Verdict::Unfinished => continue,
            Verdict::Complete => document.end_value(),
            Verdict::Invalid | Verdict::TooDeep => *document = Document::Invalid,
        }
        message.finish().into_iter().for_each(&mut *deliver);
        message.event.clear();
        message.restart();
        if *document == Document::Invalid {
            return;
        }
    }
    if *document == Document::Invalid {
        // The values were sound, but the punctuation between them is not.
        deliver(Parsed::Malformed);
    } else if !message.event.streamed {
        deliver(Parsed::Partial(&mut message.event));
    }
}

/// Drops text that is no whole message, except for any error that it reveals.
fn discard(message: &mut Message, deliver: &mut Deliver<'_>) {
    message.finish_undelivered().into_iter().for_each(deliver);
    message.event.clear();
    message.restart();
}
