//! Whether the engine is hung: streams have waited for `after`, and no request has had output meanwhile.

use std::time::{Duration, Instant};

use super::roster::{Owed, Roster};
use crate::observe::Ending;
use crate::record::{Cause, Outcome};

/// A stream may be queued behind long replies that show nothing until they end. It then waits this many times longer.
const PATIENCE: u32 = 5;
/// An error that comes sooner than this is a refusal, which nobody has waited for.
const PROMPT_ANSWER: Duration = Duration::from_secs(1);

/// The waits of streams that have ended without output. Clients that give up and retry would else hide a hang.
#[derive(Clone, Copy, Debug)]
struct AbandonedWaits {
    owed: Owed,
    total: Duration,
    until: Instant,
}

#[derive(Debug)]
pub(super) struct Hang {
    after: Duration,
    latest_output: Option<Instant>,
    abandoned: Option<AbandonedWaits>,
}

impl Hang {
    pub fn new(after: Duration) -> Self {
        Self { after, latest_output: None, abandoned: None }
    }

    pub fn output(&mut self, now: Instant) {
        self.latest_output = self.latest_output.max(Some(now));
        self.abandoned = None;
    }

    /// A stream that was owed output has ended.
    pub fn leave(&mut self, owed: Owed, ending: Ending, now: Instant) {
        let has_given_up = match ending {
            Ending::ClientLeft => true,
            // The process that hung is gone, and the next one must not be restarted for it.
            Ending::Failed(Cause::ConnectionRefused) => {
                self.abandoned = None;
                return;
            }
            Ending::Failed(cause) => cause.outcome() == Outcome::Timeout,
            Ending::Clean => false,
        };
        if has_given_up || now.saturating_duration_since(self.start_of(owed)) >= PROMPT_ANSWER {
            self.abandoned = Some(self.with_wait(owed, now));
        }
    }

    pub fn is_hung(&self, roster: &Roster, now: Instant) -> bool {
        if self.latest_output.is_some_and(|at| now.saturating_duration_since(at) < self.after) {
            return false;
        }
        let waits = match roster.owed_to_any() {
            Some(owed) => Some(self.with_wait(owed, now)),
            None => self.abandoned_as_of(now),
        };
        let Some(AbandonedWaits { owed, total, .. }) = waits else { return false };
        let may_be_queued = !owed.has_begun && roster.has_unseen_work_since(owed.since);
        total >= if may_be_queued { self.after.saturating_mul(PATIENCE) } else { self.after }
    }

    fn start_of(&self, owed: Owed) -> Instant {
        self.latest_output.map_or(owed.since, |at| at.max(owed.since))
    }

    /// They are forgotten once nobody has waited for `after`, so that a replica out of rotation gets another try.
    fn abandoned_as_of(&self, moment: Instant) -> Option<AbandonedWaits> {
        self.abandoned.filter(|waits| moment.saturating_duration_since(waits.until) < self.after)
    }

    /// Adds a wait that lasts until `now`. Time in which several streams waited counts once.
    fn with_wait(&self, owed: Owed, now: Instant) -> AbandonedWaits {
        let start = self.start_of(owed);
        let own = now.saturating_duration_since(start);
        let owed = Owed { since: start, ..owed };
        let Some(earlier) = self.abandoned_as_of(start) else { return AbandonedWaits { owed, total: own, until: now } };
        let added = now.saturating_duration_since(start.max(earlier.until));
        AbandonedWaits { owed: owed.join(earlier.owed), total: own.max(earlier.total + added), until: now }
    }
}
