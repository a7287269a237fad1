//! Where every request ends: its record goes to the log, the live page and the metrics.

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::observe::{Loss, Observation};
use crate::record::Outcome;
use crate::sink::live::Recent;
use crate::sink::prometheus::{Meter, Metrics};
use crate::support::line_queue::Lines;
use crate::support::log_file::LogFile;
use crate::support::logging::Throttle;
use crate::support::sync::lock;

/// Each reason for `unmeasured` is logged once, up to this many.
const MAX_EXPLANATIONS: usize = 32;

pub(super) struct Recorder {
    log: Option<Lines>,
    metrics: Arc<Metrics>,
    recent: Arc<Recent>,
    explained: Mutex<HashSet<String>>,
    advised_on_tokens: AtomicBool,
}

impl Recorder {
    pub fn new(request_log: Option<&Path>, metrics: Arc<Metrics>, recent: Arc<Recent>) -> Result<Self, String> {
        let log = request_log.map(|path| {
            open_log(path, metrics.clone())
                .map_err(|error| format!("--request-log: can't append to {path:?}: {error}; give a file in a writable folder, or - for stdout"))
        });
        Ok(Self {
            log: log.transpose()?,
            metrics,
            recent,
            explained: Mutex::default(),
            advised_on_tokens: false.into(),
        })
    }

    pub fn record(&self, observation: Observation, tokenizer_tokens: Option<u64>, meter: Meter) {
        let unreadable = observation.unreadable().map(String::from);
        let record = observation.into_record(tokenizer_tokens);
        if let Some(why) = unreadable {
            self.explain_once(format!("a reply on the {} API passed unmeasured, because {why}", record.api));
        }
        if record.outcome == Outcome::Completed
            && record.output_tokens.is_none()
            && !self.advised_on_tokens.swap(true, Relaxed)
        {
            tracing::warn!(
                "a reply had no usage and was not tokenized, so it has no ITL or tokens per second; to get token \
                 counts, start with --tokenizer auto or --tokenizer FILE, or have clients set stream_options.include_usage"
            );
        }
        if self.log.as_ref().is_some_and(|log| !log.push(record.to_line())) {
            self.metrics.lost(Loss::RequestLogQueueFull);
        }
        self.recent.add(&record);
        meter.record(&record);
    }

    fn explain_once(&self, explanation: String) {
        let mut explained = lock(&self.explained);
        if explained.len() < MAX_EXPLANATIONS && !explained.contains(&explanation) {
            tracing::warn!("{explanation}");
            explained.insert(explanation);
        }
    }

    pub fn flush(&self, patience: Duration) {
        if self.log.as_ref().is_some_and(|log| !log.flush(patience)) {
            tracing::warn!("the last records are lost, as nothing reads --request-log");
        }
    }
}

fn open_log(path: &Path, metrics: Arc<Metrics>) -> std::io::Result<Lines> {
    static FAILED: Throttle = Throttle::new();
    let mut file = LogFile::open(path)?;
    Lines::start("request-log", move |mut lines: &[u8]| {
        if let Err(error) = file.append(&mut lines) {
            memchr::memchr_iter(b'\n', lines).for_each(|_| metrics.lost(Loss::RequestLogWriteFailed));
            FAILED.warn(format_args!("records are being lost, as --request-log can't be written: {error}"));
        }
    })
}
