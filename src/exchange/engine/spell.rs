//! Slow steps in a row, and the rules that say whose prefill they were.
//!
//! A prefill ends with its request's first output, so that is the main evidence. Waiting is none: a request in the
//! queue waits too. Where the first output can't be awaited, a long prompt that came just as the spell began is taken.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::roster::{Charge, PromptSent};
use super::usual_step::is_slow;

/// Beyond this, the oldest steps are forgotten.
const MAX_STEPS: usize = 512;
/// No engine reads a prompt in chunks smaller than this.
const LEAST_CHUNK_BYTES: u64 = 256;
/// With no first output to go by, a shorter prompt that came as the spell began is taken for chance.
const LONG_PROMPT_BYTES: u64 = 1024;
/// An image's URL or a stored conversation's id makes a large prompt of a small request, so any may take this long.
const ANY_PREFILL: Duration = Duration::from_secs(5);
/// On a CPU, one stream with a long context has been seen to make every step six times as long.
const MOST_BATCH_SLOWDOWN: u32 = 8;
/// A server tokenizes a prompt before it reads it. One core has been seen to need half of this.
const TOKENIZING_PER_BYTE: Duration = Duration::from_micros(2);
/// A request that is larger than this allows for is mostly images, which are not tokenized.
const LONGEST_TOKENIZING: Duration = Duration::from_secs(1);
const LEAST_TOLERANCE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug)]
pub(super) struct SlowStep {
    pub start: Instant,
    pub end: Instant,
    /// Without any pause of our own.
    pub length: Duration,
    /// A request ended as it began, and so freed a slot.
    pub follows_departure: bool,
}

/// What is known of the time after a spell's last step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sequel {
    UsualPace,
    SlowStep,
    /// A request's record is due before the spell is over.
    Unknown,
}

#[derive(Clone, Debug)]
pub(super) struct Spell {
    usual: Duration,
    /// A stream joined the batch as it began, and its first steps are no slower than that alone could make them.
    may_be_larger_batch: bool,
    /// Never empty.
    steps: Vec<SlowStep>,
    /// The requests whose first output came as the last step ended.
    first_outputs: Vec<(PromptSent, Instant)>,
    has_ended: bool,
}

impl Spell {
    pub fn new(step: SlowStep, usual: Duration, latest_first_output: Option<Instant>) -> Self {
        let mut spell =
            Self { usual, may_be_larger_batch: false, steps: vec![step], first_outputs: Vec::new(), has_ended: false };
        let follows_first_output = latest_first_output.is_some_and(|at| at + spell.slack() >= step.start);
        spell.may_be_larger_batch = follows_first_output && step.length < usual * MOST_BATCH_SLOWDOWN;
        spell
    }

    /// The outputs of one step reach us within this of each other.
    fn tolerance(&self) -> Duration {
        (self.usual / 2).max(LEAST_TOLERANCE)
    }

    /// A prompt may take this long to reach the batch, and a first token to become output.
    fn slack(&self) -> Duration {
        (self.usual * 3).max(LEAST_TOLERANCE * 2)
    }

    fn last(&self) -> SlowStep {
        self.steps[self.steps.len() - 1]
    }

    /// Whether something at `moment` comes too late to have to do with this spell.
    pub fn is_over_by(&self, moment: Instant) -> bool {
        moment > self.last().end + self.slack()
    }

    /// Whether a first output has come, so that a further slow step begins another spell.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn push(&mut self, step: SlowStep) {
        if self.steps.len() == MAX_STEPS {
            self.steps.remove(0);
        }
        self.steps.push(step);
    }

    pub fn first_output(&mut self, prompt: PromptSent, now: Instant, latest_departure: Option<Instant>) {
        self.has_ended = true;
        let end = self.last().end;
        // A full batch was slow until a request left it, and this one then took the slot without slowing anything.
        let took_a_freed_slot = self.may_be_larger_batch
            && now > end + self.tolerance()
            && latest_departure.is_some_and(|at| at + self.tolerance() >= end);
        let is_of_a_later_step = self.first_outputs.first().is_some_and(|&(_, at)| now > at + self.tolerance());
        if self.could_be_in(&prompt, &self.last()) && !took_a_freed_slot && !is_of_a_later_step {
            self.first_outputs.push((prompt, now));
        }
    }

    /// A step that was already overdue when a prompt came was not slowed by it.
    fn could_be_in(&self, prompt: &PromptSent, step: &SlowStep) -> bool {
        prompt.at <= step.start + self.usual + LEAST_TOLERANCE
    }

    /// Whether `prompt` would have reached the batch just as the spell began, had it found a free slot.
    fn began_on_arrival_of(&self, prompt: &PromptSent) -> bool {
        let first = &self.steps[0];
        let tokenizing = TOKENIZING_PER_BYTE * u32::try_from(prompt.bytes).unwrap_or(u32::MAX);
        self.could_be_in(prompt, first) && prompt.at + tokenizing.min(LONGEST_TOKENIZING) + self.slack() >= first.start
    }

    /// What each step cost a stream, and who is to blame. `waiting` are the requests that have had no output.
    pub fn blame<'a>(&self, waiting: impl Iterator<Item = &'a PromptSent> + Clone, sequel: Sequel) -> Vec<Charge> {
        let suspects = self.suspects(waiting, sequel);
        let bytes: u64 = suspects.iter().map(|prompt| prompt.bytes).sum();
        let Some(explained) = self.steps_explained_by(&suspects, bytes) else { return Vec::new() };
        // If the engine was already slow before the prefill, that was the streams' pace.
        let pace = match self.steps[..explained.start] {
            [.., earlier, later] => earlier.length.min(later.length),
            _ => self.usual,
        };
        let slow_steps = self.steps[explained].iter().filter(|step| is_slow(step.length, pace));
        let charges: Vec<_> = slow_steps.map(|step| self.charge(step, pace, &suspects)).collect();

        // No engine needs a whole step for each byte of a prompt. One that seems to has stalled.
        let most = self.usual.saturating_mul(u32::try_from(bytes).unwrap_or(u32::MAX)).max(ANY_PREFILL);
        if charges.iter().map(|charge| charge.lost).sum::<Duration>() > most { Vec::new() } else { charges }
    }

    fn suspects<'a>(&self, waiting: impl Iterator<Item = &'a PromptSent> + Clone, sequel: Sequel) -> Vec<PromptSent> {
        let mut suspects: Vec<_> = self.first_outputs.iter().map(|&(prompt, _)| prompt).collect();
        let first = self.steps[0];
        let newest_admitted = suspects.iter().map(|prompt| prompt.at).max();
        let outlasts_them =
            sequel == Sequel::SlowStep || !suspects.iter().any(|prompt| self.could_be_in(prompt, &first));
        let may_yet_end = sequel == Sequel::Unknown && !self.has_ended && !self.may_be_larger_batch;

        for prompt in waiting.clone() {
            // Engines admit in order. So one that was overtaken is not queued, but is being read in chunks.
            let was_overtaken = prompt.is_streamed && outlasts_them && newest_admitted.is_some_and(|at| prompt.at < at);
            let shows_no_first_output = !prompt.is_streamed || may_yet_end;
            let is_long = prompt.bytes >= LONG_PROMPT_BYTES;
            if was_overtaken || (shows_no_first_output && is_long && self.began_on_arrival_of(prompt)) {
                suspects.push(*prompt);
            }
        }
        // A smaller batch is not slower. So a spell that begins as a slot is freed is of the next in the queue.
        if suspects.is_empty() && may_yet_end && first.follows_departure {
            let next = waiting.filter(|prompt| prompt.is_streamed).min_by_key(|prompt| (prompt.at, prompt.id));
            suspects.extend(next.filter(|prompt| prompt.bytes >= LONG_PROMPT_BYTES));
        }
        suspects
    }

    fn steps_explained_by(&self, suspects: &[PromptSent], bytes: u64) -> Option<Range<usize>> {
        let mut start =
            self.steps.iter().position(|step| suspects.iter().any(|prompt| self.could_be_in(prompt, step)))?;
        if self.may_be_larger_batch {
            // If the steps grew sharply when a slot was freed, the suspects had queued for it until then.
            let is_admission = |pair: &[SlowStep]| pair[1].follows_departure && pair[1].length > pair[0].length * 2;
            start = start.max(self.steps.windows(2).rposition(is_admission).map_or(0, |before| before + 1));
        }
        let most = (bytes / LEAST_CHUNK_BYTES + 1).min(MAX_STEPS as u64) as usize;
        let count = self.steps.len();
        if self.first_outputs.is_empty() {
            Some(start..count.min(start + most))
        } else {
            Some(start.max(count.saturating_sub(most))..count)
        }
    }

    /// Prompts that were read together share the step by their size.
    fn charge(&self, step: &SlowStep, pace: Duration, suspects: &[PromptSent]) -> Charge {
        let present = suspects.iter().filter(|prompt| self.could_be_in(prompt, step));
        let weight = |prompt: &PromptSent| prompt.bytes.max(1) as f64;
        let total: f64 = present.clone().map(weight).sum();
        Charge {
            from: step.start + self.tolerance(),
            until: step.end - self.tolerance(),
            lost: step.length - pace,
            culprits: present.map(|prompt| (prompt.id, weight(prompt) / total)).collect(),
        }
    }
}
