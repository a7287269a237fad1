//! Cuts a plain text into pieces that stand in for messages.
//!
//! The cuts depend only on the text just before them. So they fall in the same places after a change further up, as
//! in a backup tool's content-defined chunks.

/// One place in this many is a cut, and so is each line end.
const RARITY: u64 = 16;
const SHORTEST_PIECE: u8 = 8;

#[derive(Default)]
pub(super) struct Cuts {
    /// Each byte is shifted out again after 64 more, so this is a hash of the last 64.
    pub window: u64,
    since_cut: u8,
    previous: u8,
}

impl Cuts {
    /// Reads `text` up to its next cut, and returns the length that it read. `None` if it read all, and found none.
    pub fn next(&mut self, text: &[u8]) -> Option<usize> {
        text.iter().position(|&byte| self.is_cut_after(byte)).map(|last| last + 1)
    }

    fn is_cut_after(&mut self, byte: u8) -> bool {
        self.window = (self.window << 1).wrapping_add(scatter(byte));
        self.since_cut = self.since_cut.saturating_add(1);
        let is_line_end = (std::mem::replace(&mut self.previous, byte), byte) == (b'\\', b'n');
        let is_cut = is_line_end || (self.since_cut >= SHORTEST_PIECE && self.window < u64::MAX / RARITY);
        if is_cut {
            self.since_cut = 0;
        }
        is_cut
    }
}

/// Any fixed numbers will do, if they look random.
fn scatter(byte: u8) -> u64 {
    let product = (u64::from(byte) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (product ^ (product >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}
