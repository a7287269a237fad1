//! The requests that the engine has been sent, and what each has lost to others and cost them.

use std::collections::HashMap;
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

/// One slow step, and the requests whose prompts were read in it.
pub(super) struct Charge {
    /// A stream lost this step if it was waiting for output from `from` until `until`.
    pub from: Instant,
    pub until: Instant,
    pub lost: Duration,
    /// Their ids, and shares that add up to 1.
    pub culprits: Vec<(u64, f64)>,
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
    fn covers(self, charge: &Charge) -> bool {
        let lasted = match self.state {
            ListeningState::Ready => true,
            ListeningState::HeldByClient(at) | ListeningState::Done(at) => at >= charge.until,
        };
        self.since <= charge.from && lasted
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Debt {
    culprit: u64,
    cost: Duration,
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
    accounts: HashMap<u64, Account>,
}

impl Roster {
    pub fn add(&mut self, prompt: PromptSent) {
        self.waiting.insert(prompt.id, prompt);
        self.accounts.insert(prompt.id, Account::default());
    }

    pub fn waiting(&self) -> impl ExactSizeIterator<Item = &PromptSent> + Clone {
        self.waiting.values()
    }

    pub fn begin_stream(&mut self, id: u64, now: Instant) -> Option<PromptSent> {
        self.accounts.get_mut(&id)?.listening = Some(Listening { since: now, state: ListeningState::Ready });
        self.waiting.remove(&id)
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

    pub fn end_stream(&mut self, id: u64, now: Instant) {
        self.waiting.remove(&id);
        if let Some(listening) = self.listening(id) {
            listening.state = ListeningState::Done(now);
        }
    }

    /// `None` before a stream's first output, and once it is done.
    fn listening(&mut self, id: u64) -> Option<&mut Listening> {
        let listening = self.accounts.get_mut(&id)?.listening.as_mut()?;
        if matches!(listening.state, ListeningState::Done(_)) { None } else { Some(listening) }
    }

    pub fn remove(&mut self, id: u64) -> Interruption {
        self.waiting.remove(&id);
        let Account { suffered, caused, largest, .. } = self.accounts.remove(&id).unwrap_or_default();
        Interruption { suffered, by: (!suffered.is_zero()).then_some(largest.culprit), caused }
    }

    /// Enters each loss twice, for the stream and for the culprits, so that the two sums are equal.
    pub fn book(&mut self, charges: &[Charge], only_stream: Option<u64>) {
        for charge in charges {
            let Some(&(culprit, share)) = charge.culprits.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else { continue };
            let mut streams = 0;
            let lose = |account: &mut Account| {
                if account.listening.is_some_and(|listening| listening.covers(charge)) {
                    account.lose(charge.lost, Debt { culprit, cost: charge.lost.mul_f64(share) });
                    streams += 1;
                }
            };
            match only_stream {
                Some(id) => self.accounts.get_mut(&id).into_iter().for_each(lose),
                None => self.accounts.values_mut().for_each(lose),
            }
            for (id, share) in &charge.culprits {
                if let Some(account) = self.accounts.get_mut(id) {
                    account.caused += (charge.lost * streams).mul_f64(*share);
                }
            }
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
