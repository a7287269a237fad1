//! A slowdown in words: who suffered, when, by how much, why, and what to try.

use serde_json::{Value, json};

use super::account::{Account, Part, Side, value};
use super::cohort::Who;
use super::finding::{Figure, Finding, Kind};
use super::order::{Draft, Why};
use super::prefill::BYTES_PER_TOKEN;
use super::sample::Sample;
use super::statistics::{Samples, span};
use super::wording::{VLLM_FLAGS, count, listed};
use crate::record::round_ms;
use crate::support::text::{Clock, latency};

#[derive(Debug)]
pub struct Slowdown<'a> {
    pub who: Who<'a>,
    pub account: Account<'a>,
    pub why: Why,
    pub against: Against,
    /// The percentile in which it shows.
    pub percent: usize,
    /// Whether it is no more than the queues that steady load makes now and then.
    pub is_chance: bool,
}

/// Which requests are taken as usual.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Against {
    Before,
    Later,
    Others,
}

impl Slowdown<'_> {
    fn latencies(&self) -> Option<(f64, f64)> {
        self.account.percentiles(self.percent, |one| value(self.account.figure, one))
    }

    /// Whether the figures that it would show are this many times apart, and by enough for someone to notice.
    pub fn is_at_least(&self, factor: f64) -> bool {
        let noticed_ms = if self.account.figure == Figure::Itl { 2.0 } else { 20.0 };
        self.latencies().is_some_and(|(slow, usual)| slow >= factor * usual && slow - usual >= noticed_ms)
    }

    fn kind_and_title(&self) -> (Kind, &'static str) {
        match (self.why, self.account.figure) {
            (Why::ModelLoad, _) => (Kind::ModelLoad, "Model loads"),
            (Why::ColderCache, _) => (Kind::ColderCache, "A colder cache"),
            (Why::LongerPrompts, _) => (Kind::LongerPrompts, "Longer prompts"),
            (Why::SlowReplica, _) => (Kind::SlowReplica, "A slow replica"),
            (Why::Hop, _) => (Kind::Buffering, "A slow hop"),
            (Why::Queue, _) => (Kind::Queueing, "Queueing"),
            (_, Figure::E2el) => (Kind::E2elRise, "Slower replies"),
            (Why::SlowerSteps, _) | (_, Figure::Itl) => (Kind::ItlRise, "Slower tokens"),
            _ => (Kind::TtftRise, "Slower first tokens"),
        }
    }

    pub fn draft(&self, clock: Clock) -> Option<Draft> {
        let Account { figure, slow, usual } = &self.account;
        let (kind, title) = self.kind_and_title();
        let model = &slow.samples.first()?.names.model;
        let period = span(slow.samples.iter().map(|one| one.wait()).chain([slow.samples.last()?.period]));
        let (slow_ms, usual_ms) = self.latencies()?;
        let against = match (self.against, self.who) {
            (Against::Before, _) => format!("up from {}", latency(usual_ms)),
            (Against::Later, _) => format!("against {} afterwards", latency(usual_ms)),
            (Against::Others, Who::Replica(_)) => format!("against {} on the other replicas", latency(usual_ms)),
            (Against::Others, _) => format!("against {} for the others", latency(usual_ms)),
        };
        let name = match figure {
            Figure::Ttft => "TTFT",
            Figure::Itl => "ITL",
            _ => "E2EL",
        };
        let rise = format!(
            "{title}: {}, {name} p{} of {} requests to {model}{} was {}, {against}.",
            clock.during(period),
            self.percent,
            count(slow.samples.requests(), slow.samples.are_exact()),
            self.who.phrase(),
            latency(slow_ms),
        );
        let sentences: Vec<String> =
            [Some(rise), self.shares(), self.change(), Some(self.advice())].into_iter().flatten().collect();
        let mut finding = Finding::new(kind, *figure, period, sentences.join(" ")).with(json!({
            "tail_only": self.percent > 50,
            "before": conditions(usual),
            "after": conditions(slow),
        }));
        [self.who, Who::Model(model)].into_iter().for_each(|who| who.mark(&mut finding));
        Some(Draft::new(finding, self.why, self.account.cost_ms()).of_reading(&slow.samples))
    }

    fn shares(&self) -> Option<String> {
        let mut shares = self.account.shares();
        shares.retain(|&(_, share)| share >= 0.1);
        let phrase = |part| match part {
            Part::Reading => "went to reading more tokens",
            Part::Queue => "went to the queue",
            Part::Neighbours => "went to other requests' prefill",
            Part::Batches => "went to larger batches",
            Part::Steps => "went to slower steps",
            Part::ModelLoad => "went to loading the model",
            Part::Hop => "was spent outside the engine",
            Part::Unexplained => "is unexplained",
        };
        let parts: Vec<String> =
            shares.iter().map(|&(part, share)| format!("{:.0}% {}", 100.0 * share, phrase(part))).collect();
        match shares[..] {
            [(Part::Unexplained, _)] if self.why == Why::SlowReplica => None,
            [(Part::Unexplained, _)] => Some("The log does not show the cause.".into()),
            _ => Some(format!("Of the added time, {}.", listed(&parts))),
        }
    }

    /// What set it off.
    fn change(&self) -> Option<String> {
        let account = &self.account;
        let (slow, usual) = (account.slow.load, account.usual.load);
        let load = format!(
            "{:.1} requests arrived a second, against {:.1}, and {:.1} were open, against {:.1}",
            slow.rate, usual.rate, slow.open, usual.open
        );
        match self.why {
            Why::ColderCache => {
                let (slow, usual) = account.means(|one| Some(100.0 * (1.0 - one.read_share?)))?;
                let is_reported = account.slow.samples.share(|one| one.cached_tokens.is_some()) > 0.5;
                let name = if is_reported { "cached" } else { "reusable" };
                Some(format!("The {name} share of a prompt was {slow:.0}%, against {usual:.0}%."))
            }
            Why::LongerPrompts => {
                let counted = account.means(|one| one.prompt.filter(|_| one.is_counted)).map(|sizes| (sizes, "tokens"));
                let bytes = || account.means(|one| Some(one.prompt.filter(|_| !one.is_counted)? * BYTES_PER_TOKEN));
                let ((slow, usual), unit) = counted.or_else(|| Some((bytes()?, "bytes")))?;
                Some(format!("The mean prompt had {} {unit}, against {}.", count(slow, true), count(usual, true)))
            }
            Why::SlowReplica => Some(format!("Its load does not explain that: {load}.")),
            Why::SlowerSteps if account.figure != Figure::Itl => {
                let (slow, usual) = account.means(|one| one.step_ms)?;
                Some(format!("A step took {}, against {}.", latency(slow), latency(usual)))
            }
            Why::SlowerSteps => Some(format!("The load does not explain that: {load}.")),
            Why::Queue if slow.rate <= usual.rate => {
                Some(format!("On average, {:.1} requests were open, against {:.1}.", slow.open, usual.open))
            }
            Why::Unexplained if account.has_others_reading() => {
                Some("Some prompts then were far longer than usual.".into())
            }
            Why::Queue | Why::LargerBatches => Some(format!("On average, {load}.")),
            _ => None,
        }
    }

    fn advice(&self) -> String {
        let slow = &self.account.slow.samples;
        let lacks_figures = slow.share(|one| one.cached_tokens.is_some() && one.prefill_ms.is_some()) < 0.5;
        match (self.why, self.who) {
            (Why::ModelLoad, _) => "Keep the model in memory.",
            (Why::ColderCache, _) => {
                "Look for a start of the prompt that changes, or for turns that move between replicas."
            }
            (Why::LongerPrompts, _) => "Shorten them, or give them a start that the cache can keep.",
            (Why::SlowReplica, _) => "Check its hardware and what shares it, or replace it.",
            (Why::SlowerSteps, _) => "Look for throttling, another tenant or a changed setting.",
            (Why::Hop, _) => "Look at what stands between here and the engine.",
            (Why::Queue | Why::LargerBatches, Who::Replica(_)) => "Spread the load more evenly, or add replicas.",
            (Why::Queue | Why::LargerBatches, _) => "Add replicas, or shed load.",
            _ if lacks_figures => {
                return format!("The server's own figures would say more: for vLLM, add {VLLM_FLAGS}.");
            }
            _ => "Read the server's log for that time.",
        }
        .into()
    }
}

/// All but the percentiles are means.
fn conditions(side: &Side) -> Value {
    let samples = &side.samples;
    let mean = |value: fn(&Sample) -> Option<f64>| samples.mean(value).map(round_ms);
    json!({
        "samples": samples.len(),
        "ttft_p50_ms": samples.median(|one| one.ttft_ms),
        "ttft_p95_ms": samples.percentile(95, |one| one.ttft_ms),
        "ttft_mean_ms": mean(|one| one.ttft_ms),
        "itl_p50_ms": samples.median(|one| one.itl_ms).map(round_ms),
        "e2el_p50_ms": samples.median(|one| one.e2el_ms),
        "input_tokens": mean(|one| one.prompt.filter(|_| one.is_counted)),
        "cached_tokens": mean(|one| one.cached_tokens),
        "cached_share": mean(|one| Some(1.0 - one.read_share.filter(|_| one.cached_tokens.is_some())?)),
        "request_bytes": mean(|one| one.request_bytes),
        "concurrency": mean(|one| Some(one.open)),
        "queue_ms": mean(|one| one.queue_ms),
        "residual_ms": mean(|one| one.outside_ms),
    })
}
