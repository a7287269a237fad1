//! Names the fix, once, when the upstream's answers point to a typical mistake in the flags.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use strum::EnumCount;

use crate::exchange::{Finished, Passthrough, RequestLine, Sink, Unmeasured};
use crate::record::Cause;
use crate::support::url::BaseUrl;

pub struct Hints {
    upstream: BaseUrl,
    keep_host: bool,
    admin_port: u16,
    has_succeeded: AtomicBool,
    is_given: [AtomicBool; Mistake::COUNT],
}

#[derive(Clone, Copy, EnumCount)]
enum Mistake {
    DoubledPath,
    AdminPort,
    ForeignHost,
    OtherServer,
}

impl Sink for Hints {
    fn finished(&self, Finished { line, record, unreadable_header }: &Finished<'_>) {
        if record.outcome.is_success() {
            return self.has_succeeded.store(true, Relaxed);
        }
        let is_page = record.cause == Some(Cause::ContentType) && *unreadable_header == Some("text/html");
        let lacks_api = is_page || matches!(record.status, Some(404 | 405 | 501));
        if let Some(mistake) = self.mistake(line, record.status) {
            self.give(mistake);
        } else if lacks_api && !self.has_succeeded.load(Relaxed) {
            self.give(Mistake::OtherServer);
        }
    }

    fn passthrough(&self, passed: &Passthrough<'_>) {
        // A gRPC call's status is not one that the upstream sent over HTTP.
        if passed.why == Unmeasured::Grpc {
            return;
        }
        if let Some(mistake) = passed.line.and_then(|line| self.mistake(line, passed.status)) {
            self.give(mistake);
        }
    }
}

impl Hints {
    pub fn new(upstream: BaseUrl, keep_host: bool, admin_port: u16) -> Self {
        Self { upstream, keep_host, admin_port, has_succeeded: false.into(), is_given: Default::default() }
    }

    /// The mistakes that any request can show, whether it is inference or not.
    fn mistake(&self, line: &RequestLine, status: Option<u16>) -> Option<Mistake> {
        match status? {
            404 | 405 if self.upstream.is_loopback() && self.upstream.port() == self.admin_port => {
                Some(Mistake::AdminPort)
            }
            404 if line.path().strip_prefix(self.end_of_prefix()?)?.starts_with('/') => Some(Mistake::DoubledPath),
            403 if self.keep_host => Some(Mistake::ForeignHost),
            _ => None,
        }
    }

    /// The `/v1` of `http://engine/openai/v1`.
    fn end_of_prefix(&self) -> Option<&str> {
        let prefix = &self.upstream.prefix;
        Some(&prefix[prefix.rfind('/')?..])
    }

    fn give(&self, mistake: Mistake) {
        if self.is_given[mistake as usize].swap(true, Relaxed) {
            return;
        }
        let (upstream, end) = (&self.upstream, self.end_of_prefix().unwrap_or_default());
        match mistake {
            Mistake::DoubledPath => tracing::warn!(
                "the upstream answered 404 to a path with {end}{end}, as both --upstream and the client gave {end}; \
                 remove {end} from the end of --upstream"
            ),
            Mistake::AdminPort => {
                tracing::warn!("--upstream {upstream} is this proxy's own admin port; give the inference server's URL")
            }
            Mistake::ForeignHost => tracing::warn!(
                "the upstream answered 403, as Ollama does to a Host that is not its own; if it is Ollama, start \
                 with --host-header upstream"
            ),
            Mistake::OtherServer => tracing::warn!(
                "{upstream} has served no inference request so far, and does not seem to know this one's path or \
                 model; check that --upstream has the inference server's port"
            ),
        }
    }
}
