//! Sends each request when it is due, whether or not the earlier ones have been answered.

use std::collections::BTreeSet;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::error::ProbeError;
use super::exchange::{Probe, ProbeResult};
use super::fidelity::Fidelity;
use super::schedule::{PlannedRequest, Schedule, WantedTokens};
use crate::support::text::seconds;

pub(super) struct OpenLoop<'a> {
    probe: Probe,
    /// The models that are asked for as the log names them. The probe's own stands in for the rest.
    kept_models: BTreeSet<String>,
    schedule: Schedule<'a>,
    upcoming: Option<PlannedRequest>,
    start: Instant,
    open: JoinSet<(WantedTokens, ProbeResult)>,
    max_open: usize,
    ended: usize,
    fidelity: Fidelity,
}

impl<'a> OpenLoop<'a> {
    pub fn start(probe: Probe, kept_models: BTreeSet<String>, mut schedule: Schedule<'a>, max_open: usize) -> Self {
        Self {
            probe,
            kept_models,
            upcoming: schedule.requests.next(),
            schedule,
            start: Instant::now(),
            open: JoinSet::new(),
            max_open,
            ended: 0,
            fidelity: Fidelity::default(),
        }
    }

    /// The next request to end, or `None` once all have. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<ProbeResult>, ProbeError> {
        loop {
            let due = self.upcoming.as_ref().map(|request| self.start + request.due);
            let has_room = self.open.len() < self.max_open;
            if due.is_some() && !has_room {
                self.fidelity.note_max_open();
            }
            tokio::select! {
                // Requests that have ended go first, so that they do not count as open.
                biased;
                Some(ended) = self.open.join_next() => {
                    let Ok((wanted, result)) = ended else { continue };
                    self.ended += 1;
                    self.fidelity.note_ended(wanted, &result.record);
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
        let Some(PlannedRequest { due, prompt, model, stream, labels, wanted }) = self.upcoming.take() else {
            return Ok(());
        };
        let mut probe = self.probe.clone();
        probe.model = model.filter(|model| self.kept_models.contains(model)).or(probe.model);
        probe.stream &= stream;
        probe.max_tokens = wanted.output;
        let uri = probe.endpoint()?;
        let concurrency = self.open.len() as u64 + 1;
        self.open.spawn(async move {
            let mut result = probe.send(&uri, &prompt, concurrency, &mut |_| {}).await;
            result.record.labels = labels;
            (wanted, result)
        });
        self.upcoming = self.schedule.requests.next();
        self.fidelity.note_sent(self.start.elapsed().saturating_sub(due));
        Ok(())
    }

    pub fn progress(&self) -> String {
        let elapsed = self.start.elapsed();
        let mut line = format!("{} of {} requests ended, {} open", self.ended, self.schedule.count, self.open.len());
        let behind = self.upcoming.as_ref().map_or(0.0, |request| elapsed.saturating_sub(request.due).as_secs_f64());
        if behind >= 1.0 {
            line += &format!(", {} behind", seconds(behind));
        }
        line
    }

    /// Closes the requests that are still open, and returns the warnings about the run.
    pub fn finish(self) -> Vec<String> {
        let mut warnings = self.fidelity.warnings();
        let open = self.open.len();
        let unsent = self.schedule.count - self.ended - open;
        if open + unsent > 0 {
            warnings.push(format!("the run was interrupted, which leaves out {open} open and {unsent} unsent"));
        }
        warnings
    }
}
