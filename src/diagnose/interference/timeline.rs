//! All requests' events on one clock. It finds the slow steps, and attributes each run of them once it is over.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::requests::{EngineRequests, Interruption};
use super::slow_steps::{NextStep, SlowStep, SlowStepRun};
use super::usual_step::{UsualStep, is_slow};

#[derive(Debug, Default)]
pub(super) struct EngineTimeline {
    pub requests: EngineRequests,
    usual_step: UsualStep,
    run: Option<Box<SlowStepRun>>,
    /// When any stream last had output.
    silent_since: Option<Instant>,
    latest_first_output: Option<Instant>,
    latest_departure: Option<Instant>,
    /// The latest stretch in which the proxy itself did not run.
    own_pause: Option<Range<Instant>>,
}

impl EngineTimeline {
    pub fn proxy_paused(&mut self, pause: Range<Instant>) {
        self.own_pause = Some(match &self.own_pause {
            Some(earlier) if pause.start <= earlier.end => earlier.start.min(pause.start)..earlier.end.max(pause.end),
            _ => pause,
        });
    }

    pub fn first_output(&mut self, id: u64, now: Instant) {
        self.output(None, now);
        self.latest_first_output = Some(now);
        if let (Some(prompt), Some(run)) = (self.requests.begin_stream(id, now), &mut self.run) {
            run.first_output(prompt, now, self.latest_departure, &mut self.requests);
        }
    }

    pub fn done(&mut self, id: u64, now: Instant) {
        if let (Some(_), Some(run)) = (self.requests.end_stream(id, now), &mut self.run) {
            run.rule_out(id, &mut self.requests);
        }
    }

    /// Some stream had output, `gap` after its own last.
    pub fn output(&mut self, gap: Option<Duration>, now: Instant) {
        let step = self.slow_step(gap, now);
        self.silent_since = self.silent_since.max(Some(now));
        self.forget_unfinished_step();
        self.advance(step);
        if let Some(gap) = gap {
            self.usual_step.add(gap, now, self.requests.waiting().len() > 0);
        }
    }

    /// A record can't wait for the run to end, so its part is worked out from what is known now.
    pub fn leave(&mut self, id: u64, now: Instant) -> Interruption {
        let step_so_far = self.slow_step(None, now).map(|step| SlowStep { is_unfinished: true, ..step });
        if step_so_far.is_none() {
            self.forget_unfinished_step();
        }
        self.advance(step_so_far);
        if let Some(run) = self.run.take() {
            self.run = run.finish_for(id, &mut self.requests);
            if self.run.is_none() {
                // The silence so far has been attributed, and must not count again.
                self.silent_since = self.silent_since.max(step_so_far.map(|step| step.end));
            }
        }
        self.latest_departure = Some(now);
        self.requests.remove(id)
    }

    /// The silence up to `now`, if it is a slow step. While any stream has output, the engine is not held up.
    fn slow_step(&self, gap: Option<Duration>, now: Instant) -> Option<SlowStep> {
        let usual = self.usual_step.get()?;
        let silence = now.saturating_duration_since(self.silent_since?);
        // Sending a step's outputs takes a while. The silence lacks that time, and the stream's own gap has it.
        let whole = gap.map_or(silence, |gap| gap.clamp(silence, silence + usual));
        let start = now.checked_sub(whole)?;
        let paused = self.own_pause.as_ref().map(|pause| pause.end.saturating_duration_since(pause.start.max(start)));
        let length = whole.saturating_sub(paused.unwrap_or_default());
        let follows_departure = self.latest_departure.is_some_and(|at| at + usual >= start);
        is_slow(length, usual).then_some(SlowStep { start, end: now, length, follows_departure, is_unfinished: false })
    }

    fn forget_unfinished_step(&mut self) {
        self.run = self.run.take().and_then(|run| run.without_unfinished_step(&mut self.requests));
    }

    /// `step` is the latest silence, if that was a slow step.
    fn advance(&mut self, step: Option<SlowStep>) {
        self.finish_run_if_over(step);
        let (Some(step), Some(usual)) = (step, self.usual_step.get()) else { return };
        match &mut self.run {
            Some(run) => run.push(step, &mut self.requests),
            None => self.run = Some(Box::new(SlowStepRun::new(step, usual, self.latest_first_output, &self.requests))),
        }
    }

    fn finish_run_if_over(&mut self, next: Option<SlowStep>) {
        let (Some(run), Some(silent_since)) = (&self.run, self.silent_since) else { return };
        let usual_pace_until = next.map_or(silent_since, |step| step.start);
        let next = if run.is_over_by(usual_pace_until) {
            NextStep::Usual
        } else if next.is_some() && run.has_ended() {
            NextStep::Slow
        } else {
            return;
        };
        if let Some(run) = self.run.take() {
            run.finish(next, &mut self.requests);
        }
    }
}
