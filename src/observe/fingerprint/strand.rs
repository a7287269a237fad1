//! Notes the hash of a part's start at many lengths, so that a prompt that changes halfway is seen to share a half.
//!
//! The marks lie further apart as the part grows. So a mebibyte has about 120, and a shared start is found to within
//! a sixteenth of its length.

use xxhash_rust::xxh3::Xxh3;

use super::hash::mix;
use super::{Part, Prefix};

const LEAST_BETWEEN_MARKS: u64 = 128;

pub(super) struct Strand {
    /// The hash of the messages or tools that are complete.
    chain: u64,
    /// That, and the strings that are complete in the present one.
    so_far: u64,
    bytes: u64,
    next_mark: u64,
    marks: Vec<Prefix>,
}

impl Default for Strand {
    fn default() -> Self {
        Self { chain: 0, so_far: 0, bytes: 0, next_mark: LEAST_BETWEEN_MARKS, marks: Vec::new() }
    }
}

impl Strand {
    /// Takes more of a string. `string` is the hasher of that string alone.
    pub fn text(&mut self, string: &mut Xxh3, mut text: &[u8]) {
        while !text.is_empty() {
            let (now, later) = text.split_at(text.len().min((self.next_mark - self.bytes) as usize));
            string.update(now);
            if self.bytes + now.len() as u64 == self.next_mark {
                self.marks.push(Prefix { bytes: self.next_mark, ..self.prefix_within(string) });
            }
            self.lengthen(now.len() as u64);
            text = later;
        }
    }

    /// Counts something that the model reads, but that has no marks.
    pub fn lengthen(&mut self, bytes: u64) {
        self.bytes += bytes;
        while self.next_mark <= self.bytes {
            self.next_mark += LEAST_BETWEEN_MARKS.max(self.next_mark / 16);
        }
    }

    pub fn prefix_within(&self, string: &Xxh3) -> Prefix {
        Prefix { hash: mix(self.so_far, string.digest()), bytes: self.bytes }
    }

    pub fn end_string(&mut self, hash: u64) {
        self.so_far = mix(self.so_far, hash);
    }

    /// Ends a message or a tool, given its hash.
    pub fn end_element(&mut self, hash: u64) {
        self.chain = mix(self.chain, hash);
        self.so_far = self.chain;
    }

    pub fn prefix(&self) -> Prefix {
        Prefix { hash: self.chain, bytes: self.bytes }
    }

    pub fn finish(self) -> Part {
        Part { whole: self.prefix(), marks: self.marks }
    }
}
