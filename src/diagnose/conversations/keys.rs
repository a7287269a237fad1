//! A prompt as one sequence, in the order in which a model reads it.
//!
//! A fingerprint's hashes cover one part each. Here each is joined with all that comes before its part, so two prompts
//! have the same key only where they are the same from their very start.

use crate::observe::{Fingerprint, Part, Piece, Prefix, mix};

/// The ends of only the latest pieces are remembered. Those before were the latest in earlier turns.
const PIECE_ENDS_KEPT: usize = 8;

pub(super) struct Keys<'a> {
    pub prompt: &'a Fingerprint,
    /// Without a reply that the client has begun for the model, which the next turn will have in full.
    pub pieces: &'a [Piece],
    before_system: Prefix,
    before_history: Prefix,
}

impl<'a> Keys<'a> {
    pub fn new(prompt: &'a Fingerprint) -> Self {
        let before_system = join(Prefix { hash: prompt.cache, bytes: 0 }, prompt.tools.whole);
        let asked = prompt.pieces.iter().rposition(|piece| !piece.is_reply).map_or(0, |last| last + 1);
        Self {
            prompt,
            pieces: &prompt.pieces[..asked],
            before_system,
            before_history: join(before_system, prompt.system.whole),
        }
    }

    /// The tools, and the system text that has a key of its own.
    pub fn before_history(&self) -> Prefix {
        self.before_history
    }

    /// The tools and all the system text.
    pub fn head(&self) -> Prefix {
        join(self.before_history, self.prompt.system_messages)
    }

    pub fn whole(&self) -> Prefix {
        let whole = join(self.before_history, self.prompt.history.whole);
        Prefix { hash: self.prompt.previous_response.map_or(whole.hash, |id| mix(whole.hash, id)), ..whole }
    }

    pub fn end_of(&self, piece: &Piece) -> Prefix {
        join(self.before_history, piece.prefix)
    }

    pub fn ending_of(&self, piece: &Piece) -> Option<u64> {
        Some(mix(self.prompt.cache, piece.ending?))
    }

    /// The starts of the head.
    pub fn head_prefixes(&self) -> impl Iterator<Item = Prefix> {
        let start = Prefix { hash: self.prompt.cache, bytes: 0 };
        let parts = [(start, &self.prompt.tools), (self.before_system, &self.prompt.system)];
        parts.into_iter().flat_map(|(before, part)| starts(before, part)).chain([self.head()])
    }

    /// Every start of the prompt that an earlier one may have had.
    pub fn prefixes(&self) -> impl Iterator<Item = Prefix> {
        self.prefixes_with(self.pieces)
    }

    pub fn prefixes_to_keep(&self) -> impl Iterator<Item = Prefix> {
        self.prefixes_with(&self.pieces[self.pieces.len().saturating_sub(PIECE_ENDS_KEPT)..])
    }

    fn prefixes_with(&self, pieces: &[Piece]) -> impl Iterator<Item = Prefix> {
        let ends = pieces.iter().map(|piece| self.end_of(piece));
        self.head_prefixes().chain(starts(self.before_history, &self.prompt.history)).chain(ends)
    }

    /// The piece before the last, if the last may be a note that the client moves to the end of every turn.
    pub fn before_note(&self) -> Option<&Piece> {
        self.pieces.iter().nth_back(1).filter(|piece| !piece.is_reply && !self.prompt.is_plain)
    }

    /// How many replies come after the piece at this index. One reply may be several messages in a row.
    pub fn replies_after(&self, index: usize) -> usize {
        self.pieces[index..].windows(2).filter(|pair| !pair[0].is_reply && pair[1].is_reply).count()
    }

    /// The piece with which the prompt of the turn before ended, which is the one before the last reply.
    pub fn last_asked(&self) -> Option<&Piece> {
        self.pieces.windows(2).rfind(|pair| !pair[0].is_reply && pair[1].is_reply).map(|pair| &pair[0])
    }
}

fn join(before: Prefix, prefix: Prefix) -> Prefix {
    Prefix { hash: mix(before.hash, prefix.hash), bytes: before.bytes + prefix.bytes }
}

fn starts(before: Prefix, part: &Part) -> impl Iterator<Item = Prefix> {
    part.marks.iter().chain([&part.whole]).map(move |&prefix| join(before, prefix))
}
