//! What all of a driver's exchanges share, and how their results reach the sinks.

use std::sync::Arc;

use super::ledger::Ledger;
use super::open::OpenRequest;
use super::sink::{Finished, Passthrough, RequestLine, Sink, Unmeasured, Watcher};
use super::token_counter::TokenCounter;
use crate::observe::{LabelRules, Observation, Route};
use crate::record::Record;

#[derive(Clone, Debug, Default)]
pub struct ExchangeSettings {
    pub routes: Vec<Route>,
    pub labels: LabelRules,
    /// What the driver puts before each path on its way to the upstream.
    pub path_prefix: String,
    pub accept_missing_done: bool,
    /// The name of this pod or host.
    pub instance: String,
}

pub struct Recorder {
    pub settings: ExchangeSettings,
    pub ledger: Arc<Ledger>,
    pub token_counter: Option<Arc<dyn TokenCounter>>,
    pub sinks: Vec<Arc<dyn Sink>>,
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

    pub(super) fn watchers(&self, request: &Arc<OpenRequest>) -> Vec<Box<dyn Watcher>> {
        self.sinks.iter().filter_map(|sink| self.ledger.shield(|| sink.watch(request))?).collect()
    }

    pub(super) fn publish(
        &self,
        line: &RequestLine,
        observation: Observation,
        tokenizer_tokens: Option<u64>,
        watchers: Vec<Box<dyn Watcher>>,
    ) {
        let unreadable_header = observation.unreadable_header().map(String::from);
        let Some(record) = self.ledger.shield(|| observation.into_record(tokenizer_tokens)) else { return };
        let record = Record { instance: Some(self.settings.instance.clone()), ..record };
        let finished = Finished { line, record: &record, unreadable_header: unreadable_header.as_deref() };
        for sink in &self.sinks {
            self.ledger.shield(|| sink.finished(&finished));
        }
        for watcher in watchers {
            self.ledger.shield(|| watcher.finish(&record));
        }
    }
}
