//! Reads the short fields of `multipart/form-data` as it passes, before or after a file of any size.
//!
//! The body's first line is its boundary, so the `Content-Type` is not needed.

use memchr::memchr;

/// Only this much of a line is kept. A boundary has at most 70 characters.
const LONGEST_LINE: usize = 512;

#[derive(Default)]
pub struct Form {
    place: Place,
    /// Empty until the first one has come.
    boundary: Vec<u8>,
    line: Vec<u8>,
    /// That of the part being read.
    name: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
enum Place {
    Headers,
    FirstLine,
    #[default]
    Elsewhere,
}

impl Form {
    /// Calls `visit` with each part's name and its first line.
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
            self.name.clear();
            self.place = Place::Headers;
            return;
        }
        match self.place {
            Place::Headers if line.is_empty() => self.place = Place::FirstLine,
            Place::Headers => {
                if let Some(name) = name_in(line) {
                    self.name = name.into();
                }
            }
            Place::FirstLine => {
                visit(&self.name, line);
                self.place = Place::Elsewhere;
            }
            Place::Elsewhere => {}
        }
    }
}

/// Reads `Content-Disposition: form-data; name="model"`.
fn name_in(header: &[u8]) -> Option<&[u8]> {
    let mut parameters = header.split(|&byte| byte == b';');
    if !parameters.next()?.to_ascii_lowercase().starts_with(b"content-disposition:") {
        return None;
    }
    let name = parameters.find_map(|parameter| parameter.trim_ascii().strip_prefix(b"name="))?;
    Some(name.strip_prefix(b"\"").and_then(|name| name.strip_suffix(b"\"")).unwrap_or(name))
}
