//! Tells the operator, on stderr, what each request was taken for and why something was not measured.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::exchange::{Finished, Passthrough, Sink, Unmeasured};
use crate::record::{Cause, Outcome, TokenSource, Workload};
use crate::support::threads::lock;

/// Each reason for `unmeasured` is warned of once, up to this many.
const MAX_WARNINGS: usize = 32;

#[derive(Default)]
pub struct Diagnostics {
    warnings: Mutex<HashSet<String>>,
    has_advised_on_tokens: AtomicBool,
    has_advised_on_done: AtomicBool,
    has_warned_of_grpc: AtomicBool,
}

impl Sink for Diagnostics {
    fn finished(&self, finished: &Finished<'_>) {
        let record = finished.record;
        tracing::debug!("{}", summary(finished));
        if record.outcome == Outcome::Unmeasured {
            self.warn_once(format!("a reply on the {} API passed unmeasured{}", record.api, because(finished)));
        }
        let lacks_only_done =
            record.cause == Some(Cause::NoDoneSignal) && record.stream && record.finish_reason.is_some();
        if lacks_only_done && !self.has_advised_on_done.swap(true, Relaxed) {
            tracing::warn!(
                "a stream on the {} API had a finish reason but no done signal, so it is incomplete; if this server \
                 never sends one, start with --accept-missing-done",
                record.api
            );
        }
        let is_generation = record.workload() == Workload::Generation;
        let lacks_tokens = is_generation && record.outcome == Outcome::Completed && record.output_tokens.is_none();
        if lacks_tokens && !self.has_advised_on_tokens.swap(true, Relaxed) {
            tracing::warn!(
                "a reply had no usage and was not tokenized, so it has no ITL or tokens per second; to get token \
                 counts, have the server report usage, or name a tokenizer with --tokenizer"
            );
        }
    }

    fn passthrough(&self, Passthrough { line, status, why }: &Passthrough<'_>) {
        if *why == Unmeasured::Grpc && !self.has_warned_of_grpc.swap(true, Relaxed) {
            tracing::warn!(
                "gRPC calls are forwarded but not measured, so they have no latencies and can't show a hang; \
                 passthrough_requests_total counts them by their status"
            );
        }
        match line {
            Some(line) => tracing::debug!("{line} was not measured, because {why}; {}", status_text(*status)),
            None => tracing::debug!("an unread request was not measured, because {why}; {}", status_text(*status)),
        }
    }
}

impl Diagnostics {
    fn warn_once(&self, warning: String) {
        let mut warnings = lock(&self.warnings);
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
            tracing::warn!("{warning}");
            warnings.insert(warning);
        }
    }
}

fn summary(finished: &Finished<'_>) -> String {
    let record = finished.record;
    let form = if record.stream { "a stream" } else { "an unstreamed request" };
    let model = record.model.as_ref().map_or("no model".into(), |model| format!("the model {model:?}"));
    let tokens = match record.token_source {
        Some(TokenSource::Usage) => "; tokens counted by the server",
        Some(TokenSource::Tokenizer) => "; tokens counted by the tokenizer",
        None if record.workload().has_output_tokens() => "; no count of output tokens",
        None => "",
    };
    format!(
        "{} was taken for {form} on the {} API, with {model}: {}{}; {}{tokens}; id {}",
        finished.line,
        record.api,
        record.outcome,
        because(finished),
        status_text(record.status),
        record.id.as_deref().unwrap_or_default(),
    )
}

/// Empty if the record has no cause.
fn because(finished: &Finished<'_>) -> String {
    match (finished.record.cause, finished.unreadable_header) {
        (Some(cause), Some(header)) => format!(", because {} (it is {header:?})", cause.explanation()),
        (Some(cause), None) => format!(", because {}", cause.explanation()),
        (None, _) => String::new(),
    }
}

fn status_text(status: Option<u16>) -> String {
    status.map_or("the client left before any status".into(), |status| format!("status {status}"))
}
