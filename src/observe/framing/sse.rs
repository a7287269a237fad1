//! Server-sent events, by the rules of the HTML Standard, section 9.2.6.

use memchr::memchr2;

use super::Piece;

const PROGRESS: &[u8] = b": keepalive ";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum LineState {
    #[default]
    Start,
    /// This many bytes of a field's name have matched.
    Field(SseField, u8),
    /// After the colon, where one space is dropped.
    Space(SseField),
    Value(SseField),
    Bare,
    /// This many bytes of `PROGRESS` have matched.
    Comment(u8),
    /// The number that follows it, so far.
    Progress(u32),
    Ignored,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SseField {
    Data,
    Event,
    Error,
}

impl SseField {
    fn name(self) -> &'static [u8] {
        match self {
            Self::Data => b"data",
            Self::Event => b"event",
            Self::Error => b"error",
        }
    }
}

#[derive(Default)]
pub struct Sse {
    line: LineState,
    /// A CR ends its line at once, so that timing never waits for the LF that may follow.
    after_cr: bool,
    had_data: bool,
    in_bare_run: bool,
}

impl Sse {
    /// Takes the next piece off `input`, or `None` once that is used up.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<Piece<'a>> {
        while let Some((&byte, rest)) = input.split_first() {
            if std::mem::take(&mut self.after_cr) && byte == b'\n' {
                *input = rest;
                continue;
            }
            let piece = if byte == b'\n' || byte == b'\r' {
                *input = rest;
                self.after_cr = byte == b'\r';
                self.end_line()
            } else {
                self.within_line(byte, input)
            };
            if piece.is_some() {
                return piece;
            }
        }
        None
    }

    fn within_line<'a>(&mut self, byte: u8, input: &mut &'a [u8]) -> Option<Piece<'a>> {
        match self.line {
            LineState::Start => {
                self.line = match byte {
                    b'd' => LineState::Field(SseField::Data, 0),
                    b'e' => LineState::Field(SseField::Event, 0),
                    b':' => LineState::Comment(0),
                    _ if self.in_bare_run || (byte == b'{' && !self.had_data) => LineState::Bare,
                    _ => LineState::Ignored,
                };
                self.in_bare_run = self.line == LineState::Bare;
                None
            }
            LineState::Field(field, matched) => self.field_name(field, usize::from(matched), input),
            LineState::Space(field) => {
                *input = &input[usize::from(byte == b' ')..];
                self.line = LineState::Value(field);
                None
            }
            LineState::Value(SseField::Data) => Some(Piece::Data(take_line(input))),
            LineState::Value(SseField::Event) => Some(Piece::Name(take_line(input))),
            LineState::Bare | LineState::Value(SseField::Error) => Some(Piece::Bare(take_line(input))),
            LineState::Comment(matched) => {
                *input = &input[1..];
                self.line = match &PROGRESS[usize::from(matched)..] {
                    [last] if *last == byte => LineState::Progress(0),
                    [next, ..] if *next == byte => LineState::Comment(matched + 1),
                    _ => LineState::Ignored,
                };
                None
            }
            LineState::Progress(number) => {
                *input = &input[1..];
                let longer = char::from(byte).to_digit(10).and_then(|digit| number.checked_mul(10)?.checked_add(digit));
                self.line = longer.map_or(LineState::Ignored, LineState::Progress);
                (byte == b'/').then_some(Piece::Progress(number))
            }
            LineState::Ignored => {
                take_line(input);
                None
            }
        }
    }

    fn field_name(&mut self, field: SseField, matched: usize, input: &mut &[u8]) -> Option<Piece<'static>> {
        let missing = &field.name()[matched..];
        let common = missing.iter().zip(*input).take_while(|(a, b)| a == b).count();
        *input = &input[common..];
        self.line = LineState::Field(field, (matched + common) as u8);
        match input.split_first() {
            None | Some((b'\n' | b'\r', _)) => None,
            Some((b':', rest)) if common == missing.len() => {
                *input = rest;
                self.line = LineState::Space(field);
                self.begin(field)
            }
            // `event` and `error` begin alike.
            Some((b'r', _)) if self.line == LineState::Field(SseField::Event, 1) => {
                self.line = LineState::Field(SseField::Error, 1);
                None
            }
            Some(_) => {
                self.line = LineState::Ignored;
                None
            }
        }
    }

    fn begin(&mut self, field: SseField) -> Option<Piece<'static>> {
        match field {
            SseField::Data => std::mem::replace(&mut self.had_data, true).then_some(Piece::Data(b"\n")),
            SseField::Event => Some(Piece::NameStart),
            SseField::Error => Some(Piece::Error),
        }
    }

    fn end_line(&mut self) -> Option<Piece<'static>> {
        match std::mem::take(&mut self.line) {
            LineState::Start => {
                self.in_bare_run = false;
                Some(Piece::End { had_data: std::mem::take(&mut self.had_data) })
            }
            // A line with no colon is a field with an empty value.
            LineState::Field(field, matched) if usize::from(matched) == field.name().len() => self.begin(field),
            _ => None,
        }
    }
}

fn take_line<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let (line, rest) = input.split_at(memchr2(b'\n', b'\r', input).unwrap_or(input.len()));
    *input = rest;
    line
}
