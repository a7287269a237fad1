//! The requests that the engine has been sent, and what each has lost to others and cost them.

use std::collections::{BTreeSet, HashMap};
use std::ops::{Bound, Range};
use std::time::{Duration, Instant};

/// What a request lost to other requests' prefill, and what its own cost them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Interruption {
    pub suffered: Duration,
    /// The id of the request that cost it most.
    pub by: Option<u64>,
    pub caused: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct SentRequest {
    pub id: u64,
    /// When its last byte was sent.
    pub at: Instant,
    /// The size of the request's body. The count of its tokens comes too late, if at all.
    pub bytes: u64,
    pub is_streamed: bool,
}

/// What one slow step cost each stream that sat through it.
pub(super) struct StepDelay {
    /// When it began.
    pub step: Instant,
    /// A stream lost this step if it was waiting for output from `from` until `until`.
    pub from: Instant,
    pub until: Instant,
    pub lost: Duration,
    pub suspects_bytes: u64,
    /// The largest of the suspects, and its part of `lost`.
    pub main: DelayByRequest,
}

/// A stretch in which a stream that had begun was ready for more output.
#[derive(Clone, Copy, Debug)]
struct Decoding {
    since: Instant,
    state: DecodingState,
}

#[derive(Clone, Copy, Debug)]
enum DecodingState {
    Ready,
    BlockedByClient(Instant),
    Done(Instant),
}

impl Decoding {
    /// Those of `steps_lost`, which are in order, that the stream sat through.
    fn covered(self, steps_lost: &[StepDelay]) -> Range<usize> {
        let start = steps_lost.partition_point(|delay| delay.from < self.since);
        let end = match self.state {
            DecodingState::Ready => steps_lost.len(),
            DecodingState::BlockedByClient(at) | DecodingState::Done(at) => {
                steps_lost.partition_point(|delay| delay.until <= at)
            }
        };
        start..end.max(start)
    }
}

/// Delay that is put down to one request.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DelayByRequest {
    pub culprit: u64,
    pub cost: Duration,
}

/// What a stream loses to `steps_lost`, with one entry for each run of them that has the same main culprit.
fn losses(steps_lost: &[StepDelay]) -> Vec<(Duration, DelayByRequest)> {
    let total = |run: &[StepDelay]| {
        let main = DelayByRequest { culprit: run[0].main.culprit, cost: run.iter().map(|delay| delay.main.cost).sum() };
        (run.iter().map(|delay| delay.lost).sum(), main)
    };
    steps_lost.chunk_by(|earlier, later| earlier.main.culprit == later.main.culprit).map(total).collect()
}

#[derive(Debug, Default)]
struct RequestDelays {
    decoding: Option<Decoding>,
    suffered: Duration,
    caused: Duration,
    /// A prefill's steps come in a row, so these two are enough to find the request that cost it most.
    latest: DelayByRequest,
    largest: DelayByRequest,
}

impl RequestDelays {
    fn lose(&mut self, lost: Duration, main: DelayByRequest) {
        self.suffered += lost;
        if self.latest.culprit != main.culprit {
            let is_largest = self.largest.culprit == main.culprit;
            self.latest = if is_largest { self.largest } else { DelayByRequest { cost: Duration::ZERO, ..main } };
        }
        self.latest.cost += main.cost;
        if self.latest.cost > self.largest.cost {
            self.largest = self.latest;
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct EngineRequests {
    /// Those with no output yet. An unstreamed request stays here to its end.
    waiting: HashMap<u64, SentRequest>,
    /// When the streamed ones among them were sent, and their ids.
    queue: BTreeSet<(Instant, u64)>,
    delays: HashMap<u64, RequestDelays>,
}

impl EngineRequests {
    pub fn add(&mut self, prompt: SentRequest) {
        self.waiting.insert(prompt.id, prompt);
        if prompt.is_streamed {
            self.queue.insert((prompt.at, prompt.id));
        }
        self.delays.insert(prompt.id, RequestDelays::default());
    }

    pub fn waiting(&self) -> impl ExactSizeIterator<Item = &SentRequest> {
        self.waiting.values()
    }

    /// The streams that have had no output, oldest first, and from `since` on if that is given.
    pub fn queue(&self, since: Option<Instant>) -> impl Iterator<Item = &SentRequest> {
        let start = since.map_or(Bound::Unbounded, |at| Bound::Included((at, 0)));
        self.queue.range((start, Bound::Unbounded)).filter_map(|(_, id)| self.waiting.get(id))
    }

    fn stop_waiting(&mut self, id: u64) -> Option<SentRequest> {
        let prompt = self.waiting.remove(&id)?;
        self.queue.remove(&(prompt.at, id));
        Some(prompt)
    }

    pub fn begin_stream(&mut self, id: u64, now: Instant) -> Option<SentRequest> {
        self.delays.get_mut(&id)?.decoding = Some(Decoding { since: now, state: DecodingState::Ready });
        self.stop_waiting(id)
    }

    pub fn block(&mut self, id: u64, now: Instant) {
        if let Some(decoding) = self.decoding(id) {
            decoding.state = DecodingState::BlockedByClient(now);
        }
    }

    /// With `was_slow`, the client blocked it for long enough to hide the steps of that time.
    pub fn resume(&mut self, id: u64, was_slow: bool, now: Instant) {
        if let Some(decoding) = self.decoding(id) {
            *decoding = Decoding { since: if was_slow { now } else { decoding.since }, state: DecodingState::Ready };
        }
    }

    /// Returns the request if it has had no output.
    pub fn end_stream(&mut self, id: u64, now: Instant) -> Option<SentRequest> {
        if let Some(decoding) = self.decoding(id) {
            decoding.state = DecodingState::Done(now);
        }
        self.stop_waiting(id)
    }

    /// `None` before a stream's first output, and once it is done.
    fn decoding(&mut self, id: u64) -> Option<&mut Decoding> {
        let decoding = self.delays.get_mut(&id)?.decoding.as_mut()?;
        if matches!(decoding.state, DecodingState::Done(_)) { None } else { Some(decoding) }
    }

    pub fn remove(&mut self, id: u64) -> Interruption {
        self.stop_waiting(id);
        let RequestDelays { suffered, caused, largest, .. } = self.delays.remove(&id).unwrap_or_default();
        Interruption { suffered, by: (!suffered.is_zero()).then_some(largest.culprit), caused }
    }

    /// Adds `steps_lost` to the streams that sat through them. Returns how many streams lost each step.
    pub fn add_suffered(&mut self, steps_lost: &[StepDelay], only_stream: Option<u64>) -> Vec<u32> {
        // Nearly all streams sat through the same steps, so those are added up only once.
        let mut by_steps = HashMap::new();
        let lose = |delays: &mut RequestDelays| {
            let Some(steps) = delays.decoding.map(|decoding| decoding.covered(steps_lost)) else { return };
            let (losses, streams) = by_steps.entry(steps.clone()).or_insert_with(|| (losses(&steps_lost[steps]), 0));
            *streams += 1;
            for &(lost, main) in &*losses {
                delays.lose(lost, main);
            }
        };
        match only_stream {
            Some(id) => self.delays.get_mut(&id).into_iter().for_each(lose),
            None => self.delays.values_mut().for_each(lose),
        }
        let mut streams_by_step = vec![0; steps_lost.len()];
        for (steps, (_, streams)) in by_steps {
            streams_by_step[steps].iter_mut().for_each(|count| *count += streams);
        }
        streams_by_step
    }

    pub fn add_caused(&mut self, id: u64, cost: Duration) {
        if let Some(delays) = self.delays.get_mut(&id) {
            delays.caused += cost;
        }
    }
}
