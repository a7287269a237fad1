//! The driver's handle on one request, whether that is inference or not.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::measurement::{Measurement, Opening};
use super::recorder::Recorder;
use super::sink::{Passthrough, RequestLine, Unmeasured};
use crate::observe::{Ending, Endpoint, HeaderLookup, NotInference, RequestScan, TraceContext};
use crate::record::Cause;

/// A request's head, and when it arrived.
pub struct RequestStart<'a> {
    pub method: &'a str,
    /// Without the query.
    pub path: &'a str,
    /// It may hold a key, so only `--label NAME=api-key` reads it.
    pub query: Option<&'a str>,
    pub header: HeaderLookup<'a, 'a>,
    pub at: Instant,
    pub wall_clock: SystemTime,
}

/// Feed it events in the order in which they happen, with instants that never run backwards, and call `finish`
/// however the request ends. No method panics or blocks, and after `finish` none has any effect.
pub struct Exchange {
    recorder: Arc<Recorder>,
    line: RequestLine,
    stage: ExchangeStage,
    bytes_uploaded: u64,
    /// The announced size of the request's body, until all of it has been counted.
    request_bytes: Option<u64>,
}

enum ExchangeStage {
    /// The path leaves it to the body whether this is inference.
    Undecided(Box<Opening>),
    Measuring(Box<Measurement>),
    Passing {
        why: Unmeasured,
        status: Option<u16>,
    },
    Finished,
}

impl ExchangeStage {
    const BROKEN: Self = Self::Passing { why: Unmeasured::InternalError, status: None };

    fn passing(why: NotInference) -> Self {
        Self::Passing { why: Unmeasured::NotInference(why), status: None }
    }

    fn of(recorder: &Recorder, opening: Opening) -> Self {
        if opening.scan.is_inference() {
            Self::Measuring(Box::new(Measurement::begin(recorder, opening)))
        } else {
            Self::Undecided(Box::new(opening))
        }
    }
}

impl Exchange {
    pub fn begin(recorder: &Arc<Recorder>, start: &RequestStart<'_>) -> Self {
        let first_stage = || {
            let settings = &recorder.settings;
            let scan = match Endpoint::find(&settings.routes, start.method, &settings.path_prefix, start.path) {
                Ok(endpoint) => RequestScan::with_labels(endpoint, settings.labels, start.header, start.query),
                Err(why) => return ExchangeStage::passing(why),
            };
            let caller = TraceContext::read(start.header);
            ExchangeStage::of(recorder, Opening { scan, at: start.at, wall_clock: start.wall_clock, caller })
        };
        let stage = recorder.ledger.shield(first_stage).unwrap_or(ExchangeStage::BROKEN);
        let request_bytes = (start.header)("content-length").and_then(|length| length.trim().parse().ok());
        let line = RequestLine::new(start.method, start.path);
        Self { recorder: recorder.clone(), line, stage, bytes_uploaded: 0, request_bytes }
    }

    pub fn request_body(&mut self, bytes: &[u8]) {
        self.bytes_uploaded += bytes.len() as u64;
        self.measure(|measurement, recorder| measurement.request_body(recorder, bytes));
        self.stage = match std::mem::replace(&mut self.stage, ExchangeStage::Finished) {
            ExchangeStage::Undecided(mut opening) => {
                let next_stage = || {
                    opening.scan.feed(bytes);
                    ExchangeStage::of(&self.recorder, *opening)
                };
                self.recorder.ledger.shield(next_stage).unwrap_or(ExchangeStage::BROKEN)
            }
            decided => decided,
        };
    }

    /// The client has sent the whole body.
    pub fn request_body_ended(&mut self, now: Instant) {
        let bytes = self.bytes_uploaded;
        self.request_bytes = Some(bytes);
        self.measure(|measurement, recorder| measurement.request_body_ended(recorder, bytes, now));
    }

    pub fn response_head(&mut self, status: u16, header: HeaderLookup<'_, '_>, now: Instant) {
        self.note_status(status);
        self.measure(|measurement, _| measurement.response_head(status, header, now));
    }

    /// A piece of the response's body was read at `now`.
    pub fn response_body(&mut self, bytes: &[u8], now: Instant) {
        self.response_body_with_text(bytes, now, &mut |_, _| {});
    }

    /// The same, for a driver that shows the output: `show` gets each choice's index and its new text.
    pub fn response_body_with_text(&mut self, bytes: &[u8], now: Instant, show: &mut dyn FnMut(usize, &[u8])) {
        self.measure(|measurement, recorder| measurement.response_body(recorder, bytes, now, show));
    }

    /// Whether some of a compressed piece is still to be read. The driver should let other work run, and then
    /// call `response_body` with no bytes and the same instant, until this is false.
    pub fn has_backlog(&self) -> bool {
        matches!(&self.stage, ExchangeStage::Measuring(measurement) if measurement.observer.has_backlog())
    }

    /// The bytes that were last fed in had waited this long in the proxy.
    pub fn delayed(&mut self, delay: Duration) {
        self.measure(|measurement, _| measurement.delayed(delay));
    }

    /// The driver itself did not run for this long before `now`. Call it before feeding what was read after that.
    pub fn driver_paused(&mut self, pause: Duration, now: Instant) {
        self.measure(|measurement, _| measurement.driver_paused(pause, now));
    }

    /// The driver passes the body on in a form that can't be read.
    pub fn stop_reading(&mut self, cause: Cause) {
        self.measure(|measurement, _| measurement.observer.abandon(cause));
    }

    /// The client takes no more for now, so the driver has stopped reading the response.
    pub fn client_blocked(&mut self, now: Instant) {
        self.measure(|measurement, _| measurement.client_blocked(now));
    }

    pub fn client_resumed(&mut self, now: Instant) {
        self.measure(|measurement, _| measurement.client_resumed(now));
    }

    /// The driver answers with this status in the upstream's stead.
    pub fn answered_with(&mut self, status: u16) {
        self.note_status(status);
        self.measure(|measurement, _| measurement.observer.answered_with(status));
    }

    /// How long after arrival the latest output came.
    pub fn last_output(&self) -> Option<Duration> {
        match &self.stage {
            ExchangeStage::Measuring(measurement) => measurement.observer.last_output(),
            _ => None,
        }
    }

    /// How many events so far had output.
    pub fn output_events(&self) -> u64 {
        match &self.stage {
            ExchangeStage::Measuring(measurement) => measurement.observer.output_events(),
            _ => 0,
        }
    }

    /// How long the server has owed a stream its next output. It is zero for any other request.
    pub fn silence(&self, now: Instant) -> Duration {
        match &self.stage {
            ExchangeStage::Measuring(measurement) => measurement.silence(now),
            _ => Duration::ZERO,
        }
    }

    pub fn has_seen_done_signal(&self) -> bool {
        matches!(&self.stage, ExchangeStage::Measuring(measurement) if measurement.observer.is_done())
    }

    /// Publishes the result: at once, or when the tokenizer has counted the output.
    pub fn finish(&mut self, ending: Ending, now: Instant) {
        self.pass_if_undecided();
        let recorder = &self.recorder;
        match std::mem::replace(&mut self.stage, ExchangeStage::Finished) {
            ExchangeStage::Measuring(mut measurement) => {
                measurement.observer.request_size(self.request_bytes);
                recorder.ledger.shield(|| measurement.finish(recorder, self.line.clone(), ending, now));
            }
            ExchangeStage::Passing { why, status } => {
                let why = if ending == Ending::Failed(Cause::Overloaded) { Unmeasured::Refused } else { why };
                recorder.publish_passthrough(&Passthrough { line: Some(&self.line), status, why });
            }
            ExchangeStage::Undecided(_) | ExchangeStage::Finished => {}
        }
    }

    fn pass_if_undecided(&mut self) {
        if matches!(self.stage, ExchangeStage::Undecided(_)) {
            self.stage = ExchangeStage::passing(NotInference::UnknownBody);
        }
    }

    fn note_status(&mut self, answer: u16) {
        self.pass_if_undecided();
        if let ExchangeStage::Passing { status, .. } = &mut self.stage {
            *status = Some(answer);
        }
    }

    /// After a panic the measurement's state can't be trusted, so the rest of the reply is not read.
    fn measure(&mut self, step: impl FnOnce(&mut Measurement, &Recorder)) {
        let ExchangeStage::Measuring(measurement) = &mut self.stage else { return };
        if self.recorder.ledger.shield(|| step(measurement, &self.recorder)).is_none() {
            measurement.observer.abandon(Cause::InternalError);
        }
    }
}
