//! The sink that feeds the engine's timeline, and writes its conclusions into the records.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::requests::{Interruption, SentRequest};
use super::timeline::EngineTimeline;
use crate::exchange::{Ledger, OpenRequest, Sink, Update, Watcher};
use crate::record::{Outcome, Record, format_id, to_ms};
use crate::support::threads::lock;

/// The timeline needs to see only the silences, so output this soon after other output does not take the lock.
const RESOLUTION: Duration = Duration::from_millis(1);

/// Its conclusions hold only if it is shown all of one engine's requests. Clones share one timeline.
#[derive(Clone, Debug)]
pub struct InterferenceMonitor(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    ledger: Arc<Ledger>,
    timeline: Mutex<EngineTimeline>,
    origin: OnceLock<Instant>,
    /// Nanoseconds from `origin` until output is worth showing to the timeline again.
    next_output_due: AtomicU64,
}

impl InterferenceMonitor {
    pub fn new(ledger: Arc<Ledger>) -> Self {
        Self(Arc::new(Shared {
            ledger,
            timeline: Mutex::default(),
            origin: OnceLock::new(),
            next_output_due: 0.into(),
        }))
    }

    fn output(&self, gap: Option<Duration>, now: Instant) {
        let Shared { timeline, origin, next_output_due, .. } = &*self.0;
        let elapsed = now.saturating_duration_since(*origin.get_or_init(|| now));
        if elapsed.as_nanos() as u64 >= next_output_due.load(Relaxed) {
            next_output_due.store((elapsed + RESOLUTION).as_nanos() as u64, Relaxed);
            lock(timeline).output(gap, now);
        }
    }
}

impl Sink for InterferenceMonitor {
    fn watch(&self, request: &Arc<OpenRequest>) -> Option<Box<dyn Watcher>> {
        let (monitor, request) = (self.clone(), request.clone());
        Some(Box::new(RequestWatcher { monitor, request, stage: Stage::Uploading, longest_new_gap: None }))
    }
}

struct RequestWatcher {
    monitor: InterferenceMonitor,
    request: Arc<OpenRequest>,
    stage: Stage,
    /// Of the gaps in the present read.
    longest_new_gap: Option<Duration>,
}

#[derive(Clone, Copy)]
enum Stage {
    /// The engine can't work on a request that it does not have yet.
    Uploading,
    /// Output began before the upload had ended, so there is no telling when its prompt was read.
    Ignored,
    Sent,
    Ended(Interruption),
}

impl RequestWatcher {
    fn update_timeline(&mut self, update: Update<'_>, now: Instant) {
        let timeline = || lock(&self.monitor.0.timeline);
        let id = self.request.id;
        match update {
            Update::FirstOutput(_) => timeline().first_output(id, now),
            Update::Gap(gap) => self.longest_new_gap = self.longest_new_gap.max(Some(gap)),
            Update::Output => self.monitor.output(self.longest_new_gap.take(), now),
            Update::Done => timeline().done(id, now),
            Update::ProxyPaused(pause) => timeline().proxy_paused(now.checked_sub(pause).unwrap_or(now)..now),
            Update::ClientBlocked => timeline().requests.block(id, now),
            Update::ClientResumed { was_slow } => timeline().requests.resume(id, was_slow, now),
            Update::Ended(_) => self.stage = Stage::Ended(timeline().leave(id, now)),
            _ => {}
        }
    }
}

impl Watcher for RequestWatcher {
    fn update(&mut self, update: Update<'_>, now: Instant) {
        match (self.stage, update) {
            (Stage::Uploading, Update::FirstOutput(_)) => self.stage = Stage::Ignored,
            (Stage::Uploading, Update::RequestSent { bytes }) => {
                let is_streamed = self.request.description().stream;
                let sent = SentRequest { id: self.request.id, at: now, bytes, is_streamed };
                lock(&self.monitor.0.timeline).requests.add(sent);
                self.stage = Stage::Sent;
            }
            (Stage::Sent, _) => self.update_timeline(update, now),
            _ => {}
        }
    }

    fn annotate(&self, record: &mut Record) {
        let Stage::Ended(interruption) = self.stage else { return };
        // Missing packets look like a silence of the engine.
        if !self.monitor.0.ledger.has_seen_all_since(self.request.arrived) {
            return;
        }
        record.interrupted_others_ms = Some(to_ms(interruption.caused));
        // Only a stream that we could read shows what it lost.
        if record.stream && record.outcome != Outcome::Unmeasured {
            record.interrupted_ms = Some(to_ms(interruption.suffered));
            record.interrupted_by = interruption.by.map(format_id);
        }
    }
}
