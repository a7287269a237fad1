//! Unanswered requests that rule out a pass, although their share has not risen beyond its limit.
//!
//! A load stops when its engine hangs, so a hang may leave only a few unanswered requests. What gives it away is that
//! nothing was answered after them. And two runs that both go mostly unanswered are alike, but neither is healthy.

use serde::Serialize;

use super::gate::RunPart;
use super::limit::Setback;
use super::sample::GroupSample;

/// The risk that a healthy run's last requests are taken for a hang.
const RISK: f64 = 0.01;
/// A load that is stopped by the clock cuts off its open requests, and their number varies by about this factor.
const CUT_OFF_FACTOR: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UnansweredKind {
    /// Over half of the new run.
    Most,
    /// More in a row at its end than chance explains.
    Last,
}

#[derive(Debug, Serialize)]
pub struct Unanswered {
    pub group: Option<String>,
    pub kind: UnansweredKind,
    pub requests: u64,
}

impl Unanswered {
    pub(super) fn find(part: RunPart) -> Option<Self> {
        let found = |kind, requests| Self { group: part.pair.group.clone(), kind, requests };
        let most = most(part).map(|requests| found(UnansweredKind::Most, requests));
        most.or_else(|| last(part).map(|requests| found(UnansweredKind::Last, requests)))
    }
}

fn most(part: RunPart) -> Option<u64> {
    let tally = part.pair.new.tally;
    // A group that is always refused is a caller's typo, and no part of the server's work.
    let is_typo = part.pair.group.is_some() && tally.share_of(Setback::Refused) == Some(1.0);
    (tally.unanswered() > tally.answered() && !part.is_small && !is_typo).then(|| tally.unanswered())
}

fn last(part: RunPart) -> Option<u64> {
    let (old, new) = (&part.pair.old, &part.pair.new);
    let (in_old, in_new) = (unanswered_at_end(old), unanswered_at_end(new));
    let unexplained = in_new.saturating_sub(CUT_OFF_FACTOR * in_old);
    // One more of each kind keeps the usual share above zero (Laplace's rule).
    let unanswered = old.tally.unanswered() + new.tally.unanswered() - in_new as u64 + 1;
    let answered = old.tally.answered() + new.tally.answered() + 1;
    let usual_share = unanswered as f64 / (unanswered + answered) as f64;
    (usual_share.powf(unexplained as f64) < RISK * part.share_of_risk).then_some(in_new as u64)
}

fn unanswered_at_end(run: &GroupSample) -> usize {
    let readable = run.requests.iter().filter(|request| request.setback != Some(Setback::Unreadable));
    readable.rev().take_while(|request| request.setback.is_some()).count()
}
