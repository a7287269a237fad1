//! Each finding as a sentence or two.

use super::conditions::Conditions;
use super::finding::Evidence;
use super::interference::NoisyNeighbour;
use super::model_load::ModelLoad;
use super::rise::{Rise, TAIL_OF};
use super::silence::ReplicaStall;
use crate::support::text::{Clock, counted, latency, seconds};

pub fn describe(evidence: &Evidence, clock: Clock) -> String {
    match evidence {
        Evidence::Stall(stall) => describe_stall(stall, clock),
        Evidence::Interference(neighbour) => describe_interference(neighbour, clock),
        Evidence::ModelLoad(load) => describe_load(load, clock),
        Evidence::LongerPrompts(rise) => describe_rise("Longer prompts", rise, &[prompts], clock),
        Evidence::ColderCache(rise) => describe_rise("A colder cache", rise, &[cache, prompts], clock),
        Evidence::Queueing(rise) => describe_rise("Queueing", rise, &[queue, concurrency, prompts], clock),
        Evidence::TtftRise(rise) => {
            let text = describe_rise("Slower first tokens", rise, &[prompts, cache, concurrency], clock);
            text + " The log does not show the cause."
        }
    }
}

fn describe_stall(stall: &ReplicaStall, clock: Clock) -> String {
    let place = stall.instance.as_ref().map_or(String::new(), |instance| format!(" on {instance}"));
    let mut text = format!(
        "A stall: from {}, streams were open{place} and none got output for at least {}.",
        clock.time(stall.period.start),
        seconds(stall.seconds)
    );
    if !stall.recovered {
        text += " The log has no output after that.";
    }
    if stall.stalls > 1 {
        text += &format!(" It was the longest of {}.", stall.stalls);
    }
    text
}

fn describe_interference(neighbour: &NoisyNeighbour, clock: Clock) -> String {
    let labels: Vec<String> = neighbour.labels.iter().map(|(name, value)| format!("{name} {value}")).collect();
    let sender = if labels.is_empty() { String::new() } else { format!(" from {}", labels.join(", ")) };
    let worst = &neighbour.worst;
    let request = worst.id.as_ref().map_or(String::new(), |id| format!(" request {id},"));
    let size = worst.input_tokens.map_or(String::new(), |tokens| format!(" with {},", counted(tokens, "input token")));
    format!(
        "Interference: {}{sender} cost other streams {}. The worst was{request} at {},{size} which cost them {}.",
        counted(neighbour.requests, "prompt"),
        latency(neighbour.interrupted_others_ms),
        clock.time(neighbour.period.start),
        latency(worst.interrupted_others_ms),
    )
}

fn describe_load(load: &ModelLoad, clock: Clock) -> String {
    let time = clock.time(load.period.start);
    let mut text =
        format!("A model load: at {time}, a request waited {} for {} to load.", latency(load.load_ms), load.model);
    if load.requests > 1 {
        text += &format!(" That was the longest of {} such waits.", load.requests);
    }
    text
}

/// A clause on how one figure changed, if the log has that figure.
type Clause = fn(&Conditions, &Conditions) -> Option<String>;

fn describe_rise(title: &str, rise: &Rise, clauses: &[Clause], clock: Clock) -> String {
    let Rise { model, period, before, after, .. } = rise;
    // A rise may reach only the slowest requests, and a warm-up may hide it from p95, so the clearer one is given.
    let (name, from, to) =
        [("p50", before.ttft_p50_ms, after.ttft_p50_ms), ("p95", before.ttft_p95_ms, after.ttft_p95_ms)]
            .into_iter()
            .find(|&(_, from, to)| to >= from.map(|from| 1.5 * from))
            .unwrap_or(("mean", before.ttft_mean_ms, after.ttft_mean_ms));
    let (among, of_them) = if rise.tail_only {
        (format!("among the slowest in every {TAIL_OF} requests, "), " for those")
    } else {
        (String::new(), "")
    };
    let mut text = format!(
        "{title}: from {} to {}, {among}TTFT {name} of {model} was {}, up from {}.",
        clock.time(period.start),
        clock.time(period.end),
        latency(to),
        latency(from),
    );
    let clauses: Vec<String> = clauses.iter().filter_map(|clause| clause(before, after)).collect();
    if !clauses.is_empty() {
        text += &format!(" On average{of_them}, {}.", clauses.join("; "));
    }
    text
}

fn prompts(before: &Conditions, after: &Conditions) -> Option<String> {
    let tokens = before.input_tokens.zip(after.input_tokens).map(|sizes| (sizes, "tokens"));
    let ((from, to), unit) = tokens.or(before.request_bytes.zip(after.request_bytes).map(|sizes| (sizes, "bytes")))?;
    Some(if (to - from).abs() <= 0.1 * from {
        format!("prompts stayed at about {to:.0} {unit}")
    } else {
        format!("prompts went from {from:.0} to {to:.0} {unit}")
    })
}

fn cache(before: &Conditions, after: &Conditions) -> Option<String> {
    let (from, to) = before.cached_share.zip(after.cached_share)?;
    Some(format!("the cached share went from {:.0}% to {:.0}%", from * 100.0, to * 100.0))
}

fn concurrency(before: &Conditions, after: &Conditions) -> Option<String> {
    let (from, to) = before.concurrency.zip(after.concurrency)?;
    Some(format!("open requests went from {from:.1} to {to:.1}"))
}

fn queue(before: &Conditions, after: &Conditions) -> Option<String> {
    let reported = before.queue_ms.zip(after.queue_ms).map(|times| (times, "time in the queue"));
    let outside = before.residual_ms.zip(after.residual_ms).map(|times| (times, "the wait outside prefill"));
    let ((from, to), name) = reported.or(outside)?;
    Some(format!("{name} went from {} to {}", latency(from), latency(to)))
}
