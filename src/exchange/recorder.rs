//! What all of a driver's exchanges share: the settings, the token counter, and the sinks that get their results.

use std::sync::Arc;

use super::ledger::Ledger;
use super::open::OpenRequest;
use super::sink::{Finished, OutputSoFar, Passthrough, RequestLine, Sink, Unmeasured, Watchers};
use crate::observe::{LabelRules, Loss, Observation, Route};
use crate::record::{Record, Scope, Source};
use crate::support::threads::lock;

#[derive(Clone, Debug, Default)]
pub struct ExchangeSettings {
    pub routes: Vec<Route>,
    pub labels: LabelRules,
    /// What the driver puts before each path on its way to the upstream.
    pub path_prefix: String,
    pub accept_missing_done: bool,
    pub hashes_prompts: bool,
    pub instance: Option<String>,
    /// Where one ledger has the requests of several engines, the port that tells this one apart.
    pub engine_port: Option<u16>,
    pub source: Source,
    pub scope: Option<Scope>,
}

pub struct Recorder {
    pub settings: ExchangeSettings,
    pub ledger: Arc<Ledger>,
    pub token_counter: Option<Arc<dyn TokenCounter>>,
    pub sinks: Vec<Arc<dyn Sink>>,
}

/// Takes a request's count, or `Ok(None)` if there was nothing to count with.
pub type OnCounted = Box<dyn FnOnce(Result<Option<u64>, Loss>) + Send>;

/// Counting takes too long to do in line, so output text is handed over to this.
pub trait TokenCounter: Send + Sync {
    /// `None` if this reply will not be counted. With `server_is_reliable`, it is all but sure to bring its own count.
    fn begin(&self, model: Option<&str>, server_is_reliable: bool) -> Option<Box<dyn TextCount>>;
}

/// Whether a reply that has ended brought the server's own count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerCount {
    Reported,
    /// The reply is complete, and has none.
    Lacking,
    /// The reply broke off or was empty, so it does not show whether the server counts.
    NotReached,
}

/// One reply's text on its way to being counted. No method blocks.
pub trait TextCount: Send {
    fn push(&mut self, choice: usize, text: &[u8]);

    /// Whether there is a way to count it by now.
    fn will_count(&self) -> bool;

    /// Calls `counted` exactly once, now or on another thread.
    fn finish(self: Box<Self>, server_count: ServerCount, counted: OnCounted);
}

/// Each sink is shielded by itself, so that a bug in one costs the others nothing.
impl Recorder {
    /// The driver refused a request before it could begin an exchange for it.
    pub fn refused(&self, line: Option<&RequestLine>, status: u16) {
        self.publish_passthrough(&Passthrough { line, status: Some(status), why: Unmeasured::Refused });
    }

    pub(super) fn publish_passthrough(&self, passthrough: &Passthrough<'_>) {
        for sink in &self.sinks {
            self.ledger.shield(|| sink.passthrough(passthrough));
        }
    }

    pub(super) fn publish_output(&self, output: &OutputSoFar) {
        for sink in &self.sinks {
            self.ledger.shield(|| sink.output_grew(output));
        }
    }

    pub(super) fn watchers(&self, request: &Arc<OpenRequest>) -> Watchers {
        self.sinks.iter().filter_map(|sink| self.ledger.shield(|| sink.watch(request))?).collect()
    }

    pub(super) fn publish(
        &self,
        line: &RequestLine,
        observation: Observation,
        tokenizer_tokens: Option<u64>,
        watchers: Watchers,
    ) {
        let unreadable_header = observation.unreadable_header().map(String::from);
        let is_background = observation.is_background();
        let Some(record) = self.ledger.shield(|| observation.into_record(tokenizer_tokens)) else { return };
        let ExchangeSettings { instance, source, scope, .. } = &self.settings;
        let mut record = Record { instance: instance.clone(), source: Some(*source), scope: *scope, ..record };
        if is_background {
            self.ledger.shield(|| lock(&self.ledger.background).count_once(&mut record));
        }
        for watcher in &watchers {
            self.ledger.shield(|| watcher.annotate(&mut record));
        }
        let finished = Finished { line, record: &record, unreadable_header: unreadable_header.as_deref() };
        for sink in &self.sinks {
            self.ledger.shield(|| sink.finished(&finished));
        }
        for watcher in watchers {
            self.ledger.shield(|| watcher.finish(&record));
        }
    }
}
