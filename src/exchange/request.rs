//! The driver's handle on one request, whether that is inference or not.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::measurement::{Measurement, Opening, ShowText};
use super::recorder::Recorder;
use super::sink::{Passthrough, RequestLine, Unmeasured};
use crate::observe::{Ending, Endpoint, HeaderLookup, NotInference, ReadTime, RequestScan, TraceContext};
use crate::record::Cause;

/// A request's head, and when it arrived.
pub struct RequestStart<'a> {
    pub method: &'a str,
    /// Without the query.
    pub path: &'a str,
    /// It may hold a key, so nothing of it may be kept.
    pub query: Option<&'a str>,
    pub header: HeaderLookup<'a, 'a>,
    pub at: Instant,
    pub wall_clock: SystemTime,
}

/// Tell it what happens, in order and with instants that never run backwards:
///
/// 1. `begin`, then `request_body` for each read of the request, and `request_body_ended`.
/// 2. `response_head`, then `response_body` for each read of the reply. These may begin before the request has ended.
/// 3. `finish`, however and whenever the request ends. After that, no method has any effect.
///
/// No method panics or blocks.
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
        let request_bytes = (start.header)("content-length").and_then(|length| length.trim().parse().ok());
        let first_stage = || {
            let settings = &recorder.settings;
            let mut scan =
                match Endpoint::find(&settings.routes, start.method, &settings.path_prefix, start.path, start.query) {
                    Ok(endpoint) => RequestScan::with_labels(endpoint, settings.labels, start.header, start.query),
                    Err(why) => return ExchangeStage::passing(why),
                };
            if settings.hashes_prompts {
                scan.hash_prompt(request_bytes);
            }
            let caller = TraceContext::read(start.header);
            ExchangeStage::of(recorder, Opening { scan, at: start.at, wall_clock: start.wall_clock, caller })
        };
        let stage = recorder.ledger.shield(first_stage).unwrap_or(ExchangeStage::BROKEN);
        let line = RequestLine::new(start.method, start.path);
        Self { recorder: recorder.clone(), line, stage, bytes_uploaded: 0, request_bytes }
    }

    /// For a request that the driver knows can't be read, whatever its path.
    pub fn unmeasured(recorder: &Arc<Recorder>, line: RequestLine, why: Unmeasured) -> Self {
        let stage = ExchangeStage::Passing { why, status: None };
        Self { recorder: recorder.clone(), line, stage, bytes_uploaded: 0, request_bytes: None }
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
        self.measure(|measurement, _| measurement.request_body_ended(bytes, now));
    }

    /// The upstream takes no more of the request for now, or has not yet accepted the connection.
    pub fn upload_blocked(&mut self, now: Instant) {
        self.measure(|measurement, _| measurement.observer.set_upload_blocked(true, now));
    }

    pub fn upload_resumed(&mut self, now: Instant) {
        self.measure(|measurement, _| measurement.observer.set_upload_blocked(false, now));
    }

    /// Some of the request had waited this long in the proxy.
    pub fn request_delayed(&mut self, delay: Duration, now: Instant) {
        self.measure(|measurement, recorder| measurement.request_delayed(recorder, delay, now));
    }

    pub fn response_head(&mut self, status: u16, header: HeaderLookup<'_, '_>, now: Instant) {
        self.note_status(status);
        self.measure(|measurement, _| measurement.response_head(status, header, now));
    }

    /// A few compressed bytes can hold a great deal. So that they don't hold up other streams, only a slice of them is
    /// decompressed here. While `is_decompressing`, let other work run, and then call `decompress_more`.
    pub fn response_body(&mut self, bytes: &[u8], time: impl Into<ReadTime>) {
        self.measure(|measurement, recorder| measurement.response_body(recorder, bytes, time.into(), None));
    }

    pub fn is_decompressing(&self) -> bool {
        matches!(&self.stage, ExchangeStage::Measuring(measurement) if measurement.observer.is_decompressing())
    }

    pub fn decompress_more(&mut self, read_at: Instant) {
        self.response_body(&[], read_at);
    }

    /// For a driver that shows the output. It has no other streams to hold up, so all is decompressed at once.
    pub fn response_body_with_text(&mut self, bytes: &[u8], now: Instant, show: ShowText<'_>) {
        self.measure(|measurement, recorder| {
            measurement.response_body(recorder, bytes, now.into(), Some(show));
            while measurement.observer.is_decompressing() {
                measurement.response_body(recorder, &[], now.into(), Some(show));
            }
        });
    }

    /// The driver passes the body on in a form that can't be read.
    pub fn stop_reading(&mut self, cause: Cause) {
        self.measure(|measurement, _| measurement.observer.abandon(cause));
    }

    /// The client takes no more for now, so the driver has stopped reading the response.
    pub fn client_blocked(&mut self, now: Instant) {
        self.measure(|measurement, recorder| measurement.client_blocked(recorder, now));
    }

    pub fn client_resumed(&mut self, now: Instant) {
        self.measure(|measurement, recorder| measurement.client_resumed(recorder, now));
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

    /// How long a stream has waited for the server to make progress. It is zero for any other request.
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
        measurement.share_progress();
    }
}
