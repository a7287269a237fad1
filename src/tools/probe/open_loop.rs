//! Sends each request when it is due, whether or not those of other conversations have been answered.
//!
//! A slow server therefore does not keep new conversations away, until `--max-open` requests are open. The load can still
//! differ from the plan, so the run ends with a warning if requests went out over 100 ms late, or if lengths or the cached
//! share were a tenth off.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::error::ProbeError;
use super::exchange::{Probe, ProbeResult};
use super::schedule::{PlannedRequest, Schedule, WantedTokens};
use crate::record::{Record, Workload};
use crate::support::text::{counted, latency, percent, seconds};

pub(super) struct OpenLoop<'a> {
    probe: Probe,
    /// The models that are asked for as the log names them. The probe's own stands in for the rest.
    kept_models: BTreeSet<String>,
    schedule: Schedule<'a>,
    start: Instant,
    open: JoinSet<Ended>,
    max_open: usize,
    ended: usize,
    accuracy: LoadAccuracy,
}

struct Ended {
    index: usize,
    at: Instant,
    wanted: WantedTokens,
    /// Empty unless a later turn quotes it.
    reply: Vec<u8>,
    result: ProbeResult,
}

impl<'a> OpenLoop<'a> {
    pub fn start(probe: Probe, kept_models: BTreeSet<String>, schedule: Schedule<'a>, max_open: usize) -> Self {
        Self {
            probe,
            kept_models,
            schedule,
            start: Instant::now(),
            open: JoinSet::new(),
            max_open,
            ended: 0,
            accuracy: LoadAccuracy::default(),
        }
    }

    /// The next request to end, or `None` once all have. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<ProbeResult>, ProbeError> {
        loop {
            let due = self.schedule.next_due().map(|due| self.start + due);
            let has_room = self.open.len() < self.max_open;
            if due.is_some() && !has_room {
                self.accuracy.note_max_open();
            }
            tokio::select! {
                // Requests that have ended go first, so that they do not count as open.
                biased;
                Some(ended) = self.open.join_next() => {
                    let Ok(Ended { index, at, wanted, reply, result }) = ended else { continue };
                    let tokens = result.record.output_tokens.or(result.record.output_events);
                    let tokens = tokens.map_or(wanted.output, |tokens| tokens.min(wanted.output.into()) as u32);
                    self.schedule.note_ended(index, at - self.start, &reply, tokens);
                    self.ended += 1;
                    self.accuracy.note_ended(wanted, &result.record);
                    return Ok(Some(result));
                }
                () = sleep_until(due.unwrap_or(self.start)), if due.is_some() && has_room => self.send_upcoming()?,
                else => return Ok(None),
            }
            // In a burst many requests are due at once, and the open ones must be read meanwhile.
            tokio::task::yield_now().await;
        }
    }

    fn send_upcoming(&mut self) -> Result<(), ProbeError> {
        let Some(PlannedRequest { index, due, messages, is_quoted, model, stream, labels, wanted }) =
            self.schedule.take(self.start.elapsed())
        else {
            return Ok(());
        };
        let mut probe = self.probe.clone();
        probe.model = model.filter(|model| self.kept_models.contains(model)).or(probe.model);
        probe.stream &= stream;
        probe.max_tokens = wanted.output;
        let uri = probe.endpoint()?;
        let concurrency = self.open.len() as u64 + 1;
        self.open.spawn(async move {
            let mut reply = Vec::new();
            let mut keep = |text: &[u8]| {
                if is_quoted {
                    reply.extend(text);
                }
            };
            let mut result = probe.send(&uri, &messages, concurrency, &mut keep).await;
            result.record.labels = labels;
            Ended { index, at: Instant::now(), wanted, reply, result }
        });
        self.accuracy.note_sent(self.start.elapsed().saturating_sub(due));
        Ok(())
    }

    pub fn progress(&self) -> String {
        let elapsed = self.start.elapsed();
        let mut line = format!("{} of {} requests ended, {} open", self.ended, self.schedule.count, self.open.len());
        let behind = self.schedule.next_due().map_or(0.0, |due| elapsed.saturating_sub(due).as_secs_f64());
        if behind >= 1.0 {
            line += &format!(", {} behind", seconds(behind));
        }
        line
    }

    /// Closes the requests that are still open, and returns the warnings about the run.
    pub fn finish(self) -> Vec<String> {
        let mut warnings = self.accuracy.warnings();
        let open = self.open.len();
        let unsent = self.schedule.count - self.ended - open;
        if open + unsent > 0 {
            warnings.push(format!("the run was interrupted, which leaves out {open} open and {unsent} unsent"));
        }
        warnings
    }
}

/// A timer on a busy machine can be this late without changing the load.
const LATE: Duration = Duration::from_millis(100);
/// The share by which lengths may be off before that is said.
const TOLERANCE: f64 = 0.1;

/// How far the load that was applied was from the one that was planned.
#[derive(Default)]
struct LoadAccuracy {
    sent: u64,
    late: u64,
    longest_delay: Duration,
    reached_max_open: bool,
    input: TokenDrift,
    output: TokenDrift,
    cached: TokenDrift,
    /// The input of the requests that `cached` covers.
    input_with_cached: f64,
    uncounted: u64,
}

/// Sums over the requests for which both counts are known.
#[derive(Default)]
struct TokenDrift {
    wanted: f64,
    got: f64,
    /// Of each request's difference, so that long ones can't make up for short ones.
    difference: f64,
}

impl TokenDrift {
    fn add(&mut self, wanted: Option<u32>, got: Option<u64>) {
        let (Some(wanted), Some(got)) = (wanted, got) else { return };
        self.wanted += f64::from(wanted);
        self.got += got as f64;
        self.difference += (got as f64 - f64::from(wanted)).abs();
    }

    fn warning(&self, what: &str, why: &str) -> Option<String> {
        let Self { wanted, got, difference } = self;
        (*difference > TOLERANCE * wanted).then(|| {
            let off = percent(difference / wanted);
            format!("the {what} were {off} off their lengths, with {got} tokens for {wanted} wanted; {why}")
        })
    }
}

impl LoadAccuracy {
    fn note_sent(&mut self, delay: Duration) {
        self.sent += 1;
        self.late += u64::from(delay > LATE);
        self.longest_delay = self.longest_delay.max(delay);
    }

    fn note_max_open(&mut self) {
        self.reached_max_open = true;
    }

    fn note_ended(&mut self, wanted: WantedTokens, record: &Record) {
        if !record.outcome.is_success() || record.workload() != Workload::Generation {
            return;
        }
        self.uncounted += u64::from(record.output_tokens.is_none());
        self.input.add(wanted.input, record.input_tokens);
        self.output.add(Some(wanted.output), record.output_tokens);
        self.cached.add(wanted.cached, record.cached_tokens);
        if wanted.cached.is_some() && record.cached_tokens.is_some() {
            self.input_with_cached += record.input_tokens.unwrap_or(0) as f64;
        }
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.late > 0 {
            let delay = latency(self.longest_delay.as_secs_f64() * 1e3);
            let why = if self.reached_max_open { "--max-open was reached" } else { "this machine was too busy" };
            warnings.push(format!(
                "the probe could not keep up, as {why}: it sent {} of {} late, by up to {delay}, and the latencies \
                 leave that wait out",
                self.late,
                counted(self.sent, "request"),
            ));
        }
        warnings.extend(self.input.warning("prompts", "the server may cut them, or have a longer chat template"));
        warnings.extend(self.output.warning("replies", "the server may not take ignore_eos"));
        if (self.cached.got - self.cached.wanted).abs() > TOLERANCE * self.input_with_cached {
            let [got, wanted] =
                [self.cached.got, self.cached.wanted].map(|tokens| percent(tokens / self.input_with_cached));
            warnings.push(format!("{got} of the input was cached, and {wanted} in the log"));
        }
        if self.uncounted > 0 {
            warnings.push(format!("{} had no usage, so lengths went unchecked", counted(self.uncounted, "request")));
        }
        warnings
    }
}
