//! Whether the engine is hung: streams have waited for `--hang-after`, and no request has had output meanwhile.
//!
//! Any output clears a hang. So does `--hang-after` with no stream waiting, which gives a replica that was taken out of
//! rotation another try. Unstreamed requests alone never make a hang, since a healthy one shows nothing until it ends.

use std::time::{Duration, Instant};

use super::requests::{EngineRequests, WaitingSince};
use crate::observe::Ending;
use crate::record::{Cause, Outcome};

/// A stream may be queued behind long replies that show nothing until they end. It then waits this many times longer.
const QUEUED_WAIT_FACTOR: u32 = 5;
/// An error that comes sooner than this is a refusal, which nobody has waited for.
const FAST_REJECTION_LIMIT: Duration = Duration::from_secs(1);

/// The waits of streams that have ended without output. Clients that give up and retry would else hide a hang.
#[derive(Clone, Copy, Debug)]
struct AbandonedWaits {
    wait: WaitingSince,
    total: Duration,
    until: Instant,
}

#[derive(Debug)]
pub(super) struct HangDetector {
    after: Duration,
    latest_output: Option<Instant>,
    abandoned: Option<AbandonedWaits>,
}

impl HangDetector {
    pub fn new(after: Duration) -> Self {
        Self { after, latest_output: None, abandoned: None }
    }

    pub fn output(&mut self, now: Instant) {
        self.latest_output = self.latest_output.max(Some(now));
        self.abandoned = None;
    }

    /// A stream that was waiting for output has ended.
    pub fn leave(&mut self, wait: WaitingSince, ending: Ending, now: Instant) {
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
        if has_given_up || now.saturating_duration_since(self.start_of(wait)) >= FAST_REJECTION_LIMIT {
            self.abandoned = Some(self.with_wait(wait, now));
        }
    }

    pub fn is_hung(&self, requests: &EngineRequests, now: Instant) -> bool {
        if self.latest_output.is_some_and(|at| now.saturating_duration_since(at) < self.after) {
            return false;
        }
        let waits = match requests.any_waiting_since() {
            Some(wait) => Some(self.with_wait(wait, now)),
            None => self.abandoned_as_of(now),
        };
        let Some(AbandonedWaits { wait, total, .. }) = waits else { return false };
        let may_be_queued = !wait.has_begun && requests.may_have_silent_work_since(wait.since);
        total >= if may_be_queued { self.after.saturating_mul(QUEUED_WAIT_FACTOR) } else { self.after }
    }

    fn start_of(&self, wait: WaitingSince) -> Instant {
        self.latest_output.map_or(wait.since, |at| at.max(wait.since))
    }

    /// They are forgotten once nobody has waited for `after`, so that a replica out of rotation gets another try.
    fn abandoned_as_of(&self, moment: Instant) -> Option<AbandonedWaits> {
        self.abandoned.filter(|waits| moment.saturating_duration_since(waits.until) < self.after)
    }

    /// Adds a wait that lasts until `now`. Time in which several streams waited counts once.
    fn with_wait(&self, wait: WaitingSince, now: Instant) -> AbandonedWaits {
        let start = self.start_of(wait);
        let own = now.saturating_duration_since(start);
        let wait = WaitingSince { since: start, ..wait };
        let Some(earlier) = self.abandoned_as_of(start) else { return AbandonedWaits { wait, total: own, until: now } };
        let added = now.saturating_duration_since(start.max(earlier.until));
        AbandonedWaits { wait: wait.join(earlier.wait), total: own.max(earlier.total + added), until: now }
    }
}
