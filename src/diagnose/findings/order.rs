//! Puts a cause before its symptoms, and the costliest cause first.

use super::finding::{Figure, Finding, Kind};
use super::sample::Sample;
use super::statistics::Samples;
use crate::record::Period;

const MAX_OF_A_KIND: usize = 3;
/// An effect may be seen this long before or after its cause, in microseconds.
const SLACK: u64 = 2_000_000;
const LONGEST_BACKLOG: u64 = 30_000_000;

/// Each of these can bring about those that follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    Stall,
    ModelLoad,
    Miss,
    ColderCache,
    /// One team's prompts froze another's streams.
    Neighbour,
    LongerPrompts,
    /// Long prompts froze their own sender's streams, or the log does not say whose.
    OwnLongPrompts,

    SlowReplica,
    SlowerSteps,
    Hop,
    Broken,
    Queue,
    LargerBatches,
    Unexplained,
    GivenUp,
}

#[derive(Debug)]
pub struct Draft {
    pub finding: Finding,
    pub why: Why,
    /// The time that it cost all requests together.
    pub cost_ms: f64,
    /// When it was at work. A finding on several stalls or loads is dated by the longest alone.
    pub times: Vec<Period>,
    /// Whether the prefill that it is about was mostly of what cache misses lost.
    pub is_rereading: bool,
}

impl Draft {
    pub fn new(finding: Finding, why: Why, cost_ms: f64) -> Self {
        Self { times: vec![finding.period], finding, why, cost_ms, is_rereading: false }
    }

    pub fn of_reading(self, samples: &[&Sample]) -> Self {
        let is_rereading = 3.0 * samples.sum(Sample::reread_size) > samples.sum(|one| one.read().unwrap_or(0.0));
        Self { is_rereading, ..self }
    }

    /// Failed and abandoned requests are worth their own words, whatever brought them about.
    fn is_about_endings(&self) -> bool {
        matches!(self.finding.kind, Kind::Failures | Kind::Abandoned)
    }

    fn explains(&self, effect: &Self) -> bool {
        let (own, its) = (&self.finding, &effect.finding);
        let is_elsewhere = own.instance.is_some() && its.instance.is_some() && own.instance != its.instance;
        // When one replica stops or fails, the others get its load.
        let is_passed_on = matches!(self.why, Why::Stall | Why::Broken) && effect.why >= Why::Queue;
        if is_elsewhere && !is_passed_on {
            return false;
        }
        match (self.why, effect.why) {
            (_, Why::Stall | Why::ModelLoad | Why::Miss) => false,
            (Why::Miss, Why::ColderCache) => own.period.overlaps(its.period),
            (Why::Miss, Why::Neighbour | Why::LongerPrompts | Why::OwnLongPrompts) => effect.is_rereading,
            (Why::Miss, Why::Unexplained) if effect.is_rereading => true,
            (Why::ColderCache | Why::LongerPrompts, Why::OwnLongPrompts) => own.period.overlaps(its.period),
            (cause, Why::Broken) if cause != Why::Stall => false,
            (Why::GivenUp, _) => false,
            (Why::SlowReplica, Why::SlowReplica) => true,
            // A stall ends with some request's first output, and so that request may have been blamed for it.
            (Why::Stall | Why::ModelLoad, Why::Neighbour | Why::OwnLongPrompts) => {
                self.times.iter().any(|time| 2 * overlap(*time, its.period) >= its.period.micros())
            }
            (_, Why::GivenUp) => {
                self.times.iter().any(|time| 3 * overlap(*time, its.period) >= its.period.micros().min(time.micros()))
            }
            _ => self.times.iter().any(|&time| self.set_off(time, its.period)),
        }
    }

    /// Whether it came in time to bring the effect about. A backlog outlasts its cause.
    fn set_off(&self, cause: Period, effect: Period) -> bool {
        let is_in_time = cause.start <= effect.start.saturating_add(effect.micros() / 2 + SLACK);
        let is_over = effect.start > cause.end.saturating_add(cause.micros().min(LONGEST_BACKLOG) + SLACK);
        // Some of these are part of every day, and what had long been so explains no change.
        let may_be_routine =
            matches!(self.why, Why::Miss | Why::Neighbour | Why::OwnLongPrompts | Why::Hop | Why::Broken);
        let is_old = effect.start.saturating_sub(cause.start) > 4 * effect.micros() + SLACK;
        is_in_time && !is_over && !(may_be_routine && is_old)
    }
}

fn overlap(a: Period, b: Period) -> u64 {
    Period { start: a.start.max(b.start), end: a.end.min(b.end) }.micros()
}

pub fn in_order(mut drafts: Vec<Draft>) -> Vec<Finding> {
    // Slower steps show best in ITL, and the other causes in TTFT.
    let shows_best = |draft: &Draft| {
        let is_of_steps = matches!(draft.why, Why::SlowReplica | Why::SlowerSteps);
        draft.finding.figure == if is_of_steps { Figure::Itl } else { Figure::Ttft }
    };
    drafts.sort_by(|a, b| {
        a.why.cmp(&b.why).then(shows_best(b).cmp(&shows_best(a))).then(b.cost_ms.total_cmp(&a.cost_ms))
    });

    let mut kept: Vec<Draft> = Vec::new();
    for draft in drafts {
        if let Some(cause) = kept.iter_mut().find(|cause| cause.explains(&draft)) {
            // A cause answers for the cost of its symptoms, which puts it before those that are kept.
            cause.cost_ms += draft.cost_ms;
            if !draft.is_about_endings() {
                continue;
            }
        }
        kept.push(draft);
    }
    kept.sort_by(|a, b| b.cost_ms.total_cmp(&a.cost_ms));

    let mut findings: Vec<Finding> = Vec::new();
    for Draft { finding, .. } in kept {
        if findings.iter().filter(|other| other.kind == finding.kind).count() < MAX_OF_A_KIND {
            findings.push(finding);
        }
    }
    findings
}
