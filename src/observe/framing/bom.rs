//! A byte order mark, which a few servers put before a body.

/// Drops one byte order mark from the start of a body, however it is cut.
#[derive(Default)]
pub struct Bom {
    matched: u8,
}

impl Bom {
    const MARK: &[u8] = b"\xef\xbb\xbf";

    /// Returns the start of what turned out not to be a mark, and the rest of `input`.
    pub fn strip<'a>(&mut self, input: &'a [u8]) -> [&'a [u8]; 2] {
        let (held, missing) = Self::MARK.split_at(usize::from(self.matched));
        if missing.is_empty() {
            return [&[], input];
        }
        let common = missing.iter().zip(input).take_while(|(a, b)| a == b).count();
        if common == missing.len() || common == input.len() {
            self.matched += common as u8;
            return [&[], &input[common..]];
        }
        self.matched = Self::MARK.len() as u8;
        [held, input]
    }
}
