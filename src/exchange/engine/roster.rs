//! The requests that the engine has been sent, and what each has lost to others and cost them.

use std::collections::{BTreeSet, HashMap};
use std::ops::{Bound, Range};
use std::time::{Duration, Instant};

use crate::observe::Interruption;

#[derive(Clone, Copy, Debug)]
pub struct PromptSent {
    pub id: u64,
    /// When its last byte was sent.
    pub at: Instant,
    /// The size of the request's body. The count of its tokens comes too late, if at all.
    pub bytes: u64,
    pub is_streamed: bool,
}

/// One slow step that has suspects.
pub(super) struct Charge {
    /// When it began.
    pub step: Instant,
    /// A stream lost this step if it was waiting for output from `from` until `until`.
    pub from: Instant,
    pub until: Instant,
    pub lost: Duration,
    pub suspects_bytes: u64,
    /// The largest of them, and its part of `lost`.
    pub main: Debt,
}

/// A stretch in which a stream that had begun was ready for more output.
#[derive(Clone, Copy, Debug)]
struct Listening {
    since: Instant,
    state: ListeningState,
}

#[derive(Clone, Copy, Debug)]
enum ListeningState {
    Ready,
    HeldByClient(Instant),
    Done(Instant),
}

impl Listening {
    /// Those of `charges`, which are in order, that the stream sat through.
    fn covered(self, charges: &[Charge]) -> Range<usize> {
        let start = charges.partition_point(|charge| charge.from < self.since);
        let end = match self.state {
            ListeningState::Ready => charges.len(),
            ListeningState::HeldByClient(at) | ListeningState::Done(at) => {
                charges.partition_point(|charge| charge.until <= at)
            }
        };
        start..end.max(start)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Debt {
    pub culprit: u64,
    pub cost: Duration,
}

/// What a stream loses to `charges`, with one entry for each run of them that has the same main culprit.
fn losses(charges: &[Charge]) -> Vec<(Duration, Debt)> {
    let total = |run: &[Charge]| {
        let main = Debt { culprit: run[0].main.culprit, cost: run.iter().map(|charge| charge.main.cost).sum() };
        (run.iter().map(|charge| charge.lost).sum(), main)
    };
    charges.chunk_by(|earlier, later| earlier.main.culprit == later.main.culprit).map(total).collect()
}

#[derive(Debug, Default)]
struct Account {
    listening: Option<Listening>,
    suffered: Duration,
    caused: Duration,
    /// A prefill's steps come in a row, so these two are enough to find the request that cost it most.
    latest: Debt,
    largest: Debt,
}

impl Account {
    fn lose(&mut self, lost: Duration, main: Debt) {
        self.suffered += lost;
        if self.latest.culprit != main.culprit {
            let is_largest = self.largest.culprit == main.culprit;
            self.latest = if is_largest { self.largest } else { Debt { cost: Duration::ZERO, ..main } };
        }
        self.latest.cost += main.cost;
        if self.latest.cost > self.largest.cost {
            self.largest = self.latest;
        }
    }
}

/// Since when the engine has owed streams output.
#[derive(Clone, Copy, Debug)]
pub(super) struct Owed {
    pub since: Instant,
    /// A stream that has begun has a slot, so it is not merely queued.
    pub has_begun: bool,
}

impl Owed {
    pub fn join(self, other: Self) -> Self {
        Self { since: self.since.min(other.since), has_begun: self.has_begun || other.has_begun }
    }
}

#[derive(Debug, Default)]
pub(super) struct Roster {
    /// Those with no output yet. An unstreamed request stays here to its end.
    waiting: HashMap<u64, PromptSent>,
    /// When the streamed ones among them were sent, and their ids.
    queue: BTreeSet<(Instant, u64)>,
    accounts: HashMap<u64, Account>,
}

impl Roster {
    pub fn add(&mut self, prompt: PromptSent) {
        self.waiting.insert(prompt.id, prompt);
        if prompt.is_streamed {
            self.queue.insert((prompt.at, prompt.id));
        }
        self.accounts.insert(prompt.id, Account::default());
    }

    pub fn waiting(&self) -> impl ExactSizeIterator<Item = &PromptSent> {
        self.waiting.values()
    }

    /// The streams that have had no output, oldest first, and from `since` on if that is given.
    pub fn queue(&self, since: Option<Instant>) -> impl Iterator<Item = &PromptSent> {
        let start = since.map_or(Bound::Unbounded, |at| Bound::Included((at, 0)));
        self.queue.range((start, Bound::Unbounded)).filter_map(|(_, id)| self.waiting.get(id))
    }

    fn stop_waiting(&mut self, id: u64) -> Option<PromptSent> {
        let prompt = self.waiting.remove(&id)?;
        self.queue.remove(&(prompt.at, id));
        Some(prompt)
    }

    pub fn begin_stream(&mut self, id: u64, now: Instant) -> Option<PromptSent> {
        self.accounts.get_mut(&id)?.listening = Some(Listening { since: now, state: ListeningState::Ready });
        self.stop_waiting(id)
    }

    pub fn hold(&mut self, id: u64, now: Instant) {
        if let Some(listening) = self.listening(id) {
            listening.state = ListeningState::HeldByClient(now);
        }
    }

    /// With `afresh`, the client held it for long enough to hide the steps of that time.
    pub fn release(&mut self, id: u64, afresh: bool, now: Instant) {
        if let Some(listening) = self.listening(id) {
            *listening = Listening { since: if afresh { now } else { listening.since }, state: ListeningState::Ready };
        }
    }

    /// Returns the request if it has had no output.
    pub fn end_stream(&mut self, id: u64, now: Instant) -> Option<PromptSent> {
        if let Some(listening) = self.listening(id) {
            listening.state = ListeningState::Done(now);
        }
        self.stop_waiting(id)
    }

    /// `None` before a stream's first output, and once it is done.
    fn listening(&mut self, id: u64) -> Option<&mut Listening> {
        let listening = self.accounts.get_mut(&id)?.listening.as_mut()?;
        if matches!(listening.state, ListeningState::Done(_)) { None } else { Some(listening) }
    }

    pub fn remove(&mut self, id: u64) -> Interruption {
        self.stop_waiting(id);
        let Account { suffered, caused, largest, .. } = self.accounts.remove(&id).unwrap_or_default();
        Interruption { suffered, by: (!suffered.is_zero()).then_some(largest.culprit), caused }
    }

    /// Enters what the streams have lost. Returns how many of them lost each of `charges`.
    pub fn add_suffered(&mut self, charges: &[Charge], only_stream: Option<u64>) -> Vec<u32> {
        // Nearly all streams sat through the same steps, so those are added up only once.
        let mut by_steps = HashMap::new();
        let lose = |account: &mut Account| {
            let Some(steps) = account.listening.map(|listening| listening.covered(charges)) else { return };
            let (losses, streams) = by_steps.entry(steps.clone()).or_insert_with(|| (losses(&charges[steps]), 0));
            *streams += 1;
            for &(lost, main) in &*losses {
                account.lose(lost, main);
            }
        };
        match only_stream {
            Some(id) => self.accounts.get_mut(&id).into_iter().for_each(lose),
            None => self.accounts.values_mut().for_each(lose),
        }
        let mut streams_by_charge = vec![0; charges.len()];
        for (steps, (_, streams)) in by_steps {
            streams_by_charge[steps].iter_mut().for_each(|count| *count += streams);
        }
        streams_by_charge
    }

    pub fn add_caused(&mut self, id: u64, cost: Duration) {
        if let Some(account) = self.accounts.get_mut(&id) {
            account.caused += cost;
        }
    }

    /// `None` if it is unstreamed or done, or its client takes no more.
    pub fn owed_to(&self, id: u64) -> Option<Owed> {
        if let Some(prompt) = self.waiting.get(&id) {
            return prompt.is_streamed.then_some(Owed { since: prompt.at, has_begun: false });
        }
        match self.accounts.get(&id)?.listening? {
            Listening { since, state: ListeningState::Ready } => Some(Owed { since, has_begun: true }),
            _ => None,
        }
    }

    pub fn owed_to_any(&self) -> Option<Owed> {
        self.accounts.keys().filter_map(|&id| self.owed_to(id)).reduce(Owed::join)
    }

    /// Whether a request that shows us no output may have had a slot since before `moment`.
    pub fn has_unseen_work_since(&self, moment: Instant) -> bool {
        let is_held = |listening: Listening| matches!(listening.state, ListeningState::HeldByClient(_));
        self.waiting().any(|prompt| !prompt.is_streamed && prompt.at <= moment)
            || self.accounts.values().any(|account| account.listening.is_some_and(is_held))
    }
}
