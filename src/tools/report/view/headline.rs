//! The few figures of all requests together.

use super::cells::time;
use super::sections::{goodput_sentence, title};
use super::{cache, front, verdict};
use crate::record::{RequestClass, Stats};
use crate::support::text::{counted, number, seconds};
use crate::tools::report::builder::Report;
use crate::tools::report::group::GroupReport;
use crate::tools::show::{Page, Table};

pub fn figures(page: &mut Page, report: &Report) {
    let all = &report.all;
    page.paragraph(traffic(report));
    page.table(latencies(all));

    let mut sentences = Vec::new();
    if let Some(slo) = report.analysis.slo {
        let limits = verdict::limits(slo);
        sentences.extend(all.slo.filter(|slo| slo.judged() > 0).map(goodput_sentence));
        for (&class, workload) in &all.workloads {
            sentences.extend(workload.slo.map(|slo| format!("{}, {}", title(class), goodput_sentence(slo))));
        }
        sentences = vec![format!("{} A good request has {limits}.", sentences.join(" ")).trim_start().into()];
    }
    sentences.extend(verdict::of_all(report));
    sentences.extend(cache::sentence(all));
    sentences.extend(report.front.as_ref().map(front::sentence));
    page.list(sentences);
}

fn traffic(report: &Report) -> String {
    let all = &report.all;
    let start = all.first_request.as_deref().unwrap_or_default();
    let length = seconds(all.period.length().as_secs_f64());
    let mut text = counted(all.requests, "request");
    if let (Some(model), 1) = (report.models.keys().next(), report.models.len()) {
        text += &format!(" to {model}");
    }
    text += &format!(" in {length}, from {start:.19}Z");

    let mut outcomes: Vec<(&String, &u64)> = all.outcomes.0.iter().collect();
    outcomes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let outcomes: Vec<String> = outcomes.into_iter().map(|(name, count)| format!("{count} {name}")).collect();
    text += &if outcomes.is_empty() { ".".into() } else { format!(": {}.", outcomes.join(", ")) };

    let system = &all.system;
    if let Some(rate) = system.without_breaks.as_ref().map_or(system.tokens_per_second, |busy| busy.tokens_per_second) {
        let at_least = if system.requests_without_token_count > 0 { "at least " } else { "" };
        let when = if system.without_breaks.is_some() { ", outside the breaks in the logs" } else { "" };
        text += &format!(" System TPS was {at_least}{}{when}.", number(rate));
    }
    text
}

fn latencies(all: &GroupReport) -> Table {
    let mut table = Table::new(["Latency", "p50", "p95", "p99", "max"]);
    let mut row = |name: String, stats: &Stats| {
        if stats.count > 0 {
            table.row([name].into_iter().chain([stats.p50, stats.p95, stats.p99, stats.max].map(time)));
        }
    };
    row("TTFT".into(), &all.ttft_ms);
    row("ITL".into(), &all.itl_ms);
    row("E2EL".into(), &all.e2el_ms);
    for (&class, workload) in all.workloads.iter().filter(|(class, _)| class.is_from_a_caller()) {
        let first = if class == RequestClass::Speech { "first audio" } else { "TTFT" };
        row(format!("{}: {first}", title(class)), &workload.ttft_ms);
        row(format!("{}: E2EL", title(class)), &workload.e2el_ms);
    }
    table
}
