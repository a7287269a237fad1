//! Reads the clock for one inference request, and passes what the core finds to metrics and tokens.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use hyper::HeaderMap;

use super::Proxy;
use super::headers::has_odd_transfer_coding;
use super::shield::shield;
use crate::observe::{self, Arrival, Asked, Ending, Loss, Observer, RequestScan, Signal};
use crate::proxy::drain::Stage;
use crate::sink::prometheus::{Meter, Metrics, OpenRequest};
use crate::tokens::Count;

/// A shorter pause in reading is the scheduler's doing, not a slow client's.
const NOTICEABLE_WAIT: Duration = Duration::from_millis(5);
/// Once the upstream has kept us waiting this long, no backlog is left.
const CAUGHT_UP: Duration = Duration::from_millis(1);

/// Records itself exactly once: at `finish`, or else when it is dropped.
pub(super) struct Measurement {
    proxy: Arc<Proxy>,
    deadline: Option<Instant>,
    running: Option<Running>,
}

struct Running {
    observer: Observer,
    meter: Meter,
    /// The requested name, else the reply's.
    model: Option<String>,
    /// Started with the first text, by when the model is known. It stays `Some(None)` if there is no tokenizer.
    count: Option<Option<Count>>,
    /// When a piece was last handed to hyper, if hyper has not asked for another since.
    handed_over: Option<Instant>,
    /// When we were last free to read.
    resumed: Instant,
    /// When the server's present silence began, from arrival.
    quiet_since: Duration,
}

/// Reads a request's body as it passes, for its `Measurement`.
pub(super) struct RequestReader {
    scan: RequestScan,
    request: Arc<OpenRequest>,
    metrics: Arc<Metrics>,
}

impl RequestReader {
    /// Returns whether it can take more.
    pub fn data(&mut self, bytes: &[u8]) -> bool {
        let read = || {
            self.scan.feed(bytes);
            self.request.set_asked(self.scan.asked());
        };
        let survived = shield(&self.metrics, read).is_some();
        if self.scan.is_too_deep() {
            self.metrics.lost(Loss::JsonTooDeep);
        }
        survived && !self.scan.is_too_deep()
    }
}

impl Measurement {
    pub fn begin(
        proxy: Arc<Proxy>,
        asked: &Asked,
        headers: &HeaderMap,
        at: Instant,
        deadline: Option<Instant>,
    ) -> Box<Self> {
        let trace_id =
            headers.get("traceparent").and_then(|value| observe::trace_id(value.to_str().ok()?)).map(String::from);
        let (meter, concurrency) = proxy.metrics.begin(asked.clone(), at, trace_id.clone());
        let accept_missing_done = proxy.config.accept_missing_done;
        let observer =
            Observer::new(Arrival { at, wall_clock: SystemTime::now(), concurrency, trace_id, accept_missing_done });
        let running = Running {
            observer,
            meter,
            model: None,
            count: None,
            handed_over: None,
            resumed: at,
            quiet_since: Duration::ZERO,
        };
        Box::new(Self { proxy, deadline, running: Some(running) })
    }

    pub fn request_reader(&self, scan: RequestScan) -> Option<RequestReader> {
        let request = self.running.as_ref()?.meter.request().clone();
        Some(RequestReader { scan, request, metrics: self.proxy.metrics.clone() })
    }

    pub fn head(&mut self, status: u16, headers: &HeaderMap) {
        self.step(|running, _| {
            let asked = running.meter.request().asked();
            running.observer.head(&asked, status, &|name| headers.get(name)?.to_str().ok(), Instant::now());
            if has_odd_transfer_coding(headers) {
                running.observer.abandon("its Transfer-Encoding is not just chunked");
            }
            if let (Some(model), 200..300) = (&asked.model, status) {
                running.meter.answered(model);
            }
            running.model = asked.model;
        });
    }

    /// The proxy answers with `status` itself.
    pub fn refuse(&mut self, status: u16, ending: Ending) {
        if let Some(running) = self.running.as_mut().filter(|_| ending != Ending::ClientLeft) {
            running.observer.answered_with(status);
        }
        self.finish(ending);
    }

    /// hyper asks for more. If its client `may_have_waited`, the time since the last piece was theirs.
    pub fn client_is_ready(&mut self, may_have_waited: impl FnOnce() -> bool) {
        let Some(running) = &mut self.running else { return };
        let Some(handed_over) = running.handed_over.take() else { return };
        running.resumed = if may_have_waited() { Instant::now() } else { handed_over };
        running.note_wait(handed_over, running.resumed);
        running.meter.request().set_quiet_since(Some(running.quiet_since).filter(|_| !running.observer.is_done()));
    }

    pub fn data(&mut self, bytes: &[u8]) {
        self.step(|running, proxy| running.data(bytes, proxy));
    }

    fn step(&mut self, step: impl FnOnce(&mut Running, &Proxy)) {
        let Some(running) = &mut self.running else { return };
        if shield(&self.proxy.metrics, || step(running, &self.proxy)).is_none() {
            running.observer.abandon("of an internal error");
        }
    }

    pub fn finish(&mut self, ending: Ending) {
        let Some(running) = self.running.take() else { return };
        running.meter.close();
        shield(&self.proxy.metrics, || running.finish(ending, &self.proxy));
    }
}

impl Running {
    fn data(&mut self, bytes: &[u8], proxy: &Proxy) {
        let now = Instant::now();
        let Self { observer, meter, model, count, .. } = self;
        if observer.is_behind() && now - self.resumed >= CAUGHT_UP {
            observer.caught_up(now);
        }
        observer.body(bytes, now, &mut |signal| match signal {
            Signal::Gap(gap) => meter.gap(gap),
            Signal::Text { choice, text } => {
                if let Some(count) = count.get_or_insert_with(|| proxy.tokens.as_ref()?.begin(model.as_deref())) {
                    count.push(choice, text);
                }
            }
            Signal::Model(name) => meter.answered(model.get_or_insert_with(|| name.into())),
            Signal::FirstOutput(ttft) => meter.first_output(ttft),
            Signal::FirstAnswer(wait) => meter.first_answer(wait),
            Signal::Lost(loss) => proxy.metrics.lost(loss),
        });
        if let Some(tokens) = observer.running_tokens() {
            meter.credit(tokens);
        }
        // A reply with no events to time shows progress by its bytes.
        let progress =
            if observer.is_reading_a_stream() { observer.last_output() } else { Some(observer.elapsed(now)) };
        self.quiet_since = self.quiet_since.max(progress.unwrap_or_default());
        // Until hyper asks for more, any silence is the client's doing.
        meter.request().set_quiet_since(None);
        self.handed_over = Some(now);
    }

    fn finish(self, ending: Ending, proxy: &Proxy) {
        let Self { observer, meter, count, model, .. } = self;
        let observation = observer.finish(meter.request().asked(), ending, Instant::now());
        // A success with no text has no tokens, if there is a tokenizer to say so.
        let count = count.unwrap_or_else(|| {
            proxy.tokens.as_ref().filter(|_| observation.outcome().is_success())?.begin(model.as_deref())
        });
        let count = count.filter(|_| observation.text_is_countable());
        let has_usage = observation.final_usage().is_some();
        let (metrics, finish) = (proxy.metrics.clone(), proxy.finish.clone());
        // This may run on the tokenizer's thread, which all requests need.
        let record = move |counted: Result<Option<u64>, Loss>| {
            let tokens = counted.inspect_err(|&loss| metrics.lost(loss)).unwrap_or(None);
            shield(&metrics, || finish(observation, tokens, meter));
        };
        match count {
            Some(count) => count.finish(has_usage, Box::new(record)),
            None => record(Ok(None)),
        }
    }

    fn note_wait(&mut self, from: Instant, to: Instant) {
        if to - from >= NOTICEABLE_WAIT {
            self.observer.client_waited(to - from);
            self.quiet_since = self.observer.elapsed(to);
        }
    }
}

impl Drop for Measurement {
    fn drop(&mut self) {
        let Some(running) = &mut self.running else { return };
        let now = Instant::now();
        if let Some(handed_over) = running.handed_over {
            running.note_wait(handed_over, now);
        }
        let expired =
            self.deadline.is_some_and(|deadline| now >= deadline) || self.proxy.drain.stage() == Stage::Expired;
        self.finish(if expired { Ending::DeadlinePassed } else { Ending::ClientLeft });
    }
}
