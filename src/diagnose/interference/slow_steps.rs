//! Slow steps in a row, and the rules that say whose prefill they were.
//!
//! A prefill ends with its request's first output, so that is the main evidence. A queued request also has no output,
//! so waiting alone does not show a prefill.
//!
//! Sometimes there is no first output to go by: an unstreamed request shows none, and a stream's record may be due
//! before the culprit's comes. A long prompt is then blamed if the slow steps began just as it arrived, or just as a
//! slot was freed for it.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::requests::{DelayByRequest, EngineRequests, SentRequest, StepDelay};
use super::suspects::{Evidence, Suspects, SuspectsInStep};
use super::usual_step::is_slow;

/// Beyond this, the oldest steps are forgotten.
const MAX_STEPS: usize = 512;
/// No engine reads a prompt in chunks smaller than this.
const LEAST_CHUNK_BYTES: u64 = 256;
/// With no first output to go by, a shorter prompt that came as the run began is taken for chance.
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
    /// The silence goes on, and `end` is only how far it has come.
    pub is_unfinished: bool,
}

/// The step that followed a run's last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NextStep {
    Usual,
    Slow,
}

/// It keeps its suspects up to date as things happen, so that it can say at any time who is to blame.
#[derive(Debug)]
pub(super) struct SlowStepRun {
    usual: Duration,
    /// A stream joined the batch as it began.
    follows_first_output: bool,
    /// Never empty.
    steps: Vec<SlowStep>,
    suspects: Suspects,
    has_provisional_suspects: bool,
    has_ended: bool,
    admitted: Option<Admitted>,
}

/// The requests whose first output came as the last step ended.
#[derive(Clone, Copy, Debug)]
struct Admitted {
    first_output: Instant,
    /// When the newest of them was sent.
    newest: Instant,
    /// Whether any of them could have been read in the first step.
    explains_the_start: bool,
}

impl SlowStepRun {
    pub fn new(
        step: SlowStep,
        usual: Duration,
        latest_first_output: Option<Instant>,
        requests: &EngineRequests,
    ) -> Self {
        let mut run = Self {
            usual,
            follows_first_output: false,
            steps: vec![step],
            suspects: Suspects::default(),
            has_provisional_suspects: false,
            has_ended: false,
            admitted: None,
        };
        run.follows_first_output = latest_first_output.is_some_and(|at| at + run.slack() >= step.start);
        run.suspect_long_arrivals(requests.waiting().filter(|prompt| !prompt.is_streamed), Evidence::Arrival);
        run
    }

    /// Whether its first steps are no slower than a stream's joining the batch alone could make them.
    fn may_be_larger_batch(&self) -> bool {
        self.follows_first_output && self.steps[0].length < self.usual * MOST_BATCH_SLOWDOWN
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

    /// Whether something at `moment` comes too late to have to do with this run.
    pub fn is_over_by(&self, moment: Instant) -> bool {
        moment > self.last().end + self.slack()
    }

    /// Whether a first output has come, so that a further slow step begins another run.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn push(&mut self, step: SlowStep, requests: &mut EngineRequests) {
        self.steps.pop_if(|last| last.is_unfinished);
        if self.steps.len() == MAX_STEPS {
            self.steps.remove(0);
            // They were suspected for when the run began, which is now forgotten.
            self.suspects.remove_all(|_| true, requests);
            self.has_provisional_suspects = false;
        }
        self.steps.push(step);
    }

    /// Takes back a step that was pushed before its end. Returns `None` if that was the only one.
    pub fn without_unfinished_step(mut self: Box<Self>, requests: &mut EngineRequests) -> Option<Box<Self>> {
        if self.steps.pop_if(|last| last.is_unfinished).is_some() {
            self.forget_provisional_suspects(requests);
        }
        if self.steps.is_empty() {
            self.close(requests);
            return None;
        }
        Some(self)
    }

    pub fn first_output(
        &mut self,
        prompt: SentRequest,
        now: Instant,
        latest_departure: Option<Instant>,
        requests: &mut EngineRequests,
    ) {
        self.has_ended = true;
        self.forget_provisional_suspects(requests);
        self.suspects.remove(prompt.id, requests);
        let end = self.last().end;
        // A full batch was slow until a request left it, and this one then took the slot without slowing anything.
        let took_a_freed_slot = self.may_be_larger_batch()
            && now > end + self.tolerance()
            && latest_departure.is_some_and(|at| at + self.tolerance() >= end);
        let is_of_a_later_step = self.admitted.is_some_and(|earlier| now > earlier.first_output + self.tolerance());
        if self.could_be_in(&prompt, &self.last()) && !took_a_freed_slot && !is_of_a_later_step {
            self.admit(&prompt, now, requests);
        }
    }

    /// Those that it overtook are suspects too, for as long as nothing else explains how the run began.
    fn admit(&mut self, prompt: &SentRequest, now: Instant, requests: &mut EngineRequests) {
        self.suspect(prompt, Evidence::FirstOutput);
        let before = self.admitted;
        let was_explained = before.is_some_and(|before| before.explains_the_start);
        let explains_the_start = was_explained || self.could_be_in(prompt, &self.steps[0]);
        self.admitted = Some(Admitted {
            first_output: before.map_or(now, |before| before.first_output),
            newest: before.map_or(prompt.at, |before| before.newest.max(prompt.at)),
            explains_the_start,
        });
        if !explains_the_start {
            self.suspect_overtaken(before.map(|before| before.newest), requests);
        } else if !was_explained {
            self.suspects.remove_all(|evidence| evidence == Evidence::Overtaken, requests);
        }
    }

    /// A request has ended, or is done with no output.
    pub fn rule_out(&mut self, id: u64, requests: &mut EngineRequests) {
        self.suspects.remove(id, requests);
    }

    fn suspect(&mut self, prompt: &SentRequest, evidence: Evidence) {
        let too_early = self.steps.partition_point(|step| !self.could_be_in(prompt, step));
        if let Some(step) = self.steps.get(too_early) {
            self.suspects.add(prompt, evidence, step.start);
        }
    }

    fn suspect_overtaken(&mut self, since: Option<Instant>, requests: &EngineRequests) {
        let Some(Admitted { newest, .. }) = self.admitted else { return };
        for prompt in requests.queue(since).take_while(|prompt| prompt.at < newest) {
            self.suspect(prompt, Evidence::Overtaken);
        }
    }

    fn suspect_long_arrivals<'a>(&mut self, prompts: impl Iterator<Item = &'a SentRequest>, evidence: Evidence) {
        for prompt in prompts {
            if prompt.bytes >= LONG_PROMPT_BYTES && self.began_on_arrival_of(prompt) {
                self.suspect(prompt, evidence);
            }
        }
    }

    /// With no first output to go by yet, takes the streams that will probably have it.
    fn suspect_provisionally(&mut self, requests: &EngineRequests) {
        if !std::mem::replace(&mut self.has_provisional_suspects, true) {
            self.suspect_long_arrivals(requests.queue(None), Evidence::Provisional);
        }
        // A smaller batch is not slower. So a run that begins as a slot is freed is of the next in the queue.
        if self.suspects.first_step().is_none()
            && self.steps[0].follows_departure
            && let Some(next) = requests.queue(None).next().filter(|next| next.bytes >= LONG_PROMPT_BYTES)
        {
            self.suspect(next, Evidence::Provisional);
        }
    }

    fn forget_provisional_suspects(&mut self, requests: &mut EngineRequests) {
        if std::mem::take(&mut self.has_provisional_suspects) {
            self.suspects.remove_all(|evidence| evidence == Evidence::Provisional, requests);
        }
    }

    /// A step that was already overdue when a prompt came was not slowed by it.
    fn could_be_in(&self, prompt: &SentRequest, step: &SlowStep) -> bool {
        prompt.at <= step.start + self.usual + LEAST_TOLERANCE
    }

    /// Whether `prompt` would have reached the batch just as the run began, had it found a free slot.
    fn began_on_arrival_of(&self, prompt: &SentRequest) -> bool {
        let first = &self.steps[0];
        let tokenizing = TOKENIZING_PER_BYTE * u32::try_from(prompt.bytes).unwrap_or(u32::MAX);
        self.could_be_in(prompt, first) && prompt.at + tokenizing.min(LONGEST_TOKENIZING) + self.slack() >= first.start
    }

    /// The run is over, so its delay is attributed for every stream.
    pub fn finish(mut self, next: NextStep, requests: &mut EngineRequests) {
        self.forget_provisional_suspects(requests);
        if next == NextStep::Slow {
            self.suspect_overtaken(None, requests);
        }
        self.attribute_delay(&self.steps_lost(), None, requests);
        self.close(requests);
    }

    /// A request's record is due before the run is over, so its part is worked out from what is known now.
    ///
    /// What a culprit has cost is the sum of what every stream has lost. So a culprit's record ends the run, and `None`
    /// is returned.
    pub fn finish_for(mut self: Box<Self>, id: u64, requests: &mut EngineRequests) -> Option<Box<Self>> {
        if !self.has_ended && !self.may_be_larger_batch() {
            self.suspect_provisionally(requests);
        }
        let steps_lost = self.steps_lost();
        let is_culprit =
            self.suspects.first_step_of(id).zip(steps_lost.last()).is_some_and(|(first, last)| first <= last.step);
        if is_culprit {
            self.attribute_delay(&steps_lost, None, requests);
            self.close(requests);
            return None;
        }
        self.attribute_delay(&steps_lost, Some(id), requests);
        self.rule_out(id, requests);
        Some(self)
    }

    /// Each loss is added both to the stream and to the suspects, so the delay suffered equals the delay caused.
    fn attribute_delay(&mut self, steps_lost: &[StepDelay], only_stream: Option<u64>, requests: &mut EngineRequests) {
        if !steps_lost.is_empty() {
            self.suspects.share(steps_lost, &requests.add_suffered(steps_lost, only_stream));
        }
    }

    fn close(mut self, requests: &mut EngineRequests) {
        self.suspects.remove_all(|_| true, requests);
    }

    /// What each step that the suspects explain cost a stream.
    fn steps_lost(&self) -> Vec<StepDelay> {
        let bytes = self.suspects.bytes();
        let Some(explained) = self.steps_explained(bytes) else { return Vec::new() };
        // If the engine was already slow before the prefill, that was the streams' pace.
        let pace = match self.steps[..explained.start] {
            [.., earlier, later] => earlier.length.min(later.length),
            _ => self.usual,
        };
        let slow_steps = self.steps[explained].iter().filter(|step| is_slow(step.length, pace));
        let present = self.suspects.present_in(slow_steps.clone().map(|step| step.start));
        let steps_lost: Vec<_> =
            slow_steps.zip(present).map(|(step, present)| self.delay_of(step, pace, present)).collect();

        // No engine needs a whole step for each byte of a prompt. One that seems to has stalled.
        let most = self.usual.saturating_mul(u32::try_from(bytes).unwrap_or(u32::MAX)).max(ANY_PREFILL);
        if steps_lost.iter().map(|delay| delay.lost).sum::<Duration>() > most { Vec::new() } else { steps_lost }
    }

    fn steps_explained(&self, bytes: u64) -> Option<Range<usize>> {
        let first_step = self.suspects.first_step()?;
        let mut start = self.steps.iter().position(|step| step.start >= first_step)?;
        if self.may_be_larger_batch() {
            // If the steps grew sharply when a slot was freed, the suspects had queued for it until then.
            let is_admission = |pair: &[SlowStep]| pair[1].follows_departure && pair[1].length > pair[0].length * 2;
            start = start.max(self.steps.windows(2).rposition(is_admission).map_or(0, |before| before + 1));
        }
        let most = (bytes / LEAST_CHUNK_BYTES + 1).min(MAX_STEPS as u64) as usize;
        let count = self.steps.len();
        if self.admitted.is_none() {
            Some(start..count.min(start + most))
        } else {
            Some(start.max(count.saturating_sub(most))..count)
        }
    }

    fn delay_of(&self, step: &SlowStep, pace: Duration, present: SuspectsInStep) -> StepDelay {
        let (lost, (largest_bytes, culprit)) = (step.length - pace, present.largest);
        StepDelay {
            step: step.start,
            from: step.start + self.tolerance(),
            until: step.end - self.tolerance(),
            lost,
            suspects_bytes: present.bytes,
            main: DelayByRequest { culprit, cost: lost.mul_f64(largest_bytes as f64 / present.bytes.max(1) as f64) },
        }
    }
}
