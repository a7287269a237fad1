//! One request's output on its way to being counted. This runs on forwarding threads, so nothing here waits.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::engine::RemoteTokenizer;
use super::queue::{CountJob, TokenizerQueue};
use super::search::{CountMethod, SearchState};
use super::server::LazySearch;
use crate::exchange::{OnCounted, ServerCount, TextCount};
use crate::observe::Loss;

/// Waking the tokenizer's thread costs more than counting one event, so text goes to it in pieces
/// of about this size. Most replies are shorter, and go once.
const PIECE_BYTES: usize = 2 << 10;
/// Without a local tokenizer the whole text is kept until the end. Beyond this size, the count is dropped.
const MAX_WHOLE_TEXT_BYTES: usize = 1 << 20;
/// The limit on such text of all open replies together. A small container gets a sixteenth of its memory.
const MAX_HELD_BYTES: u64 = 64 << 20;

/// What all buffers share.
pub(super) struct BufferContext {
    pub queue: TokenizerQueue,
    background: Handle,
    /// A permit for each byte that may be held until a reply's end.
    room: Arc<Semaphore>,
}

impl BufferContext {
    pub fn new(queue: TokenizerQueue, background: Handle, memory_limit: Option<u64>) -> Self {
        let bytes = memory_limit.map_or(MAX_HELD_BYTES, |limit| MAX_HELD_BYTES.min(limit / 16));
        Self { queue, background, room: Arc::new(Semaphore::new(bytes as usize)) }
    }
}

enum CountMode {
    /// A local tokenizer was ready at the start, and is sent the text in pieces.
    InPieces(Arc<CountJob>),
    /// The engine will count, or no way has been found yet. It holds the room that the text takes.
    AtTheEnd(Option<OwnedSemaphorePermit>),
    /// There was too much text to keep, so the request gets no count.
    Dropped,
}

/// Collects a reply's text, and queues it for the tokenizer.
pub(super) struct TextBuffer {
    context: Arc<BufferContext>,
    search: watch::Receiver<SearchState>,
    /// With `--tokenizer server`, which does nothing for a reply that has a count.
    lazy_search: Option<Arc<LazySearch>>,
    mode: CountMode,
    /// The text that has not been queued yet, by choice.
    pending: Vec<Vec<u8>>,
    pending_bytes: usize,
}

impl TextBuffer {
    pub fn new(search: watch::Receiver<SearchState>, context: Arc<BufferContext>) -> Self {
        let mode = match &*search.borrow() {
            SearchState::Ready(CountMethod::Local(vocabulary)) => {
                CountMode::InPieces(CountJob::new(vocabulary.clone()))
            }
            _ => CountMode::AtTheEnd(None),
        };
        Self { context, search, lazy_search: None, mode, pending: Vec::new(), pending_bytes: 0 }
    }

    pub fn lazy(search: Arc<LazySearch>, context: Arc<BufferContext>) -> Self {
        Self { lazy_search: Some(search.clone()), ..Self::new(search.subscribe(), context) }
    }

    fn drop_count(&mut self) {
        self.mode = CountMode::Dropped;
        self.pending = Vec::new();
    }

    /// Makes sure that `bytes` of text may be held. Room is taken a piece at a time, so most events take no lock.
    fn make_room(&mut self, bytes: usize) -> bool {
        let CountMode::AtTheEnd(held) = &mut self.mode else { return true };
        let missing = bytes.saturating_sub(held.as_ref().map_or(0, OwnedSemaphorePermit::num_permits));
        if missing == 0 {
            return true;
        }
        if bytes > MAX_WHOLE_TEXT_BYTES {
            return false;
        }
        let pieces = missing.next_multiple_of(PIECE_BYTES) as u32;
        let Ok(more) = self.context.room.clone().try_acquire_many_owned(pieces) else { return false };
        match held {
            Some(held) => held.merge(more),
            None => *held = Some(more),
        }
        true
    }

    fn is_count_wanted(&self, has_usage: bool) -> bool {
        match &*self.search.borrow() {
            SearchState::Dormant | SearchState::Unavailable | SearchState::GivenUp => false,
            // The engine has already said how many tokens it made, so asking it would only add load.
            SearchState::Ready(CountMethod::Remote(_)) => !has_usage,
            SearchState::Ready(CountMethod::Local(_)) | SearchState::Searching => {
                !has_usage || self.lazy_search.is_none()
            }
        }
    }
}

impl TextCount for TextBuffer {
    fn push(&mut self, choice: usize, text: &[u8]) {
        if !self.make_room(self.pending_bytes + text.len()) {
            return self.drop_count();
        }
        if self.pending.len() <= choice {
            self.pending.resize_with(choice + 1, Vec::new);
        }
        let (pending, queue) = (&mut self.pending[choice], &self.context.queue);
        match &self.mode {
            CountMode::Dropped => {}
            CountMode::InPieces(job) if pending.len() + text.len() > PIECE_BYTES => {
                let piece = [pending, text].concat();
                self.pending_bytes -= pending.len();
                pending.clear();
                match queue.try_acquire(piece.len()) {
                    Some(permit) => queue.add(permit, job, choice, piece),
                    None => self.drop_count(),
                }
            }
            CountMode::InPieces(_) | CountMode::AtTheEnd(_) => {
                pending.extend_from_slice(text);
                self.pending_bytes += text.len();
            }
        }
    }

    fn will_count(&self) -> bool {
        !matches!(self.mode, CountMode::Dropped) && matches!(*self.search.borrow(), SearchState::Ready(_))
    }

    fn finish(self: Box<Self>, server_count: ServerCount, callback: OnCounted) {
        if let (Some(search), ServerCount::Lacking) = (&self.lazy_search, server_count) {
            search.wake();
        }
        let has_usage = server_count == ServerCount::Reported;
        if !self.is_count_wanted(has_usage) {
            return callback(Ok(None));
        }
        let Self { context, mut search, lazy_search, mode, pending, pending_bytes } = *self;
        // A record with usage does not need our count, so under load it leaves the queue to those that do.
        if matches!(mode, CountMode::Dropped) || (has_usage && context.queue.has_backlog()) {
            return callback(Err(Loss::TokenizerQueueFull));
        }
        let Some(permit) = context.queue.try_acquire(pending_bytes) else {
            return callback(Err(Loss::TokenizerQueueFull));
        };
        if let CountMode::InPieces(job) = mode {
            return context.queue.finish(permit, job, pending, callback);
        }
        let queue = context.queue.clone();
        context.background.spawn(async move {
            let search_ended = async { drop(search.wait_for(|state| !matches!(state, SearchState::Searching)).await) };
            queue.unless_cancelled(search_ended).await;
            let state = search.borrow().clone();
            match state {
                SearchState::Ready(CountMethod::Local(vocabulary)) => {
                    queue.finish(permit, CountJob::new(vocabulary), pending, callback);
                }
                SearchState::Ready(CountMethod::Remote(remote)) if !has_usage => {
                    let count = queue.unless_cancelled(ask_engine(&remote, &pending, lazy_search)).await;
                    queue.finish_with(permit, count.unwrap_or(Err(Loss::TokenizerQueueFull)).map(Some), callback);
                }
                _ => queue.finish_with(permit, Ok(None), callback),
            }
        });
    }
}

async fn ask_engine(remote: &RemoteTokenizer, texts: &[Vec<u8>], search: Option<Arc<LazySearch>>) -> Result<u64, Loss> {
    let count = remote.count(texts).await;
    match (search, count) {
        (Some(search), _) if remote.keeps_failing() => search.engine_stopped_counting(),
        (Some(search), Ok(1..)) => search.engine_counted(),
        _ => {}
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn all_open_replies_share_a_sixteenth_of_the_memory_and_give_it_back() {
        let context = Arc::new(BufferContext::new(TokenizerQueue::start().unwrap(), Handle::current(), Some(16 << 20)));
        let holding = |kib| {
            let mut buffer = TextBuffer::new(watch::channel(SearchState::Dormant).1, context.clone());
            (0..kib).for_each(|_| buffer.push(0, &[b'a'; 1 << 10]));
            buffer
        };
        let held_kib = |buffer: &TextBuffer| buffer.pending.concat().len() >> 10;
        let first = holding(600);
        assert_eq!([&first, &holding(600), &holding(400)].map(held_kib), [600, 0, 400]);
        drop(first);
        assert_eq!(held_kib(&holding(1000)), 1000);
    }
}
