//! The sink that links each request to its conversation, and writes the conclusions into its record.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::keys::Keys;
use super::link::{History, Link, SPREAD_FOR};
use super::memory::{Memory, TurnEnd};
use super::miss::{had_last_prompt, miss, read_ms};
use crate::exchange::{Ledger, OpenRequest, Sink, Update, Watcher};
use crate::observe::hash_of;
use crate::record::{CacheMiss, Record, format_id};
use crate::support::threads::lock;

#[derive(Clone)]
pub struct ConversationMonitor {
    memory: Arc<Mutex<Memory>>,
    ledger: Arc<Ledger>,
}

impl ConversationMonitor {
    pub fn new(ledger: Arc<Ledger>) -> Self {
        Self { memory: Arc::default(), ledger }
    }
}

impl Sink for ConversationMonitor {
    fn watch(&self, request: &Arc<OpenRequest>) -> Option<Box<dyn Watcher>> {
        Some(Box::new(TurnWatcher { monitor: self.clone(), id: request.id, arrived: request.arrived, link: None }))
    }
}

struct TurnWatcher {
    monitor: ConversationMonitor,
    id: u64,
    arrived: Instant,
    link: Option<Link>,
}

impl Watcher for TurnWatcher {
    fn update(&mut self, update: Update<'_>, now: Instant) {
        if let Update::Prompt(prompt) = update {
            self.link = Some(lock(&self.monitor.memory).link(self.id, &Keys::new(prompt), now));
        }
    }

    fn annotate(&self, record: &mut Record) {
        let Some(Link { conversation, continues, repeats, history, size }) = self.link else { return };
        record.conversation = Some(format_id(conversation));
        record.continues = continues.map(format_id);
        record.repeats = repeats.map(format_id);
        let Some(size) = size else { return };
        record.prompt_bytes = Some(size.bytes);
        record.reusable_share = Some(round_share(size.reusable as f64 / size.bytes as f64));
        record.reuses = size.reuses.map(format_id);

        let previous = continues.and_then(|id| lock(&self.monitor.memory).turns.get(id));
        // A turn that a tap missed did not go elsewhere.
        let since = previous.map_or(self.arrived.checked_sub(SPREAD_FOR), |turn| Some(turn.arrived));
        if history == History::Skipped && !self.monitor.ledger.has_seen_all_since(since.unwrap_or(self.arrived)) {
            return;
        }
        let Some(miss) = miss(history, size, previous, record, self.arrived) else { return };
        record.cache_miss = Some(miss.reason);
        record.reread_share = Some(round_share(miss.share));
        if let History::Changed(part) = history {
            record.changed_part = Some(part);
        }
    }

    fn finish(self: Box<Self>, record: &Record) {
        let Some(link) = self.link else { return };
        let after = |ms: f64| self.arrived + Duration::from_secs_f64(ms / 1e3);
        let end = TurnEnd {
            at: after(record.duration_ms),
            is_answered: record.outcome.is_success(),
            read_at: read_ms(record).map(after),
            input_tokens: record.input_tokens.and_then(|tokens| tokens.try_into().ok()),
            output_tokens: record.output_tokens.and_then(|tokens| tokens.try_into().ok()),
        };
        let mut memory = lock(&self.monitor.memory);
        if link.history == History::IntactButForSettings
            && let Some(previous) = link.continues.and_then(|id| memory.turns.get(id))
            && had_last_prompt(Some(previous), record)
        {
            memory.ignore_settings_after(&previous);
        }
        let Some(mut turn) = memory.turns.get(self.id) else { return };
        if record.cache_miss == Some(CacheMiss::ServedElsewhere) && link.continues.is_some() {
            memory.note_spread(&turn);
        }
        turn.end = Some(end);
        memory.turns.insert(self.id, turn);
        if let Some(response) = record.response_id.as_ref().filter(|_| record.api == "responses") {
            memory.name_response(hash_of(response.as_bytes()), self.id);
        }
    }
}

/// Fine enough to tell one token in a million.
fn round_share(share: f64) -> f64 {
    (share * 1e6).round() / 1e6
}
