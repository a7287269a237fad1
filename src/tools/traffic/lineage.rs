//! Finds the earlier prompts that each one continues and repeats, and turns the log's bytes into tokens.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::layout::{History, Outline, Turn};
use super::lengths::{KnownLengths, LengthEstimator};
use super::shape::{Caller, MAX_TOKENS, SharedPrefix};
use crate::record::{CacheMiss, PromptPart, Record};

/// How many prompts back a guess looks. An older one has probably left the cache.
const LOOKBACK: usize = 1024;

/// One sequence that a record asked for.
pub(super) struct LoggedSequence {
    pub is_sent: bool,
    pub started_at: SystemTime,
    /// Until its client had the answer, or gave up.
    pub duration: Duration,
    pub known: KnownLengths,
    pub cached_tokens: Option<u32>,
    pub links: Option<Links>,
    pub stream: bool,
    pub caller: Arc<Caller>,
}

/// What a record says of its conversation. Each id is hashed with its instance.
pub(super) struct Links {
    id: Option<u64>,
    continues: Option<u64>,
    reuses: Option<u64>,
    reusable_share: f64,
    reread_share: Option<f64>,
    pub miss: Option<CacheMiss>,
    pub changed: Option<PromptPart>,
}

impl Links {
    /// `choice` counts the record's sequences. Each after the first has the first's prompt.
    pub fn of(record: &Record, choice: u64) -> Option<Self> {
        record.conversation.as_ref()?;
        let key = |id: &Option<String>| {
            let mut hasher = DefaultHasher::new();
            (id.as_ref()?, &record.instance).hash(&mut hasher);
            Some(hasher.finish())
        };
        let links = Self {
            id: key(&record.id),
            continues: key(&record.continues),
            reuses: key(&record.reuses),
            reusable_share: record.reusable_share.unwrap_or(0.0).clamp(0.0, 1.0),
            reread_share: record.reread_share,
            miss: record.cache_miss,
            changed: record.changed_part,
        };
        Some(if choice == 0 { links } else { Self { id: None, reuses: links.id, reusable_share: 1.0, ..links } })
    }
}

/// An outline's counterpart in the log.
#[derive(Clone, Copy)]
struct Logged {
    sequence: usize,
    bytes: u32,
    shared_bytes: u32,
}

pub(super) struct Lineage<'a> {
    sequences: &'a [LoggedSequence],
    estimator: &'a LengthEstimator,
    by_id: HashMap<u64, usize>,
    /// The index of each sequence's outline.
    places: Vec<Option<usize>>,
    pub outlines: Vec<Outline>,
    logged: Vec<Logged>,
}

impl<'a> Lineage<'a> {
    /// `sequences` are in order of arrival.
    pub fn trace(sequences: &'a [LoggedSequence], estimator: &'a LengthEstimator) -> Self {
        let ids = sequences.iter().enumerate().filter_map(|(index, each)| Some((each.links.as_ref()?.id?, index)));
        let places = vec![None; sequences.len()];
        let mut lineage =
            Self { sequences, estimator, by_id: ids.collect(), places, outlines: Vec::new(), logged: Vec::new() };
        // The proxy links a request when its upload ends, so one may build on another that arrived after it.
        let mut is_begun = vec![false; sequences.len()];
        let mut pending: Vec<usize> = (0..sequences.len()).rev().collect();
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_begun[index], true) {
                pending.push(index);
                let needed = [lineage.previous(index), lineage.source(index)];
                pending.extend(needed.into_iter().flatten().filter(|&other| !is_begun[other]));
            } else if lineage.places[index].is_none() {
                lineage.add(index);
            }
        }
        lineage
    }

    pub fn outline_of(&self, index: usize) -> usize {
        self.places[index].expect("every sequence is traced")
    }

    /// The sequence that is the turn before this one.
    pub fn previous(&self, index: usize) -> Option<usize> {
        self.by_id.get(&self.sequences[index].links.as_ref()?.continues?).copied()
    }

    fn source(&self, index: usize) -> Option<usize> {
        self.by_id.get(&self.sequences[index].links.as_ref()?.reuses?).copied()
    }

    /// Whether it reused a request that will not be sent.
    pub fn is_cold(&self, index: usize) -> bool {
        self.sequences[index].links.as_ref().is_some_and(|links| links.reuses.is_some())
            && self.source(index).is_none_or(|source| !self.sequences[source].is_sent)
    }

    fn add(&mut self, index: usize) {
        let sequence = &self.sequences[index];
        let bytes = sequence.known.prompt_bytes.unwrap_or(0);
        let mut logged = Logged { sequence: index, bytes, shared_bytes: 0 };
        let tokens = self.estimator.input_tokens(sequence.known);
        let mut outline = Outline { tokens, prefix: None, turn: None, is_followed: sequence.links.is_some() };
        match &sequence.links {
            Some(links) => self.follow(links, &mut logged, &mut outline),
            None => outline.prefix = self.guess_prefix(sequence, tokens),
        }
        self.places[index] = Some(self.outlines.len());
        self.outlines.push(outline);
        self.logged.push(logged);
    }

    fn follow(&self, links: &Links, logged: &mut Logged, outline: &mut Outline) {
        let sequence = &self.sequences[logged.sequence];
        let previous = self.previous(logged.sequence).and_then(|previous| self.places[previous]);
        let mut source = self.source(logged.sequence).and_then(|source| self.places[source]);
        let mut shared_bytes = (links.reusable_share * f64::from(logged.bytes)).round() as u32;
        // The share is rounded to a millionth.
        let rounding = logged.bytes / 1_000_000;

        let mut history = History::Intact;
        if let Some(previous) = previous {
            let earlier_bytes = self.logged[previous].bytes;
            // A server that still had the prompt shows that the change was in nothing that its model reads.
            let is_cleared = links.miss.is_none() && sequence.cached_tokens > Some(0);
            history = match (links.miss, links.changed) {
                (Some(CacheMiss::ServedElsewhere), _) => History::Skipped,
                (_, Some(PromptPart::Tools | PromptPart::System)) => History::HeadChanged,
                (_, Some(_)) => History::MessagesChanged,
                _ if shared_bytes + rounding < earlier_bytes && !is_cleared => History::MessagesChanged,
                _ => History::Intact,
            };
            if history == History::Intact && shared_bytes <= earlier_bytes + rounding {
                (source, shared_bytes) = (Some(previous), earlier_bytes);
            }
        }
        if let Some(source) = source.filter(|_| shared_bytes > 0 || previous == source) {
            let whole = self.logged[source].bytes;
            logged.shared_bytes = if shared_bytes + rounding >= whole { whole } else { shared_bytes };
            let prefix = self.prefix_of(source, logged.shared_bytes);
            if whole > 0 && logged.shared_bytes == whole && whole == logged.bytes && links.reusable_share == 1.0 {
                outline.tokens = prefix.tokens;
                outline.prefix = Some(prefix);
            } else {
                if sequence.known.input_tokens.is_none() && logged.bytes > 0 {
                    let added = self.estimator.tokens_of_text(logged.bytes.saturating_sub(logged.shared_bytes));
                    outline.tokens = (prefix.tokens + added.max(1)).min(MAX_TOKENS);
                }
                let tokens = prefix.tokens.min(outline.tokens - 1);
                outline.prefix = (tokens > 0).then_some(SharedPrefix { tokens, ..prefix });
            }
        }
        outline.turn = previous.map(|previous| self.turn(sequence, links, outline, previous, history));
    }

    /// Measures a prompt's first `bytes` where they were first sent, so that all who share them get the same length.
    fn prefix_of(&self, mut source: usize, bytes: u32) -> SharedPrefix {
        // Without sizes, as when the server keeps the history, a turn has all of the one before it.
        if bytes == 0 {
            return SharedPrefix { source, tokens: self.outlines[source].tokens };
        }
        while let Some(prefix) = self.outlines[source].prefix
            && self.logged[source].shared_bytes >= bytes
        {
            source = prefix.source;
        }
        let (outline, logged) = (&self.outlines[source], self.logged[source]);
        let shared_bytes = if outline.prefix.is_some() { logged.shared_bytes } else { 0 };
        let share = f64::from(bytes - shared_bytes) / f64::from(logged.bytes.max(bytes) - shared_bytes);
        let own_tokens = f64::from(outline.tokens - outline.shared_tokens());
        SharedPrefix { source, tokens: outline.shared_tokens() + (share * own_tokens).round() as u32 }
    }

    fn turn(
        &self,
        sequence: &LoggedSequence,
        links: &Links,
        outline: &Outline,
        previous: usize,
        history: History,
    ) -> Turn {
        let earlier_tokens = self.outlines[previous].tokens;
        let reply_tokens = self.reply_tokens(previous);
        let history_end = match links.reread_share {
            Some(reread) if history != History::Intact => {
                // What was read again is a part of what was not cached, and the last reply begins where it ends.
                let cached_share = sequence.cached_tokens.map(|cached| f64::from(cached) / f64::from(outline.tokens));
                let part = (reread / (1.0 - cached_share.unwrap_or(links.reusable_share))).clamp(0.0, 1.0);
                outline.shared_tokens() + (part * f64::from(outline.tokens - outline.shared_tokens())) as u32
            }
            _ => earlier_tokens,
        };
        // A hit that stops where the reply begins shows that the client or the template rewrote the reply.
        let is_rewritten =
            sequence.cached_tokens.is_some_and(|cached| cached.abs_diff(earlier_tokens) < reply_tokens / 2);
        Turn { previous, history, history_end, reply_tokens, quotes_reply: !is_rewritten }
    }

    fn reply_tokens(&self, outline: usize) -> u32 {
        self.estimator.output_tokens(self.sequences[self.logged[outline].sequence].known)
    }

    /// A record without a conversation says at most how much was cached. This picks the prompt that ends nearest to
    /// there, as a last turn would, or whose own prefix does, as with a system prompt.
    fn guess_prefix(&self, sequence: &LoggedSequence, tokens: u32) -> Option<SharedPrefix> {
        // An engine always computes a prompt's last token.
        let cached = sequence.cached_tokens?.min(tokens - 1);
        let recent = self.outlines.iter().enumerate().rev().take(LOOKBACK);
        let (mut source, other) = recent
            .filter(|&(index, _)| self.sequences[self.logged[index].sequence].caller.model == sequence.caller.model)
            .min_by_key(|&(index, other)| {
                let is_too_short = other.tokens + self.reply_tokens(index) < cached;
                (is_too_short, other.tokens.abs_diff(cached).min(other.shared_tokens().abs_diff(cached)))
            })?;
        let tokens = cached.min(other.tokens);
        while let Some(prefix) = self.outlines[source].prefix
            && prefix.tokens >= tokens
        {
            source = prefix.source;
        }
        (tokens > 0).then_some(SharedPrefix { source, tokens })
    }
}
