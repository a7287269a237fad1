//! Finds the turn that a request continues, and remembers the request for the next one.
//!
//! A turn is usually its last one with more at the end, which one hash proves. If something has changed further up,
//! the last turn's final messages are still there, and a reply follows them. Tools and system text never link anything.

use std::time::{Duration, Instant};

use super::keys::Keys;
use super::memory::{Memory, SHARED, Turn};
use crate::observe::{Prefix, mix};
use crate::record::PromptPart;

/// A client sends a request again within this long of its failure, after any back-off.
const RETRY_WITHIN: Duration = Duration::from_secs(120);
/// It may also have given up just as the answer came.
const MOMENTS: Duration = Duration::from_secs(5);
/// A plain prompt shows no replies. One that has grown by less than this can't have gained a reply and a question.
const LEAST_GROWTH: u64 = 32;
/// How long one conversation that skipped a turn here shows that others of its kind are spread over replicas too.
pub(super) const SPREAD_FOR: Duration = Duration::from_secs(300);
/// Only to size a reply that the server keeps for the next turn.
const BYTES_PER_TOKEN: u64 = 4;

/// What a prompt's hashes show, before its reply has come.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub conversation: u64,
    pub continues: Option<u64>,
    pub repeats: Option<u64>,
    pub history: History,
    /// `None` if the server put a history before it that we never saw.
    pub size: Option<Size>,
}

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub bytes: u64,
    pub reusable: u64,
    /// The latest request that had those reusable bytes.
    pub reuses: Option<u64>,
    /// Where the conversation's earlier turns end, so where a cache could have reached had nothing been amiss.
    pub history_end: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum History {
    /// There is none, or we can't tell what became of it.
    Unknown,
    /// It is the last turn's prompt, just as that was.
    Intact,
    /// So it is, but a setting differs that this server may put into the prompt.
    IntactButForSettings,
    Changed(PromptPart),
    /// It has turns that we did not see.
    Skipped,
}

/// An earlier turn, and the index of the piece of this prompt at which it was recognised.
#[derive(Clone, Copy)]
struct Match {
    turn: Turn,
    index: usize,
}

/// The kinds of key in `Memory::links` that are not the hash of some text.
#[derive(Clone, Copy)]
enum Tag {
    WholePrompt,
    BeforeNote,
    Response,
    /// A prompt's messages, whatever its model.
    Messages,
    Spread,
    IgnoresSettings,
}

fn tagged(tag: Tag, hash: u64) -> u64 {
    mix(tag as u64, hash)
}

impl Memory {
    pub fn link(&mut self, id: u64, keys: &Keys<'_>, now: Instant) -> Link {
        let same_prompt = self.linked_turn(tagged(Tag::WholePrompt, keys.whole().hash));
        let repeated = same_prompt.filter(|turn| is_repeated_by_now(turn, now));
        let (previous, history, size) = match keys.prompt.previous_response {
            Some(response) => self.follow_response(keys, response),
            None => self.follow_prompt(keys, now),
        };
        let (previous, history, size) = match repeated {
            Some(turn) => (repeated, History::Intact, size.map(|size| size.reaching(size.bytes, turn.id))),
            None => (previous, history, size),
        };
        let history = match previous {
            _ if history == History::Skipped && self.saw_last_turn_on_other_model(keys) => History::Unknown,
            Some(turn) if history == History::Intact && self.may_differ_by_settings(&turn, keys) => {
                History::IntactButForSettings
            }
            _ => history,
        };
        let conversation = previous.map_or(id, |turn| turn.conversation);
        let last_end = keys.pieces.last().map_or(0, |piece| keys.end_of(piece).bytes);
        let turn = Turn {
            id,
            conversation,
            opening: previous.map_or(keys.whole().hash, |turn| turn.opening),
            arrived: now,
            cache: keys.prompt.cache,
            settings: keys.prompt.settings,
            tools: keys.prompt.tools.whole.hash,
            before_history: keys.before_history(),
            head: keys.head(),
            bytes: size.map(|size| size.bytes),
            tail_bytes: keys.whole().bytes - last_end,
            end: None,
        };
        self.remember(turn, keys);
        let (continues, repeats) = (previous.map(|turn| turn.id), repeated.map(|turn| turn.id));
        Link { conversation, continues, repeats, history, size }
    }

    pub fn name_response(&mut self, response: u64, id: u64) {
        self.links.insert(tagged(Tag::Response, response), id);
    }

    /// This turn missed the cache since the one before it went elsewhere, so others of its application may too.
    pub fn note_spread(&mut self, turn: &Turn) {
        self.links.insert(tagged(Tag::Spread, turn.head.hash), turn.id);
    }

    /// The server kept this turn's prompt although its settings then changed, so they do not matter to its application.
    pub fn ignore_settings_after(&mut self, turn: &Turn) {
        self.links.insert(tagged(Tag::IgnoresSettings, turn.head.hash), turn.id);
    }

    fn may_differ_by_settings(&self, turn: &Turn, keys: &Keys<'_>) -> bool {
        turn.settings != keys.prompt.settings && self.links.get(tagged(Tag::IgnoresSettings, turn.head.hash)).is_none()
    }

    /// Some agents plan with one model and work with another. Then the turn that seems skipped was not served elsewhere.
    fn saw_last_turn_on_other_model(&self, keys: &Keys<'_>) -> bool {
        let last_turn = keys.last_asked().and_then(|piece| self.linked_turn(tagged(Tag::Messages, piece.prefix.hash)));
        last_turn.is_some_and(|turn| turn.cache != keys.prompt.cache)
    }

    fn follow_prompt(&self, keys: &Keys<'_>, now: Instant) -> (Option<Turn>, History, Option<Size>) {
        let mut size = self.size(keys.whole().bytes, keys.prefixes());
        size.history_end = keys.last_asked().map_or(0, |piece| keys.end_of(piece).bytes);
        let exact = self.exact_match(keys);
        let noted = self.match_but_for_note(keys, exact);
        if let Some(Match { turn, index }) = self.match_despite_change(keys, noted.or(exact)) {
            if keys.prompt.is_plain {
                size.history_end = keys.end_of(&keys.pieces[index]).bytes + turn.tail_bytes;
            }
            let rest = if keys.prompt.is_plain { PromptPart::Prompt } else { PromptPart::Messages };
            let part = changed_part(&turn, keys, turn.head.hash != keys.head().hash).unwrap_or(rest);
            return (Some(turn), History::Changed(part), Some(size));
        }
        if let Some(Match { turn, index }) = noted {
            // The note's tokens are not known, so the server's count can't show whether it kept the rest.
            let history = if keys.replies_after(index) > 1 { History::Skipped } else { History::Unknown };
            return (Some(turn), history, Some(size));
        }
        if let Some(Match { turn, index }) = exact {
            let history = if keys.replies_after(index) > 1 { History::Skipped } else { History::Intact };
            return (Some(turn), history, Some(size.reaching(turn.bytes.unwrap_or(0), turn.id)));
        }
        // A history that we never saw may be older than we are, or made up. It takes more to say that it went elsewhere.
        let spread = self.linked_turn(tagged(Tag::Spread, keys.head().hash));
        let is_spread = spread.is_some_and(|turn| now.saturating_duration_since(turn.arrived) < SPREAD_FOR);
        (None, if is_spread { History::Skipped } else { History::Unknown }, Some(size))
    }

    /// The server puts the earlier turns between this request's instructions and its input.
    fn follow_response(&self, keys: &Keys<'_>, response: u64) -> (Option<Turn>, History, Option<Size>) {
        let previous = self.linked_turn(tagged(Tag::Response, response));
        let Some((turn, earlier_bytes)) = previous.and_then(|turn| Some((turn, turn.bytes?))) else {
            return (previous, History::Unknown, None);
        };
        let reply_bytes = turn.end.and_then(|end| end.output_tokens).map_or(0, u64::from) * BYTES_PER_TOKEN;
        let stored_bytes = earlier_bytes - turn.before_history.bytes;
        let mut size = self.size(keys.whole().bytes + stored_bytes + reply_bytes, keys.head_prefixes());
        size.history_end = keys.before_history().bytes + stored_bytes;
        match changed_part(&turn, keys, turn.before_history.hash != keys.before_history().hash) {
            Some(_) if turn.cache != keys.prompt.cache => (previous, History::Unknown, Some(size)),
            Some(part) => (previous, History::Changed(part), Some(size)),
            None => (previous, History::Intact, Some(size.reaching(earlier_bytes, turn.id))),
        }
    }

    fn size(&self, bytes: u64, prefixes: impl Iterator<Item = Prefix>) -> Size {
        let known = prefixes.filter(|prefix| prefix.bytes > 0);
        let longest = known.filter_map(|prefix| Some((prefix.bytes, self.prefixes.get(prefix.hash)?))).max();
        Size {
            bytes,
            reusable: longest.map_or(0, |(bytes, _)| bytes),
            reuses: longest.map(|(_, id)| id),
            history_end: 0,
        }
    }

    /// The longest earlier prompt with which this one begins.
    fn exact_match(&self, keys: &Keys<'_>) -> Option<Match> {
        let at = |index: usize| Some(Match { turn: self.linked_turn(keys.end_of(&keys.pieces[index]).hash)?, index });
        let found = (0..keys.pieces.len()).rev().find_map(at)?;
        // The same first question may be another caller's, unless it is a retry.
        let goes_on = if keys.prompt.is_plain { has_grown(keys, found) } else { keys.last_asked().is_some() };
        goes_on.then_some(found)
    }

    /// A longer prompt than `exact`, with which this one begins but for that prompt's last message.
    fn match_but_for_note(&self, keys: &Keys<'_>, exact: Option<Match>) -> Option<Match> {
        let at = |index: usize| {
            let turn = self.linked_turn(tagged(Tag::BeforeNote, keys.end_of(&keys.pieces[index]).hash))?;
            Some(Match { turn, index })
        };
        let is_answered = |&index: &usize| keys.pieces.get(index + 1).is_some_and(|next| next.is_reply);
        (exact.map_or(0, |exact| exact.index + 1)..keys.pieces.len()).rev().filter(is_answered).find_map(at)
    }

    /// A later turn than `exact`, of which this prompt has the last messages but not all before them.
    fn match_despite_change(&self, keys: &Keys<'_>, exact: Option<Match>) -> Option<Match> {
        let at = |index: usize| Some(Match { turn: self.linked_turn(keys.ending_of(&keys.pieces[index])?)?, index });
        let mut matches = (exact.map_or(0, |exact| exact.index + 1)..keys.pieces.len()).rev().filter_map(at);
        matches.find(|&found| {
            let goes_on =
                if keys.prompt.is_plain { has_grown(keys, found) } else { keys.replies_after(found.index) > 0 };
            goes_on && exact.is_none_or(|exact| may_follow(&found.turn, &exact.turn))
        })
    }

    fn remember(&mut self, turn: Turn, keys: &Keys<'_>) {
        self.turns.insert(turn.id, turn);
        self.links.insert(tagged(Tag::WholePrompt, keys.whole().hash), turn.id);
        if keys.prompt.previous_response.is_some() {
            return keys.head_prefixes().for_each(|prefix| self.prefixes.insert(prefix.hash, turn.id));
        }
        keys.prefixes_to_keep().for_each(|prefix| self.prefixes.insert(prefix.hash, turn.id));
        let Some(last) = keys.pieces.last() else { return };
        self.links.insert(keys.end_of(last).hash, turn.id);
        self.links.insert(tagged(Tag::Messages, last.prefix.hash), turn.id);
        if let Some(piece) = keys.before_note() {
            self.links.insert(tagged(Tag::BeforeNote, keys.end_of(piece).hash), turn.id);
        }
        // Some clients add notes to their last message, and take them out again in the next turn.
        let last_reply = keys.pieces.iter().rfind(|piece| piece.is_reply);
        for ending in [Some(last), last_reply].into_iter().flatten().filter_map(|piece| keys.ending_of(piece)) {
            let is_shared = self.links.get(ending) == Some(SHARED)
                || self.linked_turn(ending).is_some_and(|other| other.conversation != turn.conversation);
            self.links.insert(ending, if is_shared { SHARED } else { turn.id });
        }
    }
}

impl Size {
    /// The request with this id is known to have had the first `bytes` of the prompt.
    fn reaching(self, bytes: u64, id: u64) -> Self {
        let reusable = bytes.min(self.bytes);
        if reusable >= self.reusable { Self { reusable, reuses: Some(id), ..self } } else { self }
    }
}

fn is_repeated_by_now(turn: &Turn, now: Instant) -> bool {
    turn.end
        .is_none_or(|end| now.saturating_duration_since(end.at) < if end.is_answered { MOMENTS } else { RETRY_WITHIN })
}

/// A stranger may have the same stock message, and an agent in a loop says again what it said in an earlier turn.
fn may_follow(turn: &Turn, earlier: &Turn) -> bool {
    if turn.conversation == earlier.conversation {
        turn.arrived > earlier.arrived
    } else {
        turn.opening == earlier.opening
    }
}

fn has_grown(keys: &Keys<'_>, found: Match) -> bool {
    keys.whole().bytes >= keys.end_of(&keys.pieces[found.index]).bytes + found.turn.tail_bytes + LEAST_GROWTH
}

fn changed_part(turn: &Turn, keys: &Keys<'_>, has_head_changed: bool) -> Option<PromptPart> {
    if turn.tools != keys.prompt.tools.whole.hash {
        Some(PromptPart::Tools)
    } else {
        has_head_changed.then_some(PromptPart::System)
    }
}
