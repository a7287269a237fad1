//! A bounded queue of lines in front of a thread that may block.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use crate::support::threads::{Share, spawn_background};

/// About 10,000 records.
const MAX_QUEUED_BYTES: usize = 8 << 20;

/// Waking a thread for each line costs more than writing it, so lines that come sooner go together.
const PAUSE: Duration = Duration::from_millis(100);
/// After a batch this large there is no time to pause.
const LARGE_BATCH: usize = 64 << 10;

enum Message {
    Line(Vec<u8>),
    Flush(Sender<()>),
}

#[derive(Clone)]
pub struct Lines {
    queue: Sender<Message>,
    queued_bytes: Arc<AtomicUsize>,
}

impl Lines {
    /// `write` gets one or more whole lines at a time, and deals with its own errors.
    pub fn start(thread_name: &str, mut write: impl FnMut(&[u8]) + Send + 'static) -> io::Result<Self> {
        let (queue, messages) = mpsc::channel();
        let lines = Self { queue, queued_bytes: Arc::default() };
        let queued_bytes = lines.queued_bytes.clone();
        spawn_background(thread_name, Share::Equal, move || {
            while let Ok(first) = messages.recv() {
                let (mut batch, mut waiting) = (Vec::new(), Vec::new());
                for message in std::iter::once(first).chain(messages.try_iter()) {
                    match message {
                        Message::Line(line) => batch.extend(line),
                        Message::Flush(flushed) => waiting.push(flushed),
                    }
                    if batch.len() >= LARGE_BATCH {
                        break;
                    }
                }
                if !batch.is_empty() {
                    write(&batch);
                }
                queued_bytes.fetch_sub(batch.len(), Relaxed);
                drop(waiting);
                if batch.len() < LARGE_BATCH {
                    std::thread::sleep(PAUSE);
                }
            }
        })?;
        Ok(lines)
    }

    /// Returns false if the queue is full and the line is lost.
    pub fn push(&self, line: Vec<u8>) -> bool {
        let with_line = |queued: usize| Some(queued + line.len()).filter(|&queued| queued <= MAX_QUEUED_BYTES);
        self.queued_bytes.fetch_update(Relaxed, Relaxed, with_line).is_ok()
            && self.queue.send(Message::Line(line)).is_ok()
    }

    /// Blocks until all earlier lines are written, or for `patience`. Returns whether they were.
    pub fn flush(&self, patience: Duration) -> bool {
        let (flushed, wait) = mpsc::channel();
        let _ = self.queue.send(Message::Flush(flushed));
        wait.recv_timeout(patience) != Err(RecvTimeoutError::Timeout)
    }
}
