//! One request's output on its way to being counted. This runs on forwarding threads, so nothing here waits.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::queue::{CountJob, TokenizerQueue};
use super::search::{CountMethod, SearchState};
use crate::exchange::{OnCounted, TextCount};
use crate::observe::Loss;

/// Waking the tokenizer's thread costs more than counting one event, so text goes to it in pieces
/// of about this size. Most replies are shorter, and go once.
const PIECE_BYTES: usize = 2 << 10;
/// Without a local tokenizer the whole text is kept until the end. Beyond this size, the count is dropped.
const MAX_WHOLE_TEXT_BYTES: usize = 1 << 20;

enum CountMode {
    /// A local tokenizer was ready at the start, and is sent the text in pieces.
    InPieces(Arc<CountJob>),
    /// The engine will count, or the search has not ended.
    AtTheEnd,
    /// There was too much text to keep, so the request gets no count.
    Dropped,
}

/// Collects a reply's text, and queues it for the tokenizer.
pub(super) struct TextBuffer {
    queue: TokenizerQueue,
    background: Handle,
    search: watch::Receiver<SearchState>,
    mode: CountMode,
    /// The text that has not been queued yet, by choice.
    pending: Vec<Vec<u8>>,
    pending_bytes: usize,
}

impl TextBuffer {
    pub fn new(search: watch::Receiver<SearchState>, queue: TokenizerQueue, background: Handle) -> Option<Self> {
        let mode = match &*search.borrow() {
            SearchState::Unavailable => return None,
            SearchState::Ready(CountMethod::Local(vocabulary)) => {
                CountMode::InPieces(CountJob::new(vocabulary.clone()))
            }
            SearchState::Ready(CountMethod::Remote(_)) | SearchState::Searching => CountMode::AtTheEnd,
        };
        Some(Self { queue, background, search, mode, pending: Vec::new(), pending_bytes: 0 })
    }

    fn drop_count(&mut self) {
        self.mode = CountMode::Dropped;
        self.pending = Vec::new();
    }
}

impl TextCount for TextBuffer {
    fn push(&mut self, choice: usize, text: &[u8]) {
        if self.pending.len() <= choice {
            self.pending.resize_with(choice + 1, Vec::new);
        }
        let pending = &mut self.pending[choice];
        match &self.mode {
            CountMode::Dropped => {}
            CountMode::InPieces(job) if pending.len() + text.len() > PIECE_BYTES => {
                let piece = [pending, text].concat();
                self.pending_bytes -= pending.len();
                pending.clear();
                match self.queue.try_acquire(piece.len()) {
                    Some(permit) => self.queue.add(permit, job, choice, piece),
                    None => self.drop_count(),
                }
            }
            CountMode::AtTheEnd if self.pending_bytes + text.len() > MAX_WHOLE_TEXT_BYTES => self.drop_count(),
            CountMode::InPieces(_) | CountMode::AtTheEnd => {
                pending.extend_from_slice(text);
                self.pending_bytes += text.len();
            }
        }
    }

    fn finish(self: Box<Self>, has_usage: bool, callback: OnCounted) {
        let Self { queue, background, mut search, mode, pending, pending_bytes } = *self;
        // The engine has already said how many tokens it made, so asking it would only add load.
        if has_usage && matches!(*search.borrow(), SearchState::Ready(CountMethod::Remote(_))) {
            return callback(Ok(None));
        }
        // A record with usage does not need our count, so under load it leaves the queue to those that do.
        if matches!(mode, CountMode::Dropped) || (has_usage && queue.has_backlog()) {
            return callback(Err(Loss::TokenizerQueueFull));
        }
        let Some(permit) = queue.try_acquire(pending_bytes) else {
            return callback(Err(Loss::TokenizerQueueFull));
        };
        if let CountMode::InPieces(job) = mode {
            return queue.finish(permit, job, pending, callback);
        }
        background.spawn(async move {
            let _ = search.wait_for(|state| !matches!(state, SearchState::Searching)).await;
            let state = search.borrow().clone();
            match state {
                SearchState::Ready(CountMethod::Local(vocabulary)) => {
                    queue.finish(permit, CountJob::new(vocabulary), pending, callback);
                }
                SearchState::Ready(CountMethod::Remote(remote)) if !has_usage => {
                    queue.finish_with(permit, remote.count(&pending).await.map(Some), callback);
                }
                _ => queue.finish_with(permit, Ok(None), callback),
            }
        });
    }
}
