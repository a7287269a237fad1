//! The state machine: checks the syntax of everything, and reports only the wanted fields.

use memchr::memchr_iter;

use super::number::Digits;
use super::paths::{NodeId, Paths, ROOT};

/// Nesting deeper than this is not followed.
const MAX_DEPTH: u8 = 128;
/// No wanted key may be longer.
pub const LONGEST_KEY: usize = 40;
/// Room for a key or a number that is cut by the end of a read.
const SCRATCH: usize = LONGEST_KEY;

/// What was found at a wanted path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Number(f64),
    StringStart,
    /// A non-empty piece of a string, unescaped. It may end inside a character. For `Paths::everything` it is as it was
    /// written, and may end inside an escape.
    Text(&'a [u8]),
    StringEnd,
    /// Only for `Paths::everything`. One that is longer than `LONGEST_KEY` is empty.
    Key(&'a [u8]),
    /// An object or array begins.
    Open,
    Close {
        empty: bool,
    },
}

/// What the bytes so far amount to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Blank,
    Unfinished,
    Complete,
    Invalid,
    TooDeep,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ScanState {
    Value,
    ValueOrClose,
    Key,
    KeyOrClose,
    Colon,
    CommaOrClose,
    String,
    Escape,
    Unicode { digits: u8, unit: u16 },
    SkimmedString,
    SkimmedEscape,
    Number(Digits),
    Literal { first: u8, matched: u8 },
    Complete,
    Invalid,
    TooDeep,
}

/// Scans one document. Invalid UTF-8 inside a string is passed on, as SSE readers tolerate it.
pub struct Scanner<F: 'static> {
    paths: &'static Paths<F>,
    state: ScanState,
    depth: u8,
    /// One bit for each open container, innermost lowest: set for an array.
    arrays: u128,
    /// The innermost open container that lies on a wanted path.
    container: NodeId,
    /// How many containers are open inside that one.
    unwanted: u8,
    /// Where in the tree the current or next value is.
    target: Option<NodeId>,
    skims: bool,
    in_key: bool,
    high_surrogate: Option<u16>,
    scratch: [u8; SCRATCH],
    /// Above `SCRATCH` once the text no longer fits.
    scratch_len: usize,
}

impl<F: Copy> Scanner<F> {
    pub fn new(paths: &'static Paths<F>) -> Self {
        Self {
            paths,
            state: ScanState::Value,
            depth: 0,
            arrays: 0,
            container: ROOT,
            unwanted: 0,
            target: Some(ROOT),
            skims: false,
            in_key: false,
            high_surrogate: None,
            scratch: [0; SCRATCH],
            scratch_len: 0,
        }
    }

    /// Only looks for the end of a string that is not wanted, so a bad escape in one goes unnoticed.
    pub fn skimming(paths: &'static Paths<F>) -> Self {
        Self { skims: true, ..Self::new(paths) }
    }

    /// Makes ready for another document.
    pub fn reset(&mut self) {
        *self = Self { skims: self.skims, ..Self::new(self.paths) };
    }

    pub fn verdict(&self) -> Verdict {
        match self.state {
            ScanState::Value if self.depth == 0 => Verdict::Blank,
            ScanState::Number(digits) if self.depth == 0 && digits.is_whole() => Verdict::Complete,
            ScanState::Complete => Verdict::Complete,
            ScanState::Invalid => Verdict::Invalid,
            ScanState::TooDeep => Verdict::TooDeep,
            _ => Verdict::Unfinished,
        }
    }

    /// Whether the document is a bare number, to which more digits may come.
    pub fn may_go_on(&self) -> bool {
        matches!(self.state, ScanState::Number(_))
    }

    /// Scans `input` as part of the document, after whose end only white space may follow.
    pub fn feed(&mut self, input: &[u8], visit: &mut impl FnMut(F, Value<'_>)) {
        let rest = self.feed_to_end(input, visit);
        if !rest.iter().all(|&byte| is_space(byte)) {
            self.state = ScanState::Invalid;
        }
    }

    /// Scans until the document ends, and returns what follows it.
    pub fn feed_to_end<'a>(&mut self, mut input: &'a [u8], visit: &mut impl FnMut(F, Value<'_>)) -> &'a [u8] {
        while let Some((&byte, rest)) = input.split_first() {
            input = match self.state {
                ScanState::Complete => return input,
                ScanState::Invalid | ScanState::TooDeep => return &[],
                ScanState::String => self.string(input, visit),
                ScanState::Number(digits) => self.number(digits, input, visit),
                ScanState::Escape => {
                    self.escape(byte, visit);
                    rest
                }
                ScanState::Unicode { digits, unit } => {
                    self.unicode(digits, unit, byte, visit);
                    rest
                }
                ScanState::SkimmedString => self.skim(input, visit),
                ScanState::SkimmedEscape => {
                    self.report_skimmed(&input[..1], visit);
                    self.state = ScanState::SkimmedString;
                    rest
                }
                ScanState::Literal { first, matched } => self.literal(first, matched, input, visit),
                _ if is_space(byte) => rest,
                _ => self.token(input, visit),
            };
        }
        input
    }

    /// Reads what starts at `input`, which is not empty, between values.
    fn token<'a>(&mut self, input: &'a [u8], visit: &mut impl FnMut(F, Value<'_>)) -> &'a [u8] {
        use ScanState::*;
        let (byte, rest) = (input[0], &input[1..]);
        let in_array = self.arrays & 1 == 1;
        match (self.state, byte) {
            (Key | KeyOrClose, b'"') => return self.key(rest, visit),
            (Colon, b':') => self.state = Value,
            (CommaOrClose, b',') if in_array => self.expect_element(Value),
            (CommaOrClose, b',') => self.state = Key,
            (CommaOrClose | ValueOrClose, b']') if in_array => self.close(visit),
            (CommaOrClose | KeyOrClose, b'}') if !in_array => self.close(visit),
            (Value | ValueOrClose, b'"') if self.skims && (self.paths.is_everything || !self.wants_content()) => {
                self.report(self::Value::StringStart, visit);
                self.state = SkimmedString;
            }
            (Value | ValueOrClose, b'"') => {
                self.in_key = false;
                self.state = String;
                self.report(self::Value::StringStart, visit);
                return self.string(rest, visit);
            }
            (Value | ValueOrClose, b'{' | b'[') => self.open(byte == b'[', visit),
            (Value | ValueOrClose, b't' | b'f' | b'n') => return self.literal(byte, 0, input, visit),
            (Value | ValueOrClose, b'-' | b'0'..=b'9') => {
                self.scratch_len = 0;
                return self.number(Digits::Nothing, input, visit);
            }
            _ => self.state = Invalid,
        }
        rest
    }

    fn open(&mut self, array: bool, visit: &mut impl FnMut(F, Value<'_>)) {
        if self.depth == MAX_DEPTH {
            self.state = ScanState::TooDeep;
            return;
        }
        self.report(Value::Open, visit);
        self.depth += 1;
        self.arrays = self.arrays << 1 | u128::from(array);
        match self.target {
            Some(node) => self.container = node,
            None => self.unwanted += 1,
        }
        if array {
            self.expect_element(ScanState::ValueOrClose);
        } else {
            self.state = ScanState::KeyOrClose;
        }
    }

    fn expect_element(&mut self, state: ScanState) {
        self.state = state;
        self.target = self.wanted_container().and_then(|node| self.paths.element(node));
    }

    fn close(&mut self, visit: &mut impl FnMut(F, Value<'_>)) {
        self.target = self.wanted_container();
        self.report(Value::Close { empty: self.state != ScanState::CommaOrClose }, visit);
        match self.target {
            Some(node) => self.container = self.paths.parent(node),
            None => self.unwanted -= 1,
        }
        self.depth -= 1;
        self.arrays >>= 1;
        self.end_value();
    }

    /// Reads a key from just after its opening quote.
    fn key<'a>(&mut self, input: &'a [u8], visit: &mut impl FnMut(F, Value<'_>)) -> &'a [u8] {
        let (key, rest) = input.split_at(plain_length(input));
        if let Some(rest) = rest.strip_prefix(b"\":") {
            self.target = self.follow_key(key, visit);
            self.state = ScanState::Value;
            return rest;
        }
        // Cut, escaped or followed by a space: collect it the slow way.
        self.in_key = true;
        self.scratch_len = 0;
        self.state = ScanState::String;
        input
    }

    fn follow_key(&self, key: &[u8], visit: &mut impl FnMut(F, Value<'_>)) -> Option<NodeId> {
        if self.paths.is_everything {
            self.report(Value::Key(if key.len() > LONGEST_KEY { &[] } else { key }), visit);
            return Some(ROOT);
        }
        self.paths.key(self.wanted_container()?, key)
    }

    fn string<'a>(&mut self, input: &'a [u8], visit: &mut impl FnMut(F, Value<'_>)) -> &'a [u8] {
        let (text, rest) = input.split_at(plain_length(input));
        if !text.is_empty() {
            self.text(text, visit);
        }
        let Some((&byte, rest)) = rest.split_first() else { return rest };
        match byte {
            b'\\' => self.state = ScanState::Escape,
            b'"' => self.end_string(visit),
            _ => self.state = ScanState::Invalid,
        }
        rest
    }

    fn skim<'a>(&mut self, input: &'a [u8], visit: &mut impl FnMut(F, Value<'_>)) -> &'a [u8] {
        let is_escaped = |at: usize| input[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        let Some(end) = memchr_iter(b'"', input).find(|&at| !is_escaped(at)) else {
            self.report_skimmed(input, visit);
            if is_escaped(input.len()) {
                self.state = ScanState::SkimmedEscape;
            }
            return &[];
        };
        self.report_skimmed(&input[..end], visit);
        if self.paths.is_everything {
            self.report(Value::StringEnd, visit);
        }
        self.end_value();
        &input[end + 1..]
    }

    fn report_skimmed(&self, raw: &[u8], visit: &mut impl FnMut(F, Value<'_>)) {
        if self.paths.is_everything && !raw.is_empty() {
            self.report(Value::Text(raw), visit);
        }
    }

    fn end_string(&mut self, visit: &mut impl FnMut(F, Value<'_>)) {
        self.replace_lone_surrogate(visit);
        if self.in_key {
            self.target = self.follow_key(self.scratch.get(..self.scratch_len).unwrap_or_default(), visit);
            self.state = ScanState::Colon;
        } else {
            self.report(Value::StringEnd, visit);
            self.end_value();
        }
    }

    fn escape(&mut self, byte: u8, visit: &mut impl FnMut(F, Value<'_>)) {
        let unescaped = match byte {
            b'"' | b'\\' | b'/' => byte,
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            b'b' => 0x08,
            b'f' => 0x0c,
            b'u' => return self.state = ScanState::Unicode { digits: 0, unit: 0 },
            _ => return self.state = ScanState::Invalid,
        };
        self.text(&[unescaped], visit);
        self.state = ScanState::String;
    }

    fn unicode(&mut self, digits: u8, unit: u16, byte: u8, visit: &mut impl FnMut(F, Value<'_>)) {
        let Some(digit) = char::from(byte).to_digit(16) else {
            self.state = ScanState::Invalid;
            return;
        };
        let unit = unit << 4 | digit as u16;
        if digits < 3 {
            self.state = ScanState::Unicode { digits: digits + 1, unit };
            return;
        }
        self.state = ScanState::String;
        if (0xd800..0xdc00).contains(&unit) {
            self.replace_lone_surrogate(visit);
            self.high_surrogate = Some(unit);
            return;
        }
        for decoded in char::decode_utf16(self.high_surrogate.take().into_iter().chain([unit])) {
            let decoded = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
            self.text(decoded.encode_utf8(&mut [0; 4]).as_bytes(), visit);
        }
    }

    fn replace_lone_surrogate(&mut self, visit: &mut impl FnMut(F, Value<'_>)) {
        if self.high_surrogate.take().is_some() {
            self.deliver("\u{fffd}".as_bytes(), visit);
        }
    }

    fn text(&mut self, text: &[u8], visit: &mut impl FnMut(F, Value<'_>)) {
        self.replace_lone_surrogate(visit);
        self.deliver(text, visit);
    }

    fn deliver(&mut self, text: &[u8], visit: &mut impl FnMut(F, Value<'_>)) {
        if self.in_key {
            self.keep(text);
        } else {
            self.report(Value::Text(text), visit);
        }
    }

    fn number<'a>(&mut self, mut digits: Digits, input: &'a [u8], visit: &mut impl FnMut(F, Value<'_>)) -> &'a [u8] {
        let mut length = 0;
        while let Some(next) = input.get(length).and_then(|&byte| digits.next(byte)) {
            digits = next;
            length += 1;
        }
        let (text, rest) = input.split_at(length);
        let field = if self.wants_content() { self.field() } else { None };
        if field.is_some() {
            self.keep(text);
        }
        if rest.is_empty() {
            self.state = ScanState::Number(digits);
        } else if digits.is_whole() {
            if let Some(field) = field
                && let Some(number) = self.kept_number()
            {
                visit(field, Value::Number(number));
            }
            self.end_value();
        } else {
            self.state = ScanState::Invalid;
        }
        rest
    }

    fn kept_number(&self) -> Option<f64> {
        match self.scratch.get(..self.scratch_len)? {
            // Nearly every wanted number is a choice's index.
            &[digit] => Some(f64::from(digit - b'0')),
            text => str::from_utf8(text).ok()?.parse().ok().filter(|n: &f64| n.is_finite()),
        }
    }

    fn literal<'a>(
        &mut self,
        first: u8,
        matched: u8,
        input: &'a [u8],
        visit: &mut impl FnMut(F, Value<'_>),
    ) -> &'a [u8] {
        let (word, value): (&[u8], _) = match first {
            b't' => (b"true", Value::Bool(true)),
            b'f' => (b"false", Value::Bool(false)),
            _ => (b"null", Value::Null),
        };
        let missing = &word[usize::from(matched)..];
        let length = missing.iter().zip(input).take_while(|(a, b)| a == b).count();
        if length == missing.len() {
            self.report(value, visit);
            self.end_value();
        } else if length == input.len() {
            self.state = ScanState::Literal { first, matched: matched + length as u8 };
        } else {
            self.state = ScanState::Invalid;
        }
        &input[length..]
    }

    fn end_value(&mut self) {
        self.state = if self.depth == 0 { ScanState::Complete } else { ScanState::CommaOrClose };
    }

    fn keep(&mut self, text: &[u8]) {
        let end = self.scratch_len.saturating_add(text.len());
        if let Some(space) = self.scratch.get_mut(self.scratch_len..end) {
            space.copy_from_slice(text);
        }
        self.scratch_len = end;
    }

    fn wanted_container(&self) -> Option<NodeId> {
        (self.unwanted == 0).then_some(self.container)
    }

    fn wants_content(&self) -> bool {
        self.target.is_some_and(|node| self.paths.wants_content(node))
    }

    fn field(&self) -> Option<F> {
        self.paths.field(self.target?)
    }

    fn report(&self, value: Value<'_>, visit: &mut impl FnMut(F, Value<'_>)) {
        if let Some(field) = self.field() {
            visit(field, value);
        }
    }
}

/// The four bytes that JSON allows between values.
pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

/// How many bytes come before the first quote, backslash or control character. Eight at a time.
pub fn plain_length(input: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Sets the top bit of the first byte that is below `limit`; later bytes may be marked wrongly.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);

    let (words, tail) = input.as_chunks::<8>();
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        let marks = (below(word, 0x20) | equal(word, b'"') | equal(word, b'\\')) & (ONES << 7);
        if marks != 0 {
            return index * 8 + marks.trailing_zeros() as usize / 8;
        }
    }
    let plain = tail.iter().take_while(|&&byte| byte >= 0x20 && byte != b'"' && byte != b'\\');
    words.len() * 8 + plain.count()
}
