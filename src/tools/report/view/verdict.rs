//! What the figures say of capacity and of the SLO, in sentences.

use crate::record::Slo;
use crate::support::text::{number, percent};
use crate::tools::report::builder::{ProxySharing, Report};
use crate::tools::report::capacity::{Capacity, CapacityVerdict, SloLimit};
use crate::tools::report::group::GroupReport;
use crate::tools::report::levels::is_sweep;

/// Nothing, unless the records are of a sweep.
pub fn of_all(report: &Report) -> Vec<String> {
    let mut sentences = of_replica(&report.all);
    if !sentences.is_empty() && report.all.capacity.is_of_one_replica() && report.models.len() > 1 {
        let is_shared = report.proxy_sharing.values().any(|&sharing| sharing != ProxySharing::Alone);
        sentences.push(if is_shared { SEVERAL_BACKENDS } else { OWN_REPLICAS }.into());
    }
    sentences
}

const SEVERAL_BACKENDS: &str = "Caution: that is of all models together, and takes whatever is behind one proxy for \
                                one replica. If a proxy stands before several backends, it is no backend's capacity.";
const OWN_REPLICAS: &str = "Caution: that pools models that have replicas of their own. Take each one's capacity from \
                            its section.";

pub fn of_model(group: &GroupReport, sharing: ProxySharing) -> Vec<String> {
    let mut sentences = of_replica(group);
    if sharing == ProxySharing::Unknown && !sentences.is_empty() && group.capacity.is_of_one_replica() {
        sentences.push(
            "Caution: if this model shared a proxy with others, its concurrency counts their requests too, and its \
             capacity and system TPS by concurrency are too high."
                .into(),
        );
    }
    sentences
}

fn of_replica(group: &GroupReport) -> Vec<String> {
    if !group.has_generated() || !is_sweep(&group.by_concurrency) {
        return Vec::new();
    }
    [capacity(&group.capacity)].into_iter().chain(group.capacity.slo.and_then(slo_limit)).collect()
}

pub fn limits(slo: Slo) -> String {
    let limits = [("TTFT", slo.ttft), ("ITL", slo.itl), ("E2EL", slo.e2el)].into_iter();
    let limits =
        limits.filter_map(|(name, limit)| Some(format!("{name} within {}", humantime::format_duration(limit?))));
    limits.collect::<Vec<_>>().join(", ") + ", and no failure"
}

fn capacity(capacity: &Capacity) -> String {
    let mut text = match (capacity.saturation, capacity.levels_off) {
        (Some(saturation), _) => format!(
            "Capacity: throughput stops rising at concurrency {}, with {} tokens/s. {}",
            range(saturation.concurrency_at_least, saturation.concurrency),
            number(saturation.system_tokens_per_second),
            advice(capacity),
        ),
        (None, Some(plateau)) => format!(
            "Capacity: throughput levels off at about concurrency {}, with {} tokens/s. Confirm it with a load of {} \
             or more.",
            plateau.concurrency,
            number(plateau.system_tokens_per_second),
            plateau.confirm_with,
        ),
        (None, None) => why_unknown(capacity.finding).into(),
    };
    if let Some(concurrency) = capacity.failing_from {
        text += &format!(" More than a tenth of the requests failed from concurrency {concurrency} on.");
    }
    text
}

fn advice(capacity: &Capacity) -> String {
    let Some(load) = capacity.recommended else { return "No load up to that is known to meet the SLO.".into() };
    let load = range(load.concurrency_min, load.concurrency_max);
    if capacity.slo.is_some() {
        format!("Run a replica within the SLO, and at no more than 70% of that load: concurrency {load}.")
    } else {
        format!("Run a replica at 50 to 70% of that load: concurrency {load}.")
    }
}

fn range(min: u64, max: u64) -> String {
    if min == max { min.to_string() } else { format!("{min} to {max}") }
}

fn why_unknown(verdict: CapacityVerdict) -> &'static str {
    match verdict {
        CapacityVerdict::NotSaturated => "Throughput was still rising at the highest load. Try a higher one.",
        CapacityVerdict::SharedProxy => {
            "This model has no capacity of its own. It shared a proxy, so its concurrency counts others' requests too."
        }
        CapacityVerdict::Pool => {
            "These records are of a pool, and don't show any one engine's load. Sweep one with `streamgauge probe`."
        }
        CapacityVerdict::NoTokenCounts => "No request has a token count, which a capacity needs.",
        CapacityVerdict::TooFewLevels | CapacityVerdict::Saturated => {
            "Throughput was not seen to climb with the load. To find the capacity, sweep from concurrency 1."
        }
    }
}

fn slo_limit(limit: SloLimit) -> Option<String> {
    let goal = format!("the SLO for {} of requests", percent(limit.target));
    Some(match (limit.concurrency, limit.missed_at) {
        (Some(met), Some(missed)) => {
            format!("The highest load that meets {goal} is concurrency {met}; {missed} misses it.")
        }
        (Some(met), None) => format!("Concurrency {met} meets {goal}. No higher load was seen enough to judge."),
        (None, Some(missed)) => format!("No load meets {goal}, not even concurrency {missed}."),
        (None, None) => return None,
    })
}
