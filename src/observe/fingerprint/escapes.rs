//! Gives a JSON string one spelling.
//!
//! Every encoder writes a line end as `\n` and a quote as `\"`. They differ only in `\u` and `\/`. So those two are
//! rewritten, and all else stays as it came, which is many times faster than unescaping it.

/// Text is checked for the two escapes in blocks of this size, so that a rare one slows down only its own block.
const BLOCK: usize = 256;

#[derive(Default)]
pub(super) struct Escapes {
    state: State,
    high_surrogate: Option<u16>,
    rewritten: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Text,
    Backslash,
    Unicode {
        digits: u8,
        unit: u16,
    },
}

impl Escapes {
    pub fn start_string(&mut self) {
        (self.state, self.high_surrogate) = (State::Text, None);
    }

    /// `raw` is the next piece of the string, as it is written in the body.
    pub fn feed(&mut self, mut raw: &[u8], take: &mut impl FnMut(&[u8])) {
        while !raw.is_empty() {
            let usual = if self.state == State::Text { usual_length(raw) } else { 0 };
            if usual > 0 {
                take(&raw[..usual]);
            }
            let rest = &raw[usual..];
            let (block, rest) = rest.split_at(rest.len().min(BLOCK));
            if !block.is_empty() {
                self.rewrite_block(block);
                take(&self.rewritten);
            }
            raw = rest;
        }
    }

    fn rewrite_block(&mut self, mut block: &[u8]) {
        self.rewritten.clear();
        loop {
            block = match block {
                // Python writes every character of some scripts like this, so a whole one is taken at once.
                [b'\\', b'u', a, b, c, d, rest @ ..] if self.state == State::Text => {
                    self.write_unit([*a, *b, *c, *d].into_iter().fold(0, with_digit));
                    rest
                }
                [byte, rest @ ..] => {
                    self.rewrite(*byte);
                    rest
                }
                [] => return,
            };
        }
    }

    fn rewrite(&mut self, byte: u8) {
        match (std::mem::take(&mut self.state), byte) {
            (State::Text, b'\\') => self.state = State::Backslash,
            (State::Text, _) | (State::Backslash, b'/') => self.rewritten.push(byte),
            (State::Backslash, b'u') => self.state = State::Unicode { digits: 0, unit: 0 },
            (State::Backslash, _) => self.rewritten.extend([b'\\', byte]),
            (State::Unicode { digits: 3, unit }, _) => self.write_unit(with_digit(unit, byte)),
            (State::Unicode { digits, unit }, _) => {
                self.state = State::Unicode { digits: digits + 1, unit: with_digit(unit, byte) };
            }
        }
    }

    /// One unit of UTF-16, which is a character or half of one.
    fn write_unit(&mut self, unit: u16) {
        if let Some(character) = char::from_u32(unit.into()) {
            self.write(character);
        } else if let Some(high) = self.high_surrogate.take() {
            char::decode_utf16([high, unit]).flatten().for_each(|character| self.write(character));
        } else {
            self.high_surrogate = Some(unit);
        }
    }

    fn write(&mut self, character: char) {
        let letter = match character {
            '"' => b'"',
            '\\' => b'\\',
            '\n' => b'n',
            '\r' => b'r',
            '\t' => b't',
            '\u{8}' => b'b',
            '\u{c}' => b'f',
            _ => return character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| self.rewritten.push(byte)),
        };
        self.rewritten.extend([b'\\', letter]);
    }
}

/// Appends a hex digit. The server will refuse anything else, so it does not matter what that gives.
fn with_digit(unit: u16, digit: u8) -> u16 {
    let value = (digit & 0xf) + 9 * (digit >> 6);
    unit << 4 | u16::from(value)
}

/// How much of the start of `raw` needs no rewriting. That never ends with a backslash, so it cuts no escape in two.
fn usual_length(raw: &[u8]) -> usize {
    let mut length = 0;
    while length < raw.len() {
        // With one byte of the next block, since an escape may lie across the two.
        let block = &raw[length..raw.len().min(length + BLOCK + 1)];
        // A fold with no early exit is what the compiler turns into vector instructions.
        let pairs = block.iter().zip(&block[1..]);
        if pairs.fold(false, |found, (&a, &b)| found | ((a == b'\\') & ((b == b'u') | (b == b'/')))) {
            break;
        }
        length = raw.len().min(length + BLOCK);
    }
    raw[..length].iter().rposition(|&byte| byte != b'\\').map_or(0, |last| last + 1)
}
