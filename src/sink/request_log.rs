//! `--request-log`: one line of JSON for each record. A full disk loses lines, and never holds up traffic.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::exchange::{Finished, Ledger, Sink};
use crate::observe::Loss;
use crate::support::line_queue::Lines;
use crate::support::log_file::LogFile;
use crate::support::logging::Throttle;

pub struct RequestLog {
    queue: Lines,
    ledger: Arc<Ledger>,
}

impl RequestLog {
    pub fn start(mut file: LogFile, ledger: Arc<Ledger>) -> io::Result<Self> {
        static FAILED: Throttle = Throttle::new();
        let losses = ledger.clone();
        let queue = Lines::start("request-log", move |mut lines: &[u8]| {
            if let Err(error) = file.append(&mut lines) {
                // What is left in `lines` was not written.
                memchr::memchr_iter(b'\n', lines).for_each(|_| losses.count_loss(Loss::RequestLogWriteFailed));
                FAILED.warn(format_args!("records are being lost, as --request-log can't be written: {error}"));
            }
        })?;
        Ok(Self { queue, ledger })
    }
}

impl Sink for RequestLog {
    fn finished(&self, finished: &Finished<'_>) {
        if !self.queue.push(finished.record.to_line()) {
            self.ledger.count_loss(Loss::RequestLogQueueFull);
        }
    }

    fn catch_up(&self, timeout: Duration) {
        self.queue.flush(timeout);
    }

    fn flush(&self, timeout: Duration) {
        if !self.queue.flush(timeout) {
            tracing::warn!("the last records are lost, as nothing reads --request-log");
        }
    }
}
