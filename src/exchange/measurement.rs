//! An inference request being measured. It passes what the observer finds to the watchers and the tokenizer.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::engine::{Attendance, PromptSent};
use super::open::OpenRequest;
use super::recorder::Recorder;
use super::sink::{RequestLine, Update, Watcher};
use super::token_counter::TextCount;
use crate::observe::{Arrival, Ending, HeaderLookup, Loss, Observer, RequestScan, Signal, TraceContext};
use crate::record::Workload;

/// A write can block briefly for the scheduler's reasons. Only a wait this long is put down to a slow client.
const NOTICEABLE_WAIT: Duration = Duration::from_millis(5);
/// A backlog is read without a pause. So once the upstream has kept us waiting this long, none is left.
const CAUGHT_UP: Duration = Duration::from_millis(1);

/// A request so far, before it is measured.
pub(super) struct Opening {
    pub scan: RequestScan,
    pub at: Instant,
    pub wall_clock: SystemTime,
    pub caller: Option<TraceContext>,
}

pub(super) struct Measurement {
    pub observer: Observer,
    scan: RequestScan,
    open: Arc<OpenRequest>,
    watchers: Vec<Box<dyn Watcher>>,
    /// From the end of the upload, as until then the engine owes nothing.
    attendance: Option<Attendance>,
    /// The requested name, else the reply's. It picks the tokenizer.
    model: Option<String>,
    counting: Counting,
    /// Since when the client has taken no more, if it is not taking any now.
    blocked_since: Option<Instant>,
    /// When the client last took more after having blocked.
    resumed_at: Option<Instant>,
    /// Since when the driver has been free to read, and has got nothing.
    listening_since: Instant,
    /// How long after arrival the server last showed progress.
    silent_since: Duration,
    unreported_delay: Option<Duration>,
}

enum Counting {
    /// A count begins with the first text, by when the model is known.
    NotBegun,
    Begun(Box<dyn TextCount>),
    NoTokenizer,
}

impl Counting {
    fn begin(&mut self, recorder: &Recorder, model: Option<&str>) {
        if matches!(self, Self::NotBegun) {
            let count = recorder.token_counter.as_ref().and_then(|counter| counter.begin(model));
            *self = count.map_or(Self::NoTokenizer, Self::Begun);
        }
    }
}

impl Measurement {
    pub fn begin(recorder: &Recorder, opening: Opening) -> Self {
        let Opening { scan, at, wall_clock, caller } = opening;
        // Random, so that replicas don't collide, and never 0, which is no valid span id.
        let id = fastrand::u64(1..);
        let open = Arc::new(OpenRequest::new(id, at, caller, scan.description().clone()));
        let concurrency = recorder.ledger.open(open.clone());
        let trace_id = open.trace_id().map(String::from);
        let arrival = Arrival { id, at, wall_clock, concurrency, trace_id };
        Self {
            observer: Observer::new(arrival, recorder.settings.accept_missing_done),
            scan,
            watchers: recorder.watchers(&open),
            open,
            attendance: None,
            model: None,
            counting: Counting::NotBegun,
            blocked_since: None,
            resumed_at: None,
            listening_since: at,
            silent_since: Duration::ZERO,
            unreported_delay: None,
        }
    }

    pub fn request_body(&mut self, recorder: &Recorder, bytes: &[u8]) {
        if self.scan.is_too_deep() {
            return;
        }
        self.scan.feed(bytes);
        self.open.describe(self.scan.description());
        if self.scan.is_too_deep() {
            recorder.ledger.count_loss(Loss::JsonTooDeep);
        }
    }

    pub fn request_body_ended(&mut self, recorder: &Recorder, bytes: u64, now: Instant) {
        if let (Some(engine), None) = (&recorder.ledger.engine, self.observer.last_output()) {
            let prompt = PromptSent { id: self.open.id, at: now, bytes, is_streamed: self.scan.description().stream };
            self.attendance.get_or_insert_with(|| Attendance::begin(engine, prompt));
        }
    }

    pub fn response_head(&mut self, status: u16, header: HeaderLookup<'_, '_>, now: Instant) {
        let request = self.scan.description();
        self.observer.head(request, status, header, now);
        self.model.clone_from(&request.model);
        // Beginning a count may send for the model's tokenizer, which would be of no use.
        if request.api.workload() != Workload::Generation {
            self.counting = Counting::NoTokenizer;
        }
        if let (Some(model), 200..300) = (&self.model, status) {
            tell(&mut self.watchers, Update::ModelAccepted(model));
        }
    }

    pub fn response_body(
        &mut self,
        recorder: &Recorder,
        bytes: &[u8],
        now: Instant,
        show: &mut dyn FnMut(usize, &[u8]),
    ) {
        let Self { observer, open, watchers, model, counting, .. } = self;
        if observer.is_behind() && now.saturating_duration_since(self.listening_since) >= CAUGHT_UP {
            observer.caught_up(now);
        }
        let (output_before, was_done) = (observer.last_output(), observer.is_done());
        let longest_gap_before = observer.longest_gap();
        let mut longest_new_gap = None;
        observer.body(bytes, now, &mut |signal| match signal {
            Signal::Gap(gap) => {
                longest_new_gap = longest_new_gap.max(Some(gap));
                tell(watchers, Update::Gap(gap));
            }
            Signal::Text { choice, text } => {
                show(choice, text);
                counting.begin(recorder, model.as_deref());
                if let Counting::Begun(count) = counting {
                    count.push(choice, text);
                }
            }
            Signal::Model(name) if model.is_none() => {
                *model = Some(name.into());
                open.name_model(name);
                tell(watchers, Update::ModelAccepted(name));
            }
            Signal::Model(_) => {}
            Signal::FirstOutput(ttft) => {
                open.start_generating(ttft);
                tell(watchers, Update::FirstOutput(ttft));
            }
            Signal::FirstAnswer(wait) => tell(watchers, Update::FirstAnswer(wait)),
            Signal::Lost(loss) => recorder.ledger.count_loss(loss),
        });
        if observer.longest_gap() != longest_gap_before {
            open.set_longest_gap(observer.longest_gap());
        }
        if let Some(tokens) = observer.running_tokens() {
            tell(watchers, Update::RunningTokens(tokens));
        }

        // In a stream only output is progress, and pings are not. Any other reply shows progress by its bytes.
        let progress =
            if observer.is_reading_a_stream() { observer.last_output() } else { Some(observer.since_arrival(now)) };
        self.silent_since = self.silent_since.max(progress.unwrap_or_default());
        self.listen(now);
        self.tell_engine(output_before, longest_new_gap, now);
        if let (Some(attendance), false, true) = (&self.attendance, was_done, self.observer.is_done()) {
            attendance.done(now);
        }
    }

    fn tell_engine(&self, output_before: Option<Duration>, gap: Option<Duration>, now: Instant) {
        let Self { attendance: Some(attendance), observer, .. } = self else { return };
        if observer.last_output() == output_before {
            // A server's front end refuses bad requests even while its engine hangs, so only a success shows life.
            if observer.is_accepted() && !observer.is_reading_a_stream() {
                attendance.untimed_output(now);
            }
        } else if output_before.is_none() {
            attendance.first_output(now);
        } else if observer.is_behind() {
            attendance.untimed_output(now);
        } else {
            attendance.output(gap, now);
        }
    }

    pub fn driver_paused(&self, pause: Duration, now: Instant) {
        // What queued up behind a slow client waited for that client, not for us.
        if let (Some(attendance), Some(since), false) =
            (&self.attendance, now.checked_sub(pause), self.observer.is_behind())
        {
            attendance.proxy_paused(since, now);
        }
    }

    pub fn delayed(&mut self, delay: Duration) {
        // What queued up behind a slow client waited for that client, not for us.
        if self.observer.is_behind() {
            return;
        }
        let since_resuming = self.resumed_at.map(|at| self.listening_since.saturating_duration_since(at));
        let delay = delay.min(since_resuming.unwrap_or(delay));
        self.observer.delayed(delay);
        // A sample settles the request's labels, which must wait until its model is known.
        self.unreported_delay = self.unreported_delay.max(Some(delay));
        if self.model.is_some() || self.observer.last_output().is_some() {
            self.report_delay();
        }
    }

    fn report_delay(&mut self) {
        if let Some(delay) = self.unreported_delay.take() {
            tell(&mut self.watchers, Update::AddedDelay(delay));
        }
    }

    pub fn client_blocked(&mut self, now: Instant) {
        self.blocked_since.get_or_insert(now);
        self.open.set_silent_since(None);
        if let Some(attendance) = &self.attendance {
            attendance.client_blocked(now);
        }
    }

    pub fn client_resumed(&mut self, now: Instant) {
        let Some(blocked_since) = self.blocked_since.take() else { return };
        self.resumed_at = Some(now);
        let wait = now.saturating_duration_since(blocked_since);
        if wait >= NOTICEABLE_WAIT {
            self.observer.client_waited(wait);
            self.silent_since = self.observer.since_arrival(now);
        }
        if let Some(attendance) = &self.attendance {
            attendance.client_resumed(wait >= NOTICEABLE_WAIT, now);
        }
        self.listen(now);
    }

    pub fn silence(&self, now: Instant) -> Duration {
        let is_stream = self.scan.description().stream || self.observer.is_reading_a_stream();
        if !is_stream || self.blocked_since.is_some() || self.observer.is_done() {
            return Duration::ZERO;
        }
        self.observer.since_arrival(now).saturating_sub(self.silent_since)
    }

    /// From `now` on, any silence is the server's.
    fn listen(&mut self, now: Instant) {
        self.listening_since = now;
        self.open.set_silent_since((!self.observer.is_done()).then_some(self.silent_since));
    }

    pub fn finish(mut self, recorder: &Arc<Recorder>, line: RequestLine, ending: Ending, now: Instant) {
        // The request is no longer in flight, though its record may still wait for a token count.
        recorder.ledger.close(&self.open);
        let attendance = self.attendance.take();
        let interruption = attendance.and_then(|attendance| recorder.ledger.shield(|| attendance.leave(ending, now)));
        self.client_resumed(now);
        let Self { observer, scan, watchers, model, mut counting, .. } = self;
        let observation = observer.finish(scan.description().clone(), ending, now).with_interruption(interruption);

        // A success with no text has 0 tokens, but only a tokenizer may say so.
        if observation.outcome().is_success() {
            recorder.ledger.shield(|| counting.begin(recorder, model.as_deref()));
        }
        match counting {
            Counting::Begun(count) if observation.text_is_countable() => {
                let (recorder, has_usage) = (recorder.clone(), observation.final_usage().is_some());
                let publish = move |counted: Result<Option<u64>, Loss>| {
                    let tokens = counted.inspect_err(|&loss| recorder.ledger.count_loss(loss)).unwrap_or(None);
                    recorder.publish(&line, observation, tokens, watchers);
                };
                count.finish(has_usage, Box::new(publish));
            }
            _ => recorder.publish(&line, observation, None, watchers),
        }
    }
}

fn tell(watchers: &mut [Box<dyn Watcher>], update: Update<'_>) {
    for watcher in watchers {
        watcher.update(update);
    }
}
