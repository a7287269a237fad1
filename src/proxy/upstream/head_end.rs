//! Finds the blank line after a response's final head, passing those of interim responses.

#[derive(Default)]
pub struct HeadEnd {
    /// As much as `HTTP/1.1 200`.
    start: Vec<u8>,
    in_line: bool,
}

impl HeadEnd {
    /// Takes the response's next byte, and says whether that is the last of the head.
    pub fn is_at(&mut self, byte: u8) -> bool {
        match byte {
            b'\r' => false,
            b'\n' if std::mem::take(&mut self.in_line) => false,
            b'\n' => std::mem::take(&mut self.start)
                .get(9..)
                .is_some_and(|status| !status.starts_with(b"1") || status == b"101"),
            _ => {
                if self.start.len() < 12 {
                    self.start.push(byte);
                }
                self.in_line = true;
                false
            }
        }
    }
}
