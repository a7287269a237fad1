//! An inference request being measured. It passes what the observer finds to the watchers and the tokenizer.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::habits::{CountingHabit, RequestKind};
use super::open::OpenRequest;
use super::recorder::{Recorder, ServerCount, TextCount};
use super::running_count::RunningCount;
use super::sink::{OutputSoFar, RequestLine, Watchers};
use crate::observe::{
    Arrival, Description, Ending, HeaderLookup, Listener, Loss, Observer, ReadTime, RequestScan, TraceContext, Update,
};
use crate::record::{Outcome, Workload};

/// Gets each choice's index and its new text.
pub type ShowText<'a> = &'a mut dyn FnMut(usize, &[u8]);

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
    started_at: SystemTime,
    audience: Audience,
}

/// Those who follow the request while it is open.
struct Audience {
    open: Arc<OpenRequest>,
    watchers: Watchers,
    /// The requested name, else the reply's. It picks the tokenizer.
    model: Option<String>,
    counting: Counting,
    running: RunningCount,
    /// A sample settles the request's labels, so delays wait here until its model is known or it has output.
    are_labels_settled: bool,
    unreported_delay: Option<Duration>,
}

enum Counting {
    /// The reply has not begun, or is of no language model.
    Off,
    /// A count begins with the first text, by when the model is known.
    NotBegun(RequestKind),
    Begun {
        habit: Arc<CountingHabit>,
        tokenizer: Option<Box<dyn TextCount>>,
    },
}

/// The observer's listener, for one moment.
struct Broadcast<'a> {
    audience: &'a mut Audience,
    recorder: &'a Recorder,
    now: Instant,
    show: Option<ShowText<'a>>,
}

impl Measurement {
    pub fn begin(recorder: &Recorder, opening: Opening) -> Self {
        let Opening { scan, at, wall_clock, caller } = opening;
        // Random, so that replicas don't collide, and never 0, which is no valid span id.
        let id = fastrand::u64(1..);
        let open =
            Arc::new(OpenRequest::new(id, recorder.settings.engine_port, at, caller, scan.description().clone()));
        let concurrency = recorder.ledger.open(open.clone());
        let trace_id = open.trace_id().map(String::from);
        let arrival = Arrival { id, at, wall_clock, concurrency, trace_id };
        let audience = Audience {
            watchers: recorder.watchers(&open),
            open,
            model: None,
            counting: Counting::Off,
            running: RunningCount::default(),
            are_labels_settled: false,
            unreported_delay: None,
        };
        let observer = Observer::new(arrival, recorder.settings.accept_missing_done);
        Self { observer, scan, started_at: wall_clock, audience }
    }

    pub fn request_body(&mut self, recorder: &Recorder, bytes: &[u8]) {
        if self.scan.is_too_deep() {
            return;
        }
        self.scan.feed(bytes);
        self.audience.open.describe(self.scan.description());
        if self.scan.is_too_deep() {
            recorder.ledger.count_loss(Loss::JsonTooDeep);
        }
    }

    pub fn request_body_ended(&mut self, bytes: u64, now: Instant) {
        self.observer.request_sent(now);
        self.audience.tell(Update::RequestSent { bytes }, now);
        if let Some(prompt) = self.scan.take_fingerprint() {
            self.audience.tell(Update::Prompt(&prompt), now);
        }
    }

    pub fn request_delayed(&mut self, recorder: &Recorder, delay: Duration, now: Instant) {
        self.observer.delayed(delay, &mut self.audience.broadcast(recorder, now));
    }

    pub fn response_head(&mut self, status: u16, header: HeaderLookup<'_, '_>, now: Instant) {
        let (request, audience) = (self.scan.description(), &mut self.audience);
        self.observer.head(request, status, header, now);
        audience.model.clone_from(&request.model);
        audience.are_labels_settled = request.model.is_some();
        if request.api.workload() == Workload::Generation {
            let &Description { api, stream, asks_for_usage, .. } = request;
            audience.counting = Counting::NotBegun(RequestKind { api, stream, asks_for_usage });
        }
        if let (Some(model), 200..300) = (&request.model, status) {
            audience.tell(Update::ModelAccepted(model), now);
        }
    }

    pub fn response_body(&mut self, recorder: &Recorder, bytes: &[u8], time: ReadTime, show: Option<ShowText<'_>>) {
        let Self { observer, audience, .. } = self;
        let longest_gap_before = observer.longest_gap();
        let show = show.map(|show| show as ShowText<'_>);
        observer.body(bytes, time, &mut Broadcast { audience, recorder, now: time.at, show });
        if observer.longest_gap() != longest_gap_before {
            audience.open.set_longest_gap(observer.longest_gap());
        }
        // Only a stream has a time of its latest output. The text of any other reply may yet prove to be an error.
        if audience.running.take_step() && observer.last_output().is_some() {
            self.report_output(recorder, time.at);
        }
    }

    /// Words stand in for tokens only until a count replaces them. Where none will, the throughput is unknown.
    fn report_output(&mut self, recorder: &Recorder, now: Instant) {
        let audience = &mut self.audience;
        let mut output_tokens = audience.running.reported();
        // A background response that breaks off is read again, and its count then has these words too.
        let request = self.scan.description();
        let has_own_words = request.suits_a_tokenizer() && !request.background;
        if audience.running.words() > output_tokens && has_own_words && audience.expects_a_count() {
            output_tokens = audience.running.words();
            audience.tell(Update::RunningTokens(output_tokens), now);
        }
        if output_tokens > 0 {
            let age = self.observer.since_arrival(now);
            recorder.publish_output(&OutputSoFar {
                id: audience.open.id,
                started_at: self.started_at,
                age,
                output_tokens,
            });
        }
    }

    pub fn client_blocked(&mut self, recorder: &Recorder, now: Instant) {
        self.observer.client_blocked(now, &mut self.audience.broadcast(recorder, now));
    }

    pub fn client_resumed(&mut self, recorder: &Recorder, now: Instant) {
        self.observer.client_resumed(now, &mut self.audience.broadcast(recorder, now));
    }

    pub fn silence(&self, now: Instant) -> Duration {
        let since = self.observer.silent_since(self.scan.description());
        since.map_or(Duration::ZERO, |since| self.observer.since_arrival(now).saturating_sub(since))
    }

    /// Lets other threads see what the latest step has changed.
    pub fn share_progress(&self) {
        self.audience.open.set_progress(self.observer.progress(self.scan.description()));
    }

    pub fn finish(self, recorder: &Arc<Recorder>, line: RequestLine, ending: Ending, now: Instant) {
        let Self { observer, scan, mut audience, .. } = self;
        // The request is no longer in flight, though its record may still wait for a token count.
        let peak_concurrency = recorder.ledger.close(&audience.open);
        for watcher in &mut audience.watchers {
            recorder.ledger.shield(|| watcher.update(Update::Ended(ending), now));
        }
        let mut observation = observer.finish(scan.description().clone(), ending, now);
        observation.peak_concurrency = peak_concurrency;
        if !recorder.ledger.has_seen_all_since(audience.open.arrived) {
            observation.forget_concurrency();
        }

        // A success with no text has 0 tokens, but only a tokenizer may say so.
        if observation.outcome().is_success() {
            recorder.ledger.shield(|| audience.begin_counting(recorder));
        }
        let is_completed = observation.outcome() == Outcome::Completed;
        let server_count = match observation.final_usage() {
            Some(_) => ServerCount::Reported,
            None if is_completed => ServerCount::Lacking,
            None => ServerCount::NotReached,
        };
        let Audience { watchers, counting, model, .. } = audience;
        if is_completed && scan.description().model.is_none() {
            recorder.ledger.habits.set_default_model(scan.description().api, model);
        }
        if is_completed && let Counting::Begun { habit, .. } = &counting {
            habit.reply_completed(server_count == ServerCount::Reported);
        }
        match counting {
            Counting::Begun { tokenizer: Some(count), .. } if observation.text_is_countable() => {
                let recorder = recorder.clone();
                let publish = move |counted: Result<Option<u64>, Loss>| {
                    let tokens = counted.inspect_err(|&loss| recorder.ledger.count_loss(loss)).unwrap_or(None);
                    recorder.publish(&line, observation, tokens, watchers);
                };
                count.finish(server_count, Box::new(publish));
            }
            _ => recorder.publish(&line, observation, None, watchers),
        }
    }
}

impl Audience {
    fn broadcast<'a>(&'a mut self, recorder: &'a Recorder, now: Instant) -> Broadcast<'a> {
        Broadcast { audience: self, recorder, now, show: None }
    }

    fn tell(&mut self, update: Update<'_>, now: Instant) {
        for watcher in &mut self.watchers {
            watcher.update(update, now);
        }
    }

    fn begin_counting(&mut self, recorder: &Recorder) {
        let Counting::NotBegun(kind) = self.counting else { return };
        let model = self.model.as_deref();
        let habit = recorder.ledger.habits.begin_reply(model, kind);
        let tokenizer = recorder.token_counter.as_ref().and_then(|counter| counter.begin(model, habit.is_reliable()));
        self.counting = Counting::Begun { habit, tokenizer };
    }

    fn expects_a_count(&self) -> bool {
        let Counting::Begun { habit, tokenizer } = &self.counting else { return false };
        habit.expects_a_count() || tokenizer.as_ref().is_some_and(|tokenizer| tokenizer.will_count())
    }

    /// Some replies name their model only at their end, but samples need it from the first output on.
    fn assume_default_model(&self, recorder: &Recorder) {
        if self.model.is_none()
            && let Some(model) = recorder.ledger.habits.default_model(self.open.description().api)
        {
            self.open.name_model(&model);
        }
    }
}

impl Listener for Broadcast<'_> {
    fn update(&mut self, mut update: Update<'_>) {
        let audience = &mut *self.audience;
        match &mut update {
            // The name in the request goes before the one in the reply.
            Update::ModelAccepted(_) if audience.model.is_some() => return,
            Update::ModelAccepted(name) => {
                audience.model = Some(name.to_string());
                audience.open.name_model(name);
                audience.are_labels_settled = true;
            }
            Update::FirstOutput(ttft) => {
                audience.assume_default_model(self.recorder);
                audience.open.start_generating(*ttft);
                audience.are_labels_settled = true;
            }
            Update::RunningTokens(tokens) => audience.running.report(*tokens),
            Update::AddedDelay(delay) => {
                *delay = audience.unreported_delay.take().unwrap_or_default().max(*delay);
                if !audience.are_labels_settled {
                    audience.unreported_delay = Some(*delay);
                    return;
                }
            }
            _ => {}
        }
        audience.tell(update, self.now);
    }

    fn text(&mut self, choice: usize, text: &[u8]) {
        if let Some(show) = &mut self.show {
            show(choice, text);
        }
        self.audience.begin_counting(self.recorder);
        self.audience.running.add_text(text);
        if let Counting::Begun { tokenizer: Some(count), .. } = &mut self.audience.counting {
            count.push(choice, text);
        }
    }

    fn lost(&mut self, loss: Loss) {
        self.recorder.ledger.count_loss(loss);
    }
}
