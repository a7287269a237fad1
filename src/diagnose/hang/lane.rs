//! What is remembered of the requests that should make progress together: those of a workload, or of one of its models.

use std::time::{Duration, Instant};

/// Since when a request, or any of several, has been owed something.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub since: Instant,
    /// A request that has shown progress has a slot, so it is not merely queued.
    pub has_begun: bool,
}

impl Wait {
    pub fn join(self, other: Self) -> Self {
        Self { since: self.since.min(other.since), has_begun: self.has_begun || other.has_begun }
    }
}

/// Waits that followed one another with no progress between them. Time in which several overlap counts once.
#[derive(Clone, Copy, Debug)]
pub(super) struct Silence {
    pub wait: Wait,
    pub total: Duration,
    until: Instant,
}

#[derive(Debug)]
pub(super) struct Lane {
    /// Waits are forgotten once nobody has waited for this long, so that a replica out of rotation gets another try.
    memory: Duration,
    latest_work: Option<Instant>,
    /// The arrival of the newest request that has shown progress.
    newest_served: Option<Instant>,
    /// Clients that give up and retry would else hide a hang.
    given_up: Option<Silence>,
}

impl Lane {
    pub fn new(memory: Duration) -> Self {
        Self { memory, latest_work: None, newest_served: None, given_up: None }
    }

    /// We may learn of work some time after it was done, so waits from after `at` are kept.
    pub fn work(&mut self, request_arrived: Instant, at: Instant) {
        self.newest_served = self.newest_served.max(Some(request_arrived));
        self.latest_work = self.latest_work.max(Some(at));
        self.given_up = self.given_up.filter(|silence| silence.until > at).map(|silence| Silence {
            wait: Wait { since: silence.wait.since.max(at), ..silence.wait },
            total: silence.total.min(silence.until - at),
            until: silence.until,
        });
    }

    pub fn give_up(&mut self, wait: Wait, now: Instant) {
        self.given_up = self.silence(Some(wait), now);
    }

    pub fn forget_waits(&mut self) {
        self.given_up = None;
    }

    /// `open` is the wait of the requests that are still there.
    pub fn silence(&self, open: Option<Wait>, now: Instant) -> Option<Silence> {
        let Some(open) = open else { return self.given_up_as_of(now) };
        let since = self.latest_work.map_or(open.since, |at| at.max(open.since));
        let (wait, own) = (Wait { since, ..open }, now.saturating_duration_since(since));
        let Some(earlier) = self.given_up_as_of(since) else { return Some(Silence { wait, total: own, until: now }) };
        let added = now.saturating_duration_since(since.max(earlier.until));
        Some(Silence { wait: wait.join(earlier.wait), total: own.max(earlier.total + added), until: now })
    }

    /// Whether a request that came after `wait` began has been served.
    pub fn has_passed_over(&self, wait: Wait) -> bool {
        self.newest_served > Some(wait.since)
    }

    /// Whether there has been progress lately.
    pub fn is_working(&self, now: Instant) -> bool {
        self.latest_work.is_some_and(|at| now.saturating_duration_since(at) < self.memory)
    }

    pub fn is_idle(&self, now: Instant) -> bool {
        !self.is_working(now) && self.given_up_as_of(now).is_none()
    }

    fn given_up_as_of(&self, moment: Instant) -> Option<Silence> {
        self.given_up.filter(|silence| moment.saturating_duration_since(silence.until) < self.memory)
    }
}
