//! What the figures say of capacity and of the SLO, in sentences.

use crate::record::Slo;
use crate::support::text::{number, percent};
use crate::tools::report::builder::{ProxySharing, Report};
use crate::tools::report::capacity::{Capacity, CapacityVerdict, SloLimit};
use crate::tools::report::group::GroupReport;

pub fn of_all(report: &Report) -> Vec<String> {
    let mut sentences = of_replica(&report.all);
    let Capacity { saturation, levels_off, slo, failing_from, .. } = report.all.capacity;
    let names_a_load = saturation.is_some() || levels_off.is_some() || slo.is_some() || failing_from.is_some();
    if !sentences.is_empty() && names_a_load && report.models.len() > 1 {
        let is_shared = report.proxy_sharing.values().any(|&sharing| sharing != ProxySharing::Alone);
        sentences.push(if is_shared { SEVERAL_BACKENDS } else { OWN_REPLICAS }.into());
    }
    if let Some(slo) = report.analysis.slo {
        sentences.push(format!("The SLO for each request is {}.", limits(slo)));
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
    if !group.has_generated() {
        return Vec::new();
    }
    [capacity(&group.capacity)].into_iter().chain(group.capacity.slo.map(slo_limit)).collect()
}

fn limits(slo: Slo) -> String {
    let limits = [("TTFT", slo.ttft), ("ITL", slo.itl), ("E2EL", slo.e2el)].into_iter();
    let limits =
        limits.filter_map(|(name, limit)| Some(format!("{name} within {}", humantime::format_duration(limit?))));
    limits.collect::<Vec<_>>().join(", ") + ", and no failure"
}

fn capacity(capacity: &Capacity) -> String {
    let mut text = match (capacity.saturation.zip(capacity.recommended), capacity.finding) {
        (Some((saturation, advice)), _) => {
            let range = |min: u64, max: u64| if min == max { min.to_string() } else { format!("{min} to {max}") };
            format!(
                "Capacity: throughput stops rising at concurrency {}, with {} tokens/s. Run a replica at 50 to 70% \
                 of that: concurrency {}.",
                range(saturation.concurrency_at_least, saturation.concurrency),
                number(saturation.system_tokens_per_second),
                range(advice.concurrency_min, advice.concurrency_max),
            )
        }
        (None, _) if let Some(plateau) = capacity.levels_off => format!(
            "Capacity: throughput levels off at about concurrency {}, with {} tokens/s. Confirm it with a load of {} \
             or more.",
            plateau.concurrency,
            number(plateau.system_tokens_per_second),
            plateau.confirm_with,
        ),
        (None, CapacityVerdict::NotSaturated) => {
            "Capacity: no figure, as the data shows no saturation. Throughput may \
                                          still be rising at the highest load; try a higher one."
                .into()
        }
        (None, CapacityVerdict::SharedProxy) => {
            "Capacity: no figure for this model alone. It shared a proxy with others, and its concurrency counts their \
             requests too."
                .into()
        }
        (None, CapacityVerdict::Pool) => {
            "Capacity: no figure, as these records are of a pool, and don't show any one engine's load. Use a \
             sidecar's log, or sweep one engine with `streamgauge probe`."
                .into()
        }
        (None, CapacityVerdict::NoTokenCounts) => "Capacity: no figure, as no request has a token count.".into(),
        (None, _) => "Capacity: no figure, as saturation can't show without enough requests at two or more loads. \
                      Run `streamgauge probe URL --concurrency 1,2,4,8,16`."
            .into(),
    };
    if capacity.saturation.is_some_and(|saturation| saturation.may_be_lower) {
        text += " That was the lowest load seen, so the true figure may be lower.";
    }
    if let Some(concurrency) = capacity.failing_from {
        text += &format!(" More than a tenth of the requests failed at concurrency {concurrency}.");
    }
    text
}

fn slo_limit(limit: SloLimit) -> String {
    let goal = format!("the SLO for {} of requests", percent(limit.target));
    match (limit.concurrency, limit.missed_at) {
        (Some(met), Some(missed)) => {
            format!("The highest load that meets {goal} is concurrency {met}; {missed} misses it.")
        }
        (Some(met), None) => format!("Concurrency {met} meets {goal}. No higher load was seen enough to judge."),
        (None, Some(missed)) => format!("No load meets {goal}, not even concurrency {missed}."),
        (None, None) => "No load has enough requests with the figures to judge the SLO by.".into(),
    }
}
