//! The thread that runs tokenizers, and the bounded queue in front of it.
//!
//! That thread has the lowest priority, so the kernel may suspend it for a long time at any point.
//! If it then held a mutex that a forwarding thread wanted, streams would wait as long. So it only
//! counts. The callbacks, which publish records and take the sinks' locks, run on a second thread
//! of normal priority.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::vocabulary::{ChunkedCounter, Vocabulary};
use crate::exchange::OnCounted;
use crate::observe::Loss;
use crate::support::threads::{Priority, lock, spawn_background};

/// The limit on text that waits to be counted, here or by the engine. Beyond it, counts are dropped.
const MAX_QUEUED_BYTES: usize = 16 << 20;
/// With this much waiting, a record that has the server's count does not queue for ours.
const BACKLOG_BYTES: usize = 4 << 20;
/// What a waiting request holds besides its text.
const OVERHEAD_BYTES: usize = 2 << 10;

/// One request's count so far.
pub(super) struct CountJob {
    vocabulary: Arc<Vocabulary>,
    /// By choice, or `None` once the tokenizer has failed. Only the tokenizer's thread locks this.
    choices: Mutex<Option<Vec<ChunkedCounter>>>,
}

impl CountJob {
    pub fn new(vocabulary: Arc<Vocabulary>) -> Arc<Self> {
        Arc::new(Self { vocabulary, choices: Mutex::new(Some(Vec::new())) })
    }

    fn add(&self, choice: usize, text: &[u8]) {
        let mut state = lock(&self.choices);
        let Some(choices) = state.as_mut() else { return };
        if choices.len() <= choice {
            choices.resize_with(choice + 1, ChunkedCounter::default);
        }
        if none_on_panic(|| choices[choice].add(&self.vocabulary, text)).is_none() {
            *state = None;
        }
    }

    /// `last_texts` has the end of each choice's text.
    fn finish(&self, last_texts: &[Vec<u8>]) -> Option<u64> {
        let mut choices = lock(&self.choices).take()?;
        choices.resize_with(last_texts.len(), ChunkedCounter::default);
        let mut total = 0;
        for (count, text) in choices.into_iter().zip(last_texts) {
            total += none_on_panic(|| count.finish(&self.vocabulary, text))?;
        }
        Some(total)
    }
}

/// The `tokenizers` crate can panic on a text, which must cost only that request's count.
fn none_on_panic<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()?
}

/// Reserves some bytes of the queue until it is dropped.
pub(super) struct QueuePermit {
    bytes: usize,
    queued_bytes: Arc<AtomicUsize>,
}

impl Drop for QueuePermit {
    fn drop(&mut self) {
        self.queued_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

enum CountTask {
    /// The reference is weak, so when a request drops its job, its queued pieces are skipped.
    Add {
        job: Weak<CountJob>,
        choice: usize,
        text: Vec<u8>,
    },
    Finish {
        job: Arc<CountJob>,
        last_texts: Vec<Vec<u8>>,
        callback: OnCounted,
    },
}

struct FinishedCount {
    count: Result<Option<u64>, Loss>,
    callback: OnCounted,
    /// Held until the callback has run, so that an idle queue means that every record is published.
    permit: QueuePermit,
}

#[derive(Clone)]
pub(super) struct TokenizerQueue {
    tasks: Sender<(CountTask, QueuePermit)>,
    tokenizer_thread: Thread,
    finished: Sender<FinishedCount>,
    queued_bytes: Arc<AtomicUsize>,
    is_cancelled: Arc<AtomicBool>,
    /// The same for tasks. It has a lock inside, so the tokenizer's thread must not look at it.
    cancellation: CancellationToken,
}

impl TokenizerQueue {
    /// The `tokenizers` crate keeps a cache for each thread, so one long-lived thread does all counting.
    pub fn start() -> io::Result<Self> {
        let (finished, finished_counts) = mpsc::channel();
        spawn_background("token-counts", Priority::Normal, || run_callbacks(finished_counts))?;

        let (tasks, queued_tasks) = mpsc::channel();
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let tokenizer = spawn_background("tokenizer", Priority::Lowest, {
            let finished = finished.clone();
            let is_cancelled = is_cancelled.clone();
            move || run_tasks(&queued_tasks, &finished, &is_cancelled)
        })?;
        Ok(Self {
            tasks,
            tokenizer_thread: tokenizer.thread().clone(),
            finished,
            queued_bytes: Arc::default(),
            is_cancelled,
            cancellation: CancellationToken::new(),
        })
    }

    /// `None` if the queue is too full for this much text.
    pub fn try_acquire(&self, text_bytes: usize) -> Option<QueuePermit> {
        let bytes = text_bytes + OVERHEAD_BYTES;
        let add_if_it_fits = |queued: usize| (queued + bytes <= MAX_QUEUED_BYTES).then_some(queued + bytes);
        self.queued_bytes.fetch_update(Relaxed, Relaxed, add_if_it_fits).ok()?;
        Some(QueuePermit { bytes, queued_bytes: self.queued_bytes.clone() })
    }

    pub fn is_idle(&self) -> bool {
        self.queued_bytes.load(Relaxed) == 0
    }

    pub fn has_backlog(&self) -> bool {
        self.queued_bytes.load(Relaxed) > BACKLOG_BYTES
    }

    /// From now on nothing is counted, so every waiting request gets its callback at once.
    pub fn cancel_all(&self) {
        self.is_cancelled.store(true, Relaxed);
        self.cancellation.cancel();
    }

    /// `None` if counting is cancelled first.
    pub async fn unless_cancelled<T>(&self, wait: impl Future<Output = T>) -> Option<T> {
        self.cancellation.run_until_cancelled(wait).await
    }

    pub fn add(&self, permit: QueuePermit, job: &Arc<CountJob>, choice: usize, text: Vec<u8>) {
        self.send(CountTask::Add { job: Arc::downgrade(job), choice, text }, permit);
    }

    pub fn finish(&self, permit: QueuePermit, job: Arc<CountJob>, last_texts: Vec<Vec<u8>>, callback: OnCounted) {
        self.send(CountTask::Finish { job, last_texts, callback }, permit);
    }

    /// Runs `callback` on the callbacks' thread, for a count that was settled without the tokenizer's.
    pub fn finish_with(&self, permit: QueuePermit, count: Result<Option<u64>, Loss>, callback: OnCounted) {
        let _ = self.finished.send(FinishedCount { count, callback, permit });
    }

    fn send(&self, task: CountTask, permit: QueuePermit) {
        // The thread runs for as long as there is a sender, so this can't fail.
        let _ = self.tasks.send((task, permit));
        self.tokenizer_thread.unpark();
    }
}

fn run_tasks(tasks: &Receiver<(CountTask, QueuePermit)>, finished: &Sender<FinishedCount>, is_cancelled: &AtomicBool) {
    while let Some((task, permit)) = next_task(tasks) {
        let is_cancelled = is_cancelled.load(Relaxed);
        match task {
            CountTask::Add { job, choice, text } => {
                if !is_cancelled && let Some(job) = job.upgrade() {
                    job.add(choice, &text);
                }
            }
            CountTask::Finish { job, last_texts, callback } => {
                let count = if is_cancelled {
                    Err(Loss::TokenizerQueueFull)
                } else {
                    job.finish(&last_texts).map(Some).ok_or(Loss::TokenizerFailed)
                };
                let _ = finished.send(FinishedCount { count, callback, permit });
            }
        }
    }
}

/// A blocking `recv` takes a mutex inside the channel that senders also take, so this parks instead.
/// Dropping the last sender does not unpark, and the timeout lets the thread notice that and end.
fn next_task<T>(tasks: &Receiver<T>) -> Option<T> {
    loop {
        match tasks.try_recv() {
            Ok(task) => return Some(task),
            Err(TryRecvError::Empty) => thread::park_timeout(Duration::from_secs(10)),
            Err(TryRecvError::Disconnected) => return None,
        }
    }
}

fn run_callbacks(finished_counts: Receiver<FinishedCount>) {
    for FinishedCount { count, callback, permit } in finished_counts {
        // One callback's panic must not end the thread that all later records depend on.
        let _ = catch_unwind(AssertUnwindSafe(|| callback(count)));
        drop(permit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Any text is one token.
    fn job() -> Arc<CountJob> {
        let file = r#"{"version": "1.0", "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}}"#;
        CountJob::new(Arc::new(Vocabulary::parse(file.as_bytes()).unwrap()))
    }

    /// The count, and the name of the thread that ran the callback.
    fn count_on(queue: &TokenizerQueue) -> (Result<Option<u64>, Loss>, String) {
        let (sender, result) = mpsc::channel();
        let callback = Box::new(move |count| sender.send((count, thread::current().name().unwrap().into())).unwrap());
        queue.finish(queue.try_acquire(4).unwrap(), job(), vec![b"text".to_vec()], callback);
        result.recv().unwrap()
    }

    #[test]
    fn callbacks_run_off_the_low_priority_thread_and_outlive_a_panic() {
        let queue = TokenizerQueue::start().unwrap();
        queue.finish(queue.try_acquire(0).unwrap(), job(), Vec::new(), Box::new(|_| panic!("in a sink")));
        assert_eq!(count_on(&queue), (Ok(Some(1)), "token-counts".into()));
    }

    #[test]
    fn a_cancelled_queue_still_runs_each_callback() {
        let queue = TokenizerQueue::start().unwrap();
        queue.cancel_all();
        assert_eq!(count_on(&queue).0, Err(Loss::TokenizerQueueFull));
    }

    #[test]
    fn a_full_queue_refuses_text_until_a_permit_is_dropped() {
        let queue = TokenizerQueue::start().unwrap();
        let permit = queue.try_acquire(MAX_QUEUED_BYTES - OVERHEAD_BYTES).unwrap();
        assert!(queue.has_backlog() && queue.try_acquire(0).is_none());
        drop(permit);
        assert!(queue.is_idle() && queue.try_acquire(0).is_some());
    }
}
