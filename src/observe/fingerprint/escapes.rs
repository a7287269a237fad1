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
                self.rewritten.clear();
                block.iter().for_each(|&byte| self.rewrite(byte));
                take(&self.rewritten);
            }
            raw = rest;
        }
    }

    fn rewrite(&mut self, byte: u8) {
        match (std::mem::take(&mut self.state), byte) {
            (State::Text, b'\\') => self.state = State::Backslash,
            (State::Text, _) | (State::Backslash, b'/') => self.rewritten.push(byte),
            (State::Backslash, b'u') => self.state = State::Unicode { digits: 0, unit: 0 },
            (State::Backslash, _) => self.rewritten.extend([b'\\', byte]),
            (State::Unicode { digits, unit }, _) => {
                let unit = unit << 4 | char::from(byte).to_digit(16).unwrap_or(0) as u16;
                if digits < 3 {
                    self.state = State::Unicode { digits: digits + 1, unit };
                } else if (0xd800..0xdc00).contains(&unit) {
                    self.high_surrogate = Some(unit);
                } else {
                    let units = self.high_surrogate.take().into_iter().chain([unit]);
                    char::decode_utf16(units).flatten().for_each(|character| self.write(character));
                }
            }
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
            _ => return self.rewritten.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        };
        self.rewritten.extend([b'\\', letter]);
    }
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
