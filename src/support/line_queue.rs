//! A bounded queue of lines in front of a thread that may block.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use crate::support::threads::{Priority, spawn_background};

/// About 10,000 records.
const MAX_QUEUED_BYTES: usize = 8 << 20;

/// Waking a thread for each line costs more than writing it, so the thread sleeps this long
/// after each batch, and the lines that arrive meanwhile are written together.
const BATCH_INTERVAL: Duration = Duration::from_millis(100);
/// A batch ends at this size. More lines are then likely to be waiting, so the thread does not sleep.
const FULL_BATCH_BYTES: usize = 64 << 10;

enum QueueItem {
    Line(Vec<u8>),
    /// The sender is dropped once all earlier lines are written, which wakes its receiver.
    Flush(Sender<()>),
}

#[derive(Clone)]
pub struct Lines {
    queue: Sender<QueueItem>,
    queued_bytes: Arc<AtomicUsize>,
}

impl Lines {
    /// `write` gets one or more whole lines at a time, and deals with its own errors.
    pub fn start(thread_name: &str, write: impl FnMut(&[u8]) + Send + 'static) -> io::Result<Self> {
        let (queue, items) = mpsc::channel();
        let lines = Self { queue, queued_bytes: Arc::default() };
        let queued_bytes = lines.queued_bytes.clone();
        spawn_background(thread_name, Priority::Normal, move || write_batches(&items, &queued_bytes, write))?;
        Ok(lines)
    }

    /// Returns false if the queue is full and the line is lost.
    pub fn push(&self, line: Vec<u8>) -> bool {
        let add_if_it_fits = |queued: usize| (queued + line.len() <= MAX_QUEUED_BYTES).then_some(queued + line.len());
        if self.queued_bytes.fetch_update(Relaxed, Relaxed, add_if_it_fits).is_err() {
            return false;
        }
        self.queue.send(QueueItem::Line(line)).is_ok()
    }

    /// Blocks until all earlier lines are written, or for `timeout`. Returns whether they were.
    pub fn flush(&self, timeout: Duration) -> bool {
        let (flushed, wait) = mpsc::channel();
        let _ = self.queue.send(QueueItem::Flush(flushed));
        wait.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout)
    }
}

fn write_batches(items: &Receiver<QueueItem>, queued_bytes: &AtomicUsize, mut write: impl FnMut(&[u8])) {
    while let Ok(first) = items.recv() {
        let mut batch = Vec::new();
        let mut flushes = Vec::new();
        for item in std::iter::once(first).chain(items.try_iter()) {
            match item {
                QueueItem::Line(line) => batch.extend(line),
                QueueItem::Flush(flushed) => flushes.push(flushed),
            }
            if batch.len() >= FULL_BATCH_BYTES {
                break;
            }
        }
        if !batch.is_empty() {
            write(&batch);
        }
        queued_bytes.fetch_sub(batch.len(), Relaxed);
        drop(flushes);
        if batch.len() < FULL_BATCH_BYTES {
            std::thread::sleep(BATCH_INTERVAL);
        }
    }
}
