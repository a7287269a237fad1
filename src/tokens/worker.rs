//! The thread that runs tokenizers, and the bounded queue in front of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

use super::{Counted, RunningCount, Vocabulary};
use crate::observe::Loss;
use crate::support::sync::lock;
use crate::support::threads::{Share, spawn_background};

/// Text waiting to be counted, here or by the server. Beyond it, counts are given up.
const MAX_QUEUED_BYTES: usize = 16 << 20;
/// With this much waiting, a record that has the server's count does not queue for ours.
const BACKLOG: usize = 4 << 20;
/// What a waiting request holds besides its text.
const OVERHEAD: usize = 2 << 10;

/// One request's count so far, by choice. `None` once the tokenizer has failed on it.
pub(super) struct Job {
    vocabulary: Arc<Vocabulary>,
    choices: Mutex<Option<Vec<RunningCount>>>,
    is_given_up: AtomicBool,
}

impl Job {
    pub fn new(vocabulary: Arc<Vocabulary>) -> Arc<Self> {
        Arc::new(Self { vocabulary, choices: Mutex::new(Some(Vec::new())), is_given_up: false.into() })
    }

    /// Its pieces in the queue are then skipped, which makes room for other requests at once.
    pub fn give_up(&self) {
        self.is_given_up.store(true, Relaxed);
    }

    fn add(&self, choice: usize, text: &[u8]) {
        let mut state = lock(&self.choices);
        *state = state.take().filter(|_| !self.is_given_up.load(Relaxed)).and_then(|mut choices| {
            choices.resize_with(choices.len().max(choice + 1), RunningCount::default);
            unless_it_panics(|| choices[choice].add(&self.vocabulary, text))?;
            Some(choices)
        });
    }

    fn finish(&self, rest: &[Vec<u8>]) -> Option<u64> {
        let mut choices = lock(&self.choices).take()?;
        choices.resize_with(rest.len(), RunningCount::default);
        unless_it_panics(|| {
            choices.into_iter().zip(rest).map(|(count, rest)| count.finish(&self.vocabulary, rest)).sum()
        })
    }
}

fn unless_it_panics<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()?
}

/// Room in the queue, given back when this is dropped.
pub(super) struct Room {
    bytes: usize,
    queued: Arc<AtomicUsize>,
}

impl Drop for Room {
    fn drop(&mut self) {
        self.queued.fetch_sub(self.bytes, Relaxed);
    }
}

#[derive(Clone)]
pub(super) struct Worker {
    tasks: Sender<Box<dyn FnOnce() + Send>>,
    queued: Arc<AtomicUsize>,
    has_given_up: Arc<AtomicBool>,
}

impl Worker {
    /// One long-lived thread, because a tokenizer's word cache belongs to its thread.
    pub fn start() -> std::io::Result<Self> {
        let (tasks, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        spawn_background("tokenizer", Share::Least, || queue.into_iter().for_each(|task| task()))?;
        Ok(Self { tasks, queued: Arc::default(), has_given_up: Arc::default() })
    }

    pub fn reserve(&self, text_bytes: usize) -> Option<Room> {
        let bytes = text_bytes + OVERHEAD;
        self.queued
            .fetch_update(Relaxed, Relaxed, |queued| Some(queued + bytes).filter(|&queued| queued <= MAX_QUEUED_BYTES))
            .ok()?;
        Some(Room { bytes, queued: self.queued.clone() })
    }

    pub fn is_idle(&self) -> bool {
        self.queued.load(Relaxed) == 0
    }

    pub fn has_backlog(&self) -> bool {
        self.queued.load(Relaxed) > BACKLOG
    }

    /// Every waiting request then gets its answer at once, without a count.
    pub fn give_up(&self) {
        self.has_given_up.store(true, Relaxed);
    }

    pub fn add(&self, room: Room, job: Arc<Job>, choice: usize, text: Vec<u8>) {
        self.run(room, move |has_given_up| {
            if !has_given_up {
                job.add(choice, &text);
            }
        });
    }

    pub fn finish(&self, room: Room, job: Arc<Job>, rest: Vec<Vec<u8>>, counted: Counted) {
        self.run(room, move |has_given_up| {
            let count = || job.finish(&rest).map(Some).ok_or(Loss::TokenizerFailed);
            counted(if has_given_up { Err(Loss::TokenizerQueueFull) } else { count() })
        });
    }

    fn run(&self, room: Room, task: impl FnOnce(bool) + Send + 'static) {
        let has_given_up = self.has_given_up.clone();
        // The thread lives as long as any sender.
        let _ = self.tasks.send(Box::new(move || {
            task(has_given_up.load(Relaxed));
            drop(room);
        }));
    }
}
