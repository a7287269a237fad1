//! The text of a replay's prompts.
//!
//! They are random words, which are new in each run, and the server's own replies. Servers count words differently and
//! add a chat template, so a replay first sends a few samples, and fits the text to the server's counts of them.

use std::collections::{HashMap, HashSet};

use hyper::Uri;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::body::Message;
use super::exchange::{Probe, ProbeResult};
use crate::tools::show;
use crate::tools::traffic::{Role, Segment, Text, Traffic};

/// Each is one token in common vocabularies. With its space it has four bytes, which is what a server without a
/// tokenizer takes for a token.
const WORDS: [&str; 64] = [
    "the", "and", "for", "you", "not", "are", "was", "but", "all", "can", "one", "two", "new", "old", "day", "way",
    "man", "car", "sun", "sea", "air", "end", "top", "red", "big", "run", "see", "use", "get", "put", "set", "ask",
    "try", "say", "buy", "pay", "sit", "eat", "win", "cut", "fit", "key", "map", "box", "cup", "bed", "arm", "eye",
    "leg", "dog", "cat", "oil", "gas", "art", "law", "job", "age", "bar", "bus", "net", "low", "hot", "far", "few",
];
/// Ends a prompt that has room for it, so that a server without `ignore_eos` has a reason to go on.
const INSTRUCTION: [&str; 11] = ["now", "write", "a", "very", "long", "story", "out", "of", "all", "of", "it"];
/// The length of each message of a sample, and of the one long sample.
const SAMPLE_WORDS: usize = 16;
const LONG_SAMPLE_WORDS: usize = 80;
/// The least that OpenAI's Responses API takes.
const SAMPLE_MAX_TOKENS: u32 = 16;
/// A segment keeps this many words however long the template is, so that it stays unlike any other.
const FEWEST_WORDS: usize = 8;

/// How a server counts.
#[derive(Clone, Copy)]
struct Counts {
    per_word: f64,
    /// What the chat template adds to a lone question.
    per_prompt: f64,
    /// What it adds to system text and a question. That can be less, if it has a default system text.
    per_prompt_with_system: f64,
    /// What it adds for a reply and the next question.
    per_turn: f64,
}

struct Reply {
    text: String,
    tokens: u32,
}

pub(super) struct SyntheticText {
    /// Random, since a cache outlives a run.
    salt: u64,
    counts: Counts,
    /// Whether the server takes a system message and earlier turns.
    takes_roles: bool,
    /// The prompts whose replies are still wanted.
    awaited: HashSet<usize>,
    replies: HashMap<usize, Reply>,
}

impl SyntheticText {
    /// Without the server's counts, a word is taken for a token.
    pub async fn calibrate(probe: &Probe, uri: &Uri, traffic: &Traffic) -> Self {
        use Role::{Assistant, System, User};
        let tokens = |result: ProbeResult| result.record.input_tokens.map(|tokens| tokens as f64);
        let short = tokens(send_sample(probe, uri, &[User], SAMPLE_WORDS).await);
        let long = tokens(send_sample(probe, uri, &[User], LONG_SAMPLE_WORDS).await);
        let (mut with_system, mut with_turn, mut takes_roles) = (None, None, true);
        if traffic.prompts.has_several_messages() {
            with_system = tokens(send_sample(probe, uri, &[System, User], SAMPLE_WORDS).await);
            let result = send_sample(probe, uri, &[System, User, Assistant, User], SAMPLE_WORDS).await;
            takes_roles = !matches!(result.record.status, Some(400 | 422 | 500));
            with_turn = tokens(result);
        }
        if !takes_roles {
            show::remark("The server refuses system text or earlier turns, so each prompt is sent as one message.");
        }

        // No tokenizer joins words, so counts that say so are not of our text.
        let per_word = short.zip(long).map(|(short, long)| (long - short) / (LONG_SAMPLE_WORDS - SAMPLE_WORDS) as f64);
        let per_word = per_word.filter(|&tokens| tokens >= 0.5);
        let beyond_words = |tokens: Option<f64>, messages: usize| {
            Some((tokens? - (messages * SAMPLE_WORDS) as f64 * per_word?).max(0.0))
        };
        let per_prompt = beyond_words(short, 1).unwrap_or(0.0);
        let counts = Counts {
            per_word: per_word.unwrap_or(1.0),
            per_prompt,
            per_prompt_with_system: beyond_words(with_system.filter(|_| takes_roles), 2).unwrap_or(per_prompt),
            per_turn: beyond_words(with_turn.zip(with_system).map(|(more, less)| more - less), 2).unwrap_or(0.0),
        };
        let awaited = traffic.prompts.quoted().collect();
        Self { salt: fastrand::u64(..), counts, takes_roles, awaited, replies: HashMap::new() }
    }

    pub fn awaits_reply(&self, prompt: usize) -> bool {
        self.awaited.contains(&prompt)
    }

    /// An engine has its own reply in its cache, so the next turn must quote that very text.
    pub fn note_reply(&mut self, prompt: usize, text: String, tokens: u32) {
        if self.awaited.remove(&prompt) && !text.trim().is_empty() {
            self.replies.insert(prompt, Reply { text, tokens: tokens.max(1) });
        }
    }

    /// A message has the same text in every prompt that holds it.
    pub fn messages(&mut self, segments: &[Segment]) -> Vec<Message> {
        let mut messages: Vec<Message> = Vec::new();
        for segments in segments.chunk_by(|one, next| one.role == next.role) {
            let role = segments[0].role;
            // The template's tokens take the place of some words. A reply must stay whole, so the next question pays.
            let template_tokens = match (messages.last().map(|before| before.role), role) {
                (None, Role::System) => self.counts.per_prompt_with_system,
                (None, _) => self.counts.per_prompt,
                (Some(Role::Assistant), _) => self.counts.per_turn,
                _ => 0.0,
            };
            let mut owed = self.words(template_tokens);
            let texts: Vec<String> = segments.iter().map(|segment| self.text(segment, &mut owed)).collect();
            messages.push(Message { role, text: texts.join(" ") });
        }
        if self.takes_roles { messages } else { vec![Message::user(Message::joined(&messages))] }
    }

    /// Leaves out as many as it can of the words that are `owed`.
    fn text(&mut self, segment: &Segment, owed: &mut usize) -> String {
        let (mut start, end) = (segment.offset, segment.offset + segment.tokens);
        let mut parts = Vec::new();
        let stream = match segment.text {
            Text::Own(prompt) => 2 * prompt,
            Text::Reply(prompt) => {
                // If the reply has not come yet, words stand in for it for good, or the history would change.
                self.awaited.remove(&prompt);
                if let Some(Reply { text, tokens }) = self.replies.get(&prompt).filter(|reply| start < reply.tokens) {
                    let place = |at: u32| {
                        let byte = (text.len() as u64 * u64::from(at.min(*tokens)) / u64::from(*tokens)) as usize;
                        (0..=byte).rfind(|&byte| text.is_char_boundary(byte)).unwrap_or(0)
                    };
                    parts.push(&text[place(start)..place(end)]);
                    start = end.min(*tokens);
                }
                2 * prompt + 1
            }
        };
        let first = self.words(start.into());
        let wanted = (self.words(end.into()) - first).max(usize::from(parts.is_empty()));
        let left_out = (*owed).min(wanted.saturating_sub(FEWEST_WORDS));
        *owed -= left_out;
        let count = wanted - left_out;
        let ending: &[&str] = if segment.asks && count >= 2 * INSTRUCTION.len() { &INSTRUCTION } else { &[] };
        let seed = xxh3_64_with_seed(&stream.to_le_bytes(), self.salt);
        parts.extend((first..first + count - ending.len()).map(|place| word(seed, place)));
        parts.extend(ending);
        parts.join(" ")
    }

    fn words(&self, tokens: f64) -> usize {
        (tokens / self.counts.per_word).round() as usize
    }
}

fn word<'a>(seed: u64, place: usize) -> &'a str {
    WORDS[xxh3_64_with_seed(&place.to_le_bytes(), seed) as usize % WORDS.len()]
}

/// An unrecorded request that loads the model. It leaves `ignore_eos` on unless the server refuses it.
pub(super) async fn warm_up(probe: &mut Probe, uri: &Uri) -> ProbeResult {
    probe.ignore_eos = true;
    let result = send_sample(probe, uri, &[Role::User], SAMPLE_WORDS).await;
    if !matches!(result.record.status, Some(400 | 422)) {
        return result;
    }
    probe.ignore_eos = false;
    let result = send_sample(probe, uri, &[Role::User], SAMPLE_WORDS).await;
    if result.record.outcome.is_success() {
        show::remark("The server refuses ignore_eos, so replies may end early.");
    }
    result
}

async fn send_sample(probe: &Probe, uri: &Uri, roles: &[Role], words: usize) -> ProbeResult {
    let message = |&role: &Role| {
        let seed = fastrand::u64(..);
        Message { role, text: (0..words).map(|place| word(seed, place)).collect::<Vec<_>>().join(" ") }
    };
    let messages: Vec<Message> = roles.iter().map(message).collect();
    let probe = Probe { max_tokens: SAMPLE_MAX_TOKENS, ..probe.clone() };
    probe.send(uri, &messages, 1, &mut |_| {}).await
}
