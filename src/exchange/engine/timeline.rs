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
    spell: Option<Spell>,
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
            spell.first_output(prompt, now, self.latest_departure);
        }
    }

    /// Some stream had output, `gap` after its own last.
    pub fn output(&mut self, gap: Option<Duration>, now: Instant) {
        self.hang.output(now);
        let step = self.slow_step(gap, now);
        self.silent_since = self.silent_since.max(Some(now));
        self.settle_if_over(step);
        let spell = self.spell.take();
        self.spell = self.extend(spell, step);
        if let Some(gap) = gap {
            self.usual_step.add(gap, now, self.roster.waiting().len() > 0);
        }
    }

    /// A record can't wait for the spell to end, so its part is settled on what is known now.
    pub fn leave(&mut self, id: u64, ending: Ending, now: Instant) -> Interruption {
        if let Some(owed) = self.roster.owed_to(id) {
            self.hang.leave(owed, ending, now);
        }
        let step_so_far = self.slow_step(None, now);
        self.settle_if_over(step_so_far);
        if let Some(spell) = self.extend(self.spell.clone(), step_so_far) {
            let charges = spell.blame(self.roster.waiting(), Sequel::Unknown);
            let is_culprit = charges.iter().flat_map(|charge| &charge.culprits).any(|&(culprit, _)| culprit == id);
            if is_culprit {
                self.roster.book(&charges, None);
                self.spell = None;
                self.silent_since = self.silent_since.max(step_so_far.map(|step| step.end));
            } else {
                self.roster.book(&charges, Some(id));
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
        is_slow(length, usual).then_some(SlowStep { start, end: now, length, follows_departure })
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
        let charges = spell.blame(self.roster.waiting(), sequel);
        self.roster.book(&charges, None);
        self.spell = None;
    }

    fn extend(&self, spell: Option<Spell>, step: Option<SlowStep>) -> Option<Spell> {
        match (spell, step) {
            (Some(mut spell), Some(step)) => {
                spell.push(step);
                Some(spell)
            }
            (None, Some(step)) => Some(Spell::new(step, self.usual_step.get()?, self.latest_first_output)),
            (spell, None) => spell,
        }
    }
}
