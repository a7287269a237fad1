//! All requests' events on one clock. It finds the slow steps, and settles each spell of them once it is over.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::hang::Hang;
use super::roster::{PromptSent, Roster};
use super::spell::{Sequel, SlowStep, Spell};
use super::usual_step::{UsualStep, is_slow};
use crate::observe::{Ending, Interruption};

#[derive(Debug)]
pub(super) struct EngineTimeline {
    pub roster: Roster,
    pub hang: Hang,
    usual_step: UsualStep,
    spell: Option<Box<Spell>>,
    /// When any stream last had output.
    silent_since: Option<Instant>,
    latest_first_output: Option<Instant>,
    latest_departure: Option<Instant>,
    /// The latest stretch in which the proxy itself did not run.
    own_pause: Option<Range<Instant>>,
}

impl EngineTimeline {
    pub fn new(hang_after: Duration) -> Self {
        Self {
            roster: Roster::default(),
            hang: Hang::new(hang_after),
            usual_step: UsualStep::default(),
            spell: None,
            silent_since: None,
            latest_first_output: None,
            latest_departure: None,
            own_pause: None,
        }
    }

    pub fn sent(&mut self, prompt: PromptSent) {
        self.roster.add(prompt);
    }

    pub fn proxy_paused(&mut self, pause: Range<Instant>) {
        self.own_pause = Some(match &self.own_pause {
            Some(earlier) if pause.start <= earlier.end => earlier.start.min(pause.start)..earlier.end.max(pause.end),
            _ => pause,
        });
    }

    pub fn first_output(&mut self, id: u64, now: Instant) {
        self.output(None, now);
        self.latest_first_output = Some(now);
        if let (Some(prompt), Some(spell)) = (self.roster.begin_stream(id, now), &mut self.spell) {
            spell.first_output(prompt, now, self.latest_departure, &mut self.roster);
        }
    }

    pub fn done(&mut self, id: u64, now: Instant) {
        if let (Some(_), Some(spell)) = (self.roster.end_stream(id, now), &mut self.spell) {
            spell.acquit(id, &mut self.roster);
        }
    }

    /// Some stream had output, `gap` after its own last.
    pub fn output(&mut self, gap: Option<Duration>, now: Instant) {
        self.hang.output(now);
        let step = self.slow_step(gap, now);
        self.silent_since = self.silent_since.max(Some(now));
        self.forget_unfinished_step();
        self.advance(step);
        if let Some(gap) = gap {
            self.usual_step.add(gap, now, self.roster.waiting().len() > 0);
        }
    }

    /// A record can't wait for the spell to end, so its part is settled on what is known now.
    pub fn leave(&mut self, id: u64, ending: Ending, now: Instant) -> Interruption {
        if let Some(owed) = self.roster.owed_to(id) {
            self.hang.leave(owed, ending, now);
        }
        let step_so_far = self.slow_step(None, now).map(|step| SlowStep { is_unfinished: true, ..step });
        if step_so_far.is_none() {
            self.forget_unfinished_step();
        }
        self.advance(step_so_far);
        if let Some(spell) = self.spell.take() {
            self.spell = spell.settle_for(id, &mut self.roster);
            if self.spell.is_none() {
                // The silence so far has been charged, and must not be charged again.
                self.silent_since = self.silent_since.max(step_so_far.map(|step| step.end));
            }
        }
        self.latest_departure = Some(now);
        self.roster.remove(id)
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
        self.spell = self.spell.take().and_then(|spell| spell.without_unfinished_step(&mut self.roster));
    }

    /// `step` is the latest silence, if that was a slow step.
    fn advance(&mut self, step: Option<SlowStep>) {
        self.settle_if_over(step);
        let (Some(step), Some(usual)) = (step, self.usual_step.get()) else { return };
        match &mut self.spell {
            Some(spell) => spell.push(step, &mut self.roster),
            None => self.spell = Some(Box::new(Spell::new(step, usual, self.latest_first_output, &self.roster))),
        }
    }

    fn settle_if_over(&mut self, next: Option<SlowStep>) {
        let (Some(spell), Some(silent_since)) = (&self.spell, self.silent_since) else { return };
        let usual_pace_until = next.map_or(silent_since, |step| step.start);
        let sequel = if spell.is_over_by(usual_pace_until) {
            Sequel::UsualPace
        } else if next.is_some() && spell.has_ended() {
            Sequel::SlowStep
        } else {
            return;
        };
        if let Some(spell) = self.spell.take() {
            spell.settle(sequel, &mut self.roster);
        }
    }
}
