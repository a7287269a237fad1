//! One request's output on its way to being counted. Nothing here waits.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use super::worker::{Job, Worker};
use super::{Counted, Method, Slot, State};
use crate::observe::Loss;

/// Text goes to the tokenizer's thread in pieces of about this size, so most replies go once.
const PIECE: usize = 2 << 10;
/// Text that must be kept whole is given up beyond this size.
const MAX_WHOLE_TEXT: usize = 1 << 20;
/// How long a record waits for a tokenizer that is still being looked for.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Count {
    worker: Worker,
    background: Handle,
    slot: Slot,
    /// Set if a local tokenizer is ready. Otherwise the text is kept whole until the end.
    job: Option<Arc<Job>>,
    /// By choice.
    pending: Vec<Vec<u8>>,
    pending_bytes: usize,
    lost: Option<Loss>,
}

impl Count {
    pub(super) fn new(slot: Slot, worker: Worker, background: Handle) -> Option<Self> {
        let job = match &*slot.borrow() {
            State::Unavailable => return None,
            State::Ready(Method::Local(vocabulary)) => Some(Job::new(vocabulary.clone())),
            State::Ready(Method::Remote(_)) | State::Searching => None,
        };
        Some(Self { worker, background, slot, job, pending: Vec::new(), pending_bytes: 0, lost: None })
    }

    pub fn push(&mut self, choice: usize, text: &[u8]) {
        if self.lost.is_some() {
            return;
        }
        if self.pending.len() <= choice {
            self.pending.resize_with(choice + 1, Vec::new);
        }
        let pending = &mut self.pending[choice];
        if let Some(job) = &self.job
            && pending.len() + text.len() > PIECE
        {
            let piece = [pending, text].concat();
            self.pending_bytes -= pending.len();
            pending.clear();
            match self.worker.reserve(piece.len()) {
                Some(room) => self.worker.add(room, job.clone(), choice, piece),
                None => self.give_up(Loss::TokenizerQueueFull),
            }
            return;
        }
        pending.extend_from_slice(text);
        self.pending_bytes += text.len();
        if self.job.is_none() && self.pending_bytes > MAX_WHOLE_TEXT {
            self.give_up(Loss::TokenizerQueueFull);
        }
    }

    fn give_up(&mut self, loss: Loss) {
        self.job.iter().for_each(|job| job.give_up());
        (self.lost, self.pending) = (Some(loss), Vec::new());
    }

    /// Calls `counted` exactly once, now or on another thread.
    pub fn finish(self, has_usage: bool, counted: Counted) {
        let Self { worker, background, mut slot, job, pending, pending_bytes, lost } = self;
        // The server is spared a question that it has already answered.
        if has_usage && matches!(*slot.borrow(), State::Ready(Method::Remote(_))) {
            return counted(Ok(None));
        }
        let is_worth_waiting_for = lost.is_none() && !(has_usage && worker.has_backlog());
        let Some(room) = worker.reserve(pending_bytes).filter(|_| is_worth_waiting_for) else {
            job.iter().for_each(|job| job.give_up());
            return counted(Err(lost.unwrap_or(Loss::TokenizerQueueFull)));
        };
        if let Some(job) = job {
            return worker.finish(room, job, pending, counted);
        }
        background.spawn(async move {
            let _ = tokio::time::timeout(PATIENCE, slot.wait_for(|state| !matches!(state, State::Searching))).await;
            let state = slot.borrow().clone();
            match state {
                State::Ready(Method::Local(vocabulary)) => worker.finish(room, Job::new(vocabulary), pending, counted),
                State::Ready(Method::Remote(remote)) if !has_usage => counted(remote.count(&pending).await.map(Some)),
                _ => counted(Ok(None)),
            }
        });
    }
}
