//! Reads the short fields of `multipart/form-data` as it passes, before or after a file of any size.
//!
//! The body's first line is its boundary, so the `Content-Type` is not needed.

use memchr::memchr;

/// Only this much of a line is kept. A boundary has at most 70 characters.
const LONGEST_LINE: usize = 512;
const DISPOSITION: &[u8] = b"content-disposition:";

#[derive(Default)]
pub struct Form {
    place: Place,
    /// Empty until the first one has come.
    boundary: Vec<u8>,
    line: Vec<u8>,
}

#[derive(Default)]
enum Place {
    BeforeDisposition,
    /// These two are in a field, and have its name.
    AfterDisposition(Vec<u8>),
    FirstLine(Vec<u8>),
    #[default]
    Elsewhere,
}

impl Form {
    /// Calls `visit` with each field's name and its first line. Files are passed over.
    pub fn feed(&mut self, mut input: &[u8], visit: &mut dyn FnMut(&[u8], &[u8])) {
        while let Some(end) = memchr(b'\n', input) {
            self.keep(&input[..end]);
            self.end_line(visit);
            self.line.clear();
            input = &input[end + 1..];
        }
        self.keep(input);
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.line.extend_from_slice(&bytes[..bytes.len().min(LONGEST_LINE - self.line.len())]);
    }

    fn end_line(&mut self, visit: &mut dyn FnMut(&[u8], &[u8])) {
        let line = self.line.trim_ascii_end();
        if line.starts_with(b"--") && (self.boundary.is_empty() || line == self.boundary) {
            self.boundary = line.into();
            self.place = Place::BeforeDisposition;
            return;
        }
        self.place = match std::mem::take(&mut self.place) {
            Place::BeforeDisposition if line.is_empty() => Place::Elsewhere,
            Place::BeforeDisposition => match line.split_at_checked(DISPOSITION.len()) {
                Some((header, value)) if header.eq_ignore_ascii_case(DISPOSITION) => {
                    let is_whole = self.line.len() < LONGEST_LINE;
                    let name = field_name(value).filter(|_| is_whole);
                    name.map_or(Place::Elsewhere, |name| Place::AfterDisposition(name.into()))
                }
                _ => Place::BeforeDisposition,
            },
            Place::AfterDisposition(name) if line.is_empty() => Place::FirstLine(name),
            // An indented line goes on with the header before it, and so may hold a `filename`.
            Place::AfterDisposition(_) if line[0].is_ascii_whitespace() => Place::Elsewhere,
            Place::AfterDisposition(name) => Place::AfterDisposition(name),
            Place::FirstLine(name) => {
                visit(&name, line);
                Place::Elsewhere
            }
            Place::Elsewhere => Place::Elsewhere,
        };
    }
}

/// Reads ` form-data; name="model"`.
///
/// A part with any further parameter is a file. Its content is private, and its `filename` may hold anything, even
/// what looks like another parameter. So it has no name here.
fn field_name(disposition: &[u8]) -> Option<&[u8]> {
    let mut parameters =
        disposition.split(|&byte| byte == b';').map(<[u8]>::trim_ascii).filter(|text| !text.is_empty());
    let (Some(_), Some(only), None) = (parameters.next(), parameters.next(), parameters.next()) else { return None };
    let name = only.strip_prefix(b"name=")?;
    Some(name.strip_prefix(b"\"").and_then(|name| name.strip_suffix(b"\"")).unwrap_or(name))
}
