//! Follows a request's body, and sends each of its keys to its part of the prompt.

use std::collections::VecDeque;
use std::sync::LazyLock;

use xxhash_rust::xxh3::Xxh3;

use super::canonical::{Author, Container, Key, KeyKind, is_default_word};
use super::cuts::Cuts;
use super::escapes::Escapes;
use super::hash::{hash_of, hasher, mix};
use super::strand::Strand;
use super::{Fingerprint, Piece, Prefix};
use crate::observe::json::{Paths, Scanner, Value, Verdict};

/// A turn that adds more pieces than this is not linked to the one before it.
const PIECES_KEPT: usize = 512;
/// Cutting costs far more than hashing, so it starts only this close to the body's end. The pieces kept span less.
const CUT_FROM_END: u64 = 64 << 10;
/// Less text than this could be anybody's.
const SHORTEST_ENDING: u64 = 32;
/// A picture is about a thousand tokens.
const LONGEST_MEDIA: u64 = 4096;
const LONGEST_WORD: usize = 32;
/// Claude Code opens its system text with a line that is new in each request. vLLM and llama.cpp keep it from their caches.
const BILLING_LINE: &[u8] = b"x-anthropic-billing-header:";
const LONGEST_BILLING_LINE: u64 = 256;

static EVERYTHING: LazyLock<Paths<()>> = LazyLock::new(|| Paths::everything(()));

/// What a key at the top of a body holds. The APIs agree on these well enough to share one table.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Tools,
    System,
    Messages,
    Plain,
    Cache,
    Settings,
    PreviousResponse,
    /// The server adds text that we can't follow.
    Hidden,
}

impl Section {
    fn of(key: &[u8]) -> Option<Self> {
        Some(match key {
            b"tools" | b"functions" => Self::Tools,
            b"system" | b"instructions" | b"systemInstruction" | b"system_instruction" | b"documents" => Self::System,
            b"messages" | b"input" | b"contents" => Self::Messages,
            b"prompt" | b"inputs" | b"text" | b"text_input" | b"input_ids" | b"token_ids" => Self::Plain,
            b"cache_salt" | b"lora_path" | b"images" | b"image_data" | b"suffix" => Self::Cache,
            b"chat_template" | b"chat_template_kwargs" | b"tool_choice" | b"response_format" => Self::Settings,
            b"reasoning_effort" | b"reasoning" | b"thinking" | b"think" => Self::Settings,
            b"previous_response_id" => Self::PreviousResponse,
            b"conversation" | b"context" | b"cachedContent" | b"input_prefix" | b"input_suffix" => Self::Hidden,
            _ => return None,
        })
    }
}

pub struct FingerprintReader {
    scanner: Scanner<()>,
    /// How much of the body is still to come, if that is known.
    bytes_left: Option<u64>,
    walk: Walk,
}

impl FingerprintReader {
    pub fn new(body_bytes: Option<u64>) -> Self {
        Self { scanner: Scanner::skimming(&EVERYTHING), bytes_left: body_bytes, walk: Walk::default() }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.bytes_left = self.bytes_left.map(|left| left.saturating_sub(bytes.len() as u64));
        self.walk.is_near_end = self.bytes_left.is_none_or(|left| left < CUT_FROM_END);
        self.scanner.feed_to_end(bytes, &mut |(), value| self.walk.visit(value));
    }

    /// `None` if the body is not whole, or does not show its prompt.
    pub fn finish(self, model: Option<&str>) -> Option<Fingerprint> {
        let Walk { prompt, .. } = self.walk;
        let is_plain = prompt.messages.strand.prefix().bytes == 0;
        let history = if is_plain { prompt.plain } else { prompt.messages };
        if self.scanner.verdict() != Verdict::Complete || prompt.is_hidden || history.strand.prefix().bytes == 0 {
            return None;
        }
        Some(Fingerprint {
            cache: mix(prompt.cache, hash_of(model.unwrap_or_default().as_bytes())),
            settings: prompt.settings,
            tools: prompt.tools.finish(),
            system: prompt.system.finish(),
            history: history.strand.finish(),
            system_messages: history.system_messages,
            pieces: history.pieces.into(),
            is_plain,
            previous_response: prompt.previous_response,
        })
    }
}

#[derive(Default)]
struct History {
    strand: Strand,
    system_messages: Prefix,
    pieces: VecDeque<Piece>,
    /// A hash of the latest messages, as many as it takes to make an ending.
    ending: u64,
}

impl History {
    fn end_message(&mut self, hash: u64, author: Author) {
        self.strand.end_element(hash);
        let prefix = self.strand.prefix();
        if author == Author::System && self.pieces.is_empty() {
            self.system_messages = prefix;
            return;
        }
        let start = self.pieces.back().map_or(self.system_messages, |piece| piece.prefix);
        self.ending = if prefix.bytes - start.bytes < SHORTEST_ENDING { mix(self.ending, hash) } else { hash };
        self.push(prefix, self.ending, author == Author::Model);
    }

    fn push(&mut self, prefix: Prefix, ending: u64, is_reply: bool) {
        if self.pieces.len() == PIECES_KEPT {
            self.pieces.pop_front();
        }
        let ending = (prefix.bytes - self.system_messages.bytes >= SHORTEST_ENDING).then_some(ending);
        self.pieces.push_back(Piece { prefix, ending, is_reply });
    }
}

/// What has been found so far.
#[derive(Default)]
struct Prompt {
    tools: Strand,
    system: Strand,
    messages: History,
    plain: History,
    cache: u64,
    settings: u64,
    previous_response: Option<u64>,
    is_hidden: bool,
}

impl Prompt {
    fn strand(&mut self, section: Section) -> Option<&mut Strand> {
        match section {
            Section::Tools => Some(&mut self.tools),
            Section::System => Some(&mut self.system),
            Section::Messages => Some(&mut self.messages.strand),
            _ => None,
        }
    }

    /// An element is one member of a section's list, or the section's whole value if that is no list.
    fn end_element(&mut self, section: Section, hash: u64, author: Author) {
        match section {
            Section::Tools => self.tools.end_element(hash),
            Section::System => self.system.end_element(hash),
            Section::Messages => self.messages.end_message(hash, author),
            Section::Plain => self.plain.strand.end_element(hash),
            Section::Cache => self.cache = self.cache.wrapping_add(hash),
            Section::Settings => self.settings = self.settings.wrapping_add(hash),
            Section::PreviousResponse => self.previous_response = Some(hash),
            Section::Hidden => self.is_hidden = true,
        }
    }
}

/// Where in the body the scanner is.
struct Walk {
    prompt: Prompt,
    /// How many containers are open, with the body's own.
    depth: usize,
    section: Option<Section>,
    /// The depth of a key whose value the model does not read.
    unread_at: Option<usize>,
    /// Those inside the present section.
    containers: Vec<Container>,
    author: Author,
    escapes: Escapes,
    string: Xxh3,
    string_bytes: u64,
    /// The start of the present string, by which a word of the API is known.
    word: Vec<u8>,
    cuts: Cuts,
    is_near_end: bool,
}

impl Default for Walk {
    fn default() -> Self {
        Self {
            prompt: Prompt::default(),
            depth: 0,
            section: None,
            unread_at: None,
            containers: Vec::new(),
            author: Author::default(),
            escapes: Escapes::default(),
            string: hasher(),
            string_bytes: 0,
            word: Vec::new(),
            cuts: Cuts::default(),
            is_near_end: false,
        }
    }
}

impl Walk {
    fn visit(&mut self, value: Value<'_>) {
        match value {
            Value::Open => self.depth += 1,
            Value::Close { .. } => self.depth -= 1,
            _ => {}
        }
        if let Some(depth) = self.unread_at {
            let has_ended = self.depth < depth || (self.depth == depth && matches!(value, Value::Key(_)));
            if !has_ended {
                return;
            }
            self.unread_at = None;
        }
        match (self.section, value) {
            (_, Value::Key(key)) if self.depth == 1 => {
                self.section = Section::of(key);
                self.string.reset();
            }
            (Some(Section::Plain), _) => self.visit_plain(value),
            (Some(section), _) if self.depth > 0 => self.visit_structured(section, value),
            _ => {}
        }
    }

    /// A plain prompt is a string or a list of token ids, and all of it is one text.
    fn visit_plain(&mut self, value: Value<'_>) {
        match value {
            // The Responses API has objects of these names, which are no prompts.
            Value::Key(_) => self.section = None,
            Value::StringStart => self.escapes.start_string(),
            Value::Text(raw) => {
                let mut escapes = std::mem::take(&mut self.escapes);
                escapes.feed(raw, &mut |text| self.plain_text(text));
                self.escapes = escapes;
            }
            // A token is about four bytes of text too.
            Value::Number(id) => self.plain_text(&(id as u32).to_le_bytes()),
            Value::StringEnd | Value::Close { .. } if self.depth == 1 => {
                self.prompt.end_element(Section::Plain, self.string.digest(), Author::Caller);
            }
            _ => {}
        }
    }

    fn plain_text(&mut self, mut text: &[u8]) {
        let plain = &mut self.prompt.plain;
        while self.is_near_end
            && let Some(length) = self.cuts.next(text)
        {
            plain.strand.text(&mut self.string, &text[..length]);
            plain.push(plain.strand.prefix_within(&self.string), self.cuts.window, false);
            text = &text[length..];
        }
        plain.strand.text(&mut self.string, text);
    }

    fn visit_structured(&mut self, section: Section, value: Value<'_>) {
        // The elements of a list go by the list's key.
        let key = self.containers.iter().rev().find_map(|container| container.key);
        let kind = key.map_or(KeyKind::Other, |key| key.kind);
        let is_in_schema = self.containers.last().is_some_and(|container| container.keeps_key_order);
        let kind = if is_in_schema { KeyKind::Schema } else { kind };
        match value {
            Value::Open => self.containers.push(Container::new(kind == KeyKind::Schema && section == Section::Tools)),
            Value::Key(name) => self.key(section, name, is_in_schema),
            Value::Close { .. } => {
                let hash = self.containers.pop().and_then(Container::finish);
                self.end_value(section, hash);
            }
            Value::StringStart => {
                self.escapes.start_string();
                self.string.reset();
                self.string_bytes = 0;
                self.word.clear();
            }
            Value::Text(raw) => self.text(section, kind, raw),
            Value::StringEnd => {
                let hash = self.end_string(section, kind);
                self.end_value(section, hash);
            }
            Value::Number(number) => self.end_value(section, Some(mix(1, number.to_bits()))),
            Value::Bool(is_true) => self.end_value(section, Some(mix(2, is_true.into()))),
            Value::Null => {}
        }
    }

    fn key(&mut self, section: Section, name: &[u8], is_in_schema: bool) {
        let key = Key::new(name);
        if key.kind == KeyKind::Unread && !is_in_schema {
            self.unread_at = Some(self.depth);
        } else if section == Section::Tools {
            // A model is shown its tools as JSON, with the keys and their punctuation.
            self.prompt.tools.lengthen(name.len() as u64 + 4);
        }
        if let Some(container) = self.containers.last_mut() {
            container.key = Some(key);
        }
    }

    fn text(&mut self, section: Section, kind: KeyKind, raw: &[u8]) {
        let mut strand = self.prompt.strand(section).filter(|_| !matches!(kind, KeyKind::Word | KeyKind::Media));
        self.escapes.feed(raw, &mut |text| {
            self.string_bytes += text.len() as u64;
            match &mut strand {
                Some(strand) => strand.text(&mut self.string, text),
                None => self.string.update(text),
            }
            self.word.extend_from_slice(&text[..text.len().min(LONGEST_WORD - self.word.len())]);
        });
    }

    /// `None` if the string says nothing.
    fn end_string(&mut self, section: Section, kind: KeyKind) -> Option<u64> {
        let hash = (self.string_bytes > 0).then(|| self.string.digest())?;
        if kind == KeyKind::Word {
            // Deeper down, it is the type of a piece of the message.
            if let Some(author) = Author::of_word(&self.word).filter(|_| self.containers.len() <= 2) {
                self.author = author;
            }
            return (!is_default_word(&self.word)).then_some(hash);
        }
        if let Some(strand) = self.prompt.strand(section) {
            let is_first_line = strand.prefix().bytes == self.string_bytes && self.string_bytes <= LONGEST_BILLING_LINE;
            if is_first_line && self.word.starts_with(BILLING_LINE) {
                *strand = Strand::default();
                self.prompt.end_element(Section::Settings, hash, Author::Caller);
                return None;
            }
            strand.lengthen(if kind == KeyKind::Media { self.string_bytes.min(LONGEST_MEDIA) } else { 0 });
            strand.end_string(hash);
        }
        Some(hash)
    }

    fn end_value(&mut self, section: Section, hash: Option<u64>) {
        let Some(hash) = hash else { return };
        match &mut self.containers[..] {
            [] | [Container { key: None, .. }] => {
                self.prompt.end_element(section, hash, std::mem::take(&mut self.author));
            }
            [.., container] => container.add(hash),
        }
    }
}
