//! Waits that nothing accounts for: requests were open on a replica, and it neither gave output nor had work to do.

use serde_json::json;

use super::cohort::{Who, grouped};
use super::finding::{Figure, Finding, Kind};
use super::order::{Draft, Why};
use super::sample::{Ending, Sample, ms};
use super::statistics::{Line, Samples, arriving_in, only};
use super::wording::count;
use crate::record::{Coverage, Outcome, Period, RequestClass};
use crate::support::text::{Clock, latency};

const SECOND: u64 = 1_000_000;
const MIN_STALL_MS: f64 = 5000.0;
/// A replica that was idle this long may take as long again to wake, as when it loads a model and does not say so.
const WAKING: u64 = 60 * SECOND;
/// How many times its usual time a request's work may take.
const ALLOWANCE: f64 = 3.0;
/// Without cached tokens the usual pace may be the cache's, so each token is allowed half a step, or else this.
const SLOWEST_TOKEN_MS: f64 = 50.0;
/// Where only a sample is kept, this many arrivals with no output among them are no chance.
const SURE_ARRIVALS: usize = 20;

pub fn find(samples: &[&Sample], clock: Clock) -> Vec<Draft> {
    let is_whole = samples.are_exact();
    let samples = only(samples, |one| one.class == RequestClass::Generation);
    let paces = grouped(&samples, |one| one.names.model.as_str()).into_iter().map(|(name, of)| (name, Pace::of(&of)));
    let paces: std::collections::BTreeMap<_, _> = paces.collect();
    let work_ms = |one: &Sample| paces.get(one.names.model.as_str())?.longest_work_ms(one);
    let replicas = grouped(&samples, |one| one.names.replica.as_deref());
    replicas.into_iter().filter_map(|(name, samples)| of_replica(name, &samples, work_ms, is_whole, clock)).collect()
}

/// A model's usual speed.
struct Pace {
    prefill: Option<Line>,
    step_ms: Option<f64>,
    /// Whether the log shows how much of a prompt had to be read.
    knows_reading: bool,
}

impl Pace {
    fn of(samples: &[&Sample]) -> Self {
        let timed = samples.iter().filter_map(|one| one.read().zip(one.prefill_ms.or(one.ttft_ms)));
        let step_ms = only(samples, |one| one.step_ms.is_some()).median(|one| one.step_ms);
        let prefill = Line::through(timed);
        Self {
            prefill,
            step_ms,
            knows_reading: prefill.is_some() && samples.iter().any(|one| one.read_share.is_some()),
        }
    }

    /// How long the engine may have worked on a request before its first output.
    fn longest_work_ms(&self, one: &Sample) -> Option<f64> {
        let read = if one.cached_tokens.is_some() { one.read() } else { one.prompt }.unwrap_or(0.0);
        let slowest_ms =
            if self.knows_reading { 0.0 } else { self.step_ms.map_or(SLOWEST_TOKEN_MS, |ms| ms / 2.0) * read };
        let prefill_ms = self.prefill.map_or(0.0, |line| ALLOWANCE * line.most_ms_for(read)).max(slowest_ms);
        let is_decoded_first = one.ttft_ms.is_none() && (one.output.is_some() || one.ending == Ending::Success);
        let decode_ms = if is_decoded_first { ALLOWANCE * self.step_ms? * one.output_tokens? } else { 0.0 };
        Some(one.load_ms.unwrap_or(0.0) + prefill_ms.min(one.prefill_ms.unwrap_or(f64::MAX)) + decode_ms)
    }
}

/// Whether it ended while it still waited for the server.
fn was_cut_off(one: &Sample) -> bool {
    match one.ending {
        Ending::Left { silent_ms, .. } => silent_ms >= 500.0,
        Ending::Failure { outcome, .. } => {
            matches!(outcome, Outcome::Timeout | Outcome::UpstreamError | Outcome::Incomplete)
        }
        _ => false,
    }
}

/// When a stream was open and got nothing. A quick refusal is an answer.
fn silences(one: &Sample) -> impl Iterator<Item = Period> {
    let first = (one.output.is_some() || (one.is_stream && was_cut_off(one))).then(|| one.wait());
    let last = one.output.filter(|_| was_cut_off(one)).map(|output| Period { start: output.end, ..one.period });
    [first, long_gap(one), last].into_iter().flatten().filter(|silence| silence.micros() >= SECOND / 2)
}

fn long_gap(one: &Sample) -> Option<Period> {
    one.gap.filter(|&gap| ms(gap) >= MIN_STALL_MS.max(2.0 * one.itl_ms.unwrap_or(0.0)))
}

fn of_replica(
    name: Option<&str>,
    samples: &[&Sample],
    work_ms: impl Fn(&Sample) -> Option<f64>,
    is_whole: bool,
    clock: Clock,
) -> Option<Draft> {
    let mut waiting = Coverage::new(2 * SECOND, u64::MAX);
    let mut working = Coverage::new(SECOND, u64::MAX);
    for one in samples {
        silences(one).for_each(|silence| waiting.add(silence));
        let wait = one.wait();
        if one.output.is_some() || matches!(one.ending, Ending::Success | Ending::Unmeasured) {
            let work =
                work_ms(one).filter(|_| one.ending != Ending::Unmeasured).map_or(u64::MAX, |ms| (ms * 1e3) as u64);
            working.add(Period { start: wait.end.saturating_sub(work).max(wait.start), ..wait });
        }
        if let Some(output) = one.output {
            let gap = long_gap(one).unwrap_or(Period { start: output.end, ..output });
            working.add(Period { end: gap.start, ..output });
            working.add(Period { start: gap.end, ..output });
        }
    }

    let last_work = working.last_end_before(u64::MAX).unwrap_or(0);
    let held_by = |hole: Period| only(samples, |one| silences(one).any(|silence| silence.overlaps(hole)));
    let is_stall = |&hole: &Period| {
        let held = held_by(hole);
        let was_idle = working
            .last_end_before(hole.start.saturating_add(1))
            .is_none_or(|end| hole.start > end.saturating_add(WAKING));
        let may_be_waking = was_idle && last_work >= hole.end && hole.micros() < WAKING;
        // One prompt must explain it alone. Retries would else add up to any length, and hide a hang.
        let may_be_prefill = held.iter().any(|one| {
            one.output.is_none()
                && ms(Period { end: one.period.start, ..hole }) < MIN_STALL_MS
                && work_ms(one) >= Some(ms(hole))
        });
        let sees_all = is_whole
            || arriving_in(samples, hole).len() >= SURE_ARRIVALS
            || (held.are_exact() && held.iter().all(|one| one.open <= held.len() as f64));
        !may_be_waking && !may_be_prefill && sees_all
    };
    let mut holes: Vec<Period> = waiting.periods().flat_map(|wait| working.holes_in(wait)).collect();
    holes.retain(|&hole| ms(hole) >= MIN_STALL_MS);
    holes.sort_by_key(|hole| std::cmp::Reverse(hole.micros()));
    let stalls: Vec<Period> = holes.into_iter().take(100).filter(is_stall).collect();

    let &longest = stalls.first()?;
    let (held, recovered) = (held_by(longest), last_work >= longest.end);
    let replica = name.map_or(Who::Everyone, Who::Replica);
    let text = format!(
        "A stall: {}, no stream{} got any output for {}, while {} waited. {}{} Read the server's log for that time.",
        clock.during(longest),
        replica.phrase(),
        latency(ms(longest)),
        count(held.requests(), held.are_exact()),
        if recovered { "Then it recovered." } else { "The log shows no recovery." },
        if stalls.len() > 1 { format!(" That was the longest of {} stalls.", stalls.len()) } else { String::new() },
    );
    let details = json!({ "seconds": longest.length().as_secs_f64(), "recovered": recovered, "stalls": stalls.len() });
    let mut finding = Finding::new(Kind::Stall, Figure::Ttft, longest, text).with(details);
    replica.mark(&mut finding);
    let cost_ms = held.sum(|one| one.duration_ms().min(ms(longest)));
    Some(Draft { times: stalls, ..Draft::new(finding, Why::Stall, cost_ms) })
}
