//! Whether a conversation's history was read again, and why.
//!
//! A changed prompt and skipped turns show in the hashes alone, though the server's count of cached tokens can clear
//! them. That the server did not keep a prompt shows only in that count.

use std::time::Instant;

use super::link::{History, Size};
use super::memory::Turn;
use crate::record::{CacheMiss, PromptPart, Record, Scope};

/// A chat template ends a prompt with a few tokens that the next turn may not have.
const TEMPLATE_TOKENS: u64 = 16;
/// Engines cache whole blocks, of a power of two of tokens, and rarely of more than this.
const LARGEST_BLOCK: u64 = 128;
/// To lose this much of a prompt is a miss, however much of the conversation's own part was kept.
const LARGE_LOSS: f64 = 0.15;

pub(super) struct Miss {
    pub reason: CacheMiss,
    /// The share of the prompt that was read again for that reason.
    pub share: f64,
}

/// `previous` is the turn that the request continues.
pub(super) fn miss(
    history: History,
    size: Size,
    previous: Option<Turn>,
    record: &Record,
    arrived: Instant,
) -> Option<Miss> {
    read_ms(record)?;
    // Before a pool, another proxy may have seen the turns, and another engine may have kept them.
    let sees_all = record.scope == Some(Scope::Engine);
    let unshared = unshared(history, size, previous, record);
    let (reason, share) = match history {
        History::Changed(_) if !had_last_prompt(previous, record) => (CacheMiss::PromptChanged, unshared),
        History::Skipped if sees_all && !had_unseen_turns(size, previous, record) => {
            (CacheMiss::ServedElsewhere, unshared)
        }
        History::Intact if sees_all => (CacheMiss::NotKept, not_kept(previous?, record, arrived)?),
        _ => return None,
    };
    (share > 0.0).then_some(Miss { reason, share })
}

/// By when the server is known to have read the prompt. One that refused it, or still had it queued, read nothing.
pub(super) fn read_ms(record: &Record) -> Option<f64> {
    record.ttft_ms.or(record.completion_ms)
}

/// The share of the prompt that was history, and had to be read although no cache was at fault.
///
/// Bytes tell that only roughly, since tools and prose differ in their bytes to a token. So the server's counts come first.
fn unshared(history: History, size: Size, previous: Option<Turn>, record: &Record) -> f64 {
    let bytes = size.history_end.saturating_sub(size.reusable) as f64;
    let counts = record.input_tokens.zip(record.cached_tokens).filter(|&(input, _)| input > 0 && bytes > 0.0);
    let Some((input, cached)) = counts else { return bytes / size.bytes as f64 };
    let read = input.saturating_sub(cached) as f64;
    let tokens = match (history, previous.and_then(|turn| turn.end?.input_tokens)) {
        // But for that change, the last turn's whole prompt would have been there.
        (History::Changed(PromptPart::Tools | PromptPart::System), Some(earlier)) => {
            read.min(u64::from(earlier).saturating_sub(cached) as f64)
        }
        _ => read * bytes / size.bytes.saturating_sub(size.reusable).max(1) as f64,
    };
    (tokens / input as f64).min(1.0)
}

/// How many tokens of the last turn's prompt the server did not have, beyond what rounding explains.
fn lost_tokens(previous: Option<Turn>, record: &Record) -> Option<u64> {
    let (earlier, cached) = (u64::from(previous?.end?.input_tokens?), record.cached_tokens?);
    let block = 1 << cached.trailing_zeros().min(LARGEST_BLOCK.ilog2());
    let lost = earlier.saturating_sub(cached);
    Some(if lost < block + TEMPLATE_TOKENS { 0 } else { lost })
}

/// So the change was in something that the server does not show the model, or was too small to matter.
pub(super) fn had_last_prompt(previous: Option<Turn>, record: &Record) -> bool {
    record.cached_tokens > Some(0) && lost_tokens(previous, record) == Some(0)
}

/// So the replicas share a cache. Only the counts of a turn that we saw can show that, since bytes are too rough.
fn had_unseen_turns(size: Size, previous: Option<Turn>, record: &Record) -> bool {
    let (Some(cached), Some(input)) = (record.cached_tokens, record.input_tokens) else { return false };
    let seen = previous
        .and_then(|turn| turn.end)
        .and_then(|end| Some(u64::from(end.input_tokens?) + u64::from(end.output_tokens?)));
    let is_more_than_seen = seen.is_some_and(|seen| cached > seen + TEMPLATE_TOKENS);
    let halfway = (size.reusable + size.history_end) as f64 / 2.0 / size.bytes as f64;
    is_more_than_seen && cached as f64 >= halfway * input as f64
}

fn not_kept(previous: Turn, record: &Record, arrived: Instant) -> Option<f64> {
    let end = previous.end.filter(|end| end.read_at.is_some_and(|at| at <= arrived))?;
    // A server that cuts a long history down to its context reads something else each turn, whatever its cache kept.
    if record.repeats.is_none() && record.input_tokens? <= end.input_tokens?.into() {
        return None;
    }
    let lost = lost_tokens(Some(previous), record).filter(|&lost| lost > 0)? as f64;
    // An engine that drops a conversation often keeps the system prompt, which all share. That may be most of the prompt.
    let own_share = 1.0 - previous.head.bytes as f64 / previous.bytes? as f64;
    let is_far_less = lost >= f64::from(end.input_tokens?) * LARGE_LOSS.min(own_share / 2.0);
    is_far_less.then_some((lost / record.input_tokens? as f64).min(1.0))
}
