//! The sections on one group: its generation, and each of its other workloads.

use super::cells::{cell, count};
use super::figures;
use crate::record::{RequestClass, share};
use crate::support::text::{Clock, counted, latency, number, percent, seconds, with_unit};
use crate::tools::report::counts::{Goodput, OutcomeCounts};
use crate::tools::report::group::{GroupReport, WorkloadReport};
use crate::tools::report::levels::{Level, is_sweep};
use crate::tools::report::throughput::{Throughput, WithoutBreaks};
use crate::tools::show::{Page, Table, stats_row, stats_table};

pub fn generation(page: &mut Page, group: &GroupReport) {
    goodput(page, group.slo);
    if !group.has_generated() {
        return;
    }

    let mut table = stats_table("One user");
    stats_row(&mut table, "TTFT, ms", &group.ttft_ms);
    stats_row(&mut table, "ITL, ms", &group.itl_ms);
    stats_row(&mut table, "longest gap, ms", &group.longest_gap_ms);
    stats_row(&mut table, "E2EL, ms", &group.e2el_ms);
    stats_row(&mut table, "tokens/s", &group.user_tokens_per_second);
    page.table(table);

    prefill(page, group);
    system(page, &group.system, Clock::for_period(group.period));
}

fn prefill(page: &mut Page, group: &GroupReport) {
    let mut sentences = Vec::new();
    if let Some(cache) = group.cache {
        let requests = counted(cache.requests, "request");
        sentences.push(format!(
            "{} of input tokens were cached, over the {requests} whose replies say.",
            percent(cache.cached_share)
        ));
    }
    if let Some(interruptions) = group.interruptions
        && interruptions.interrupted_requests > 0
    {
        let streams = counted(interruptions.interrupted_requests, "stream");
        sentences.push(format!(
            "{streams} lost {} in all to other requests' prefill.",
            latency(interruptions.interrupted_ms)
        ));
    }
    if !sentences.is_empty() {
        page.paragraph(sentences.join(" "));
    }
}

fn system(page: &mut Page, system: &Throughput, clock: Clock) {
    let (requests_per_second, tokens_per_second, steady) = match &system.without_breaks {
        Some(busy) => (busy.requests_per_second, busy.tokens_per_second, &busy.steady),
        None => (system.requests_per_second, system.tokens_per_second, &system.steady),
    };
    let mut table = Table::new(["The system, all users together", ""]);
    table.row(["requests/s".into(), number(requests_per_second)]);
    if tokens_per_second.is_some() {
        table.row(["system TPS, overall".into(), number(tokens_per_second)]);
    }
    if let Some(steady) = steady {
        let warm_up = seconds(steady.warm_up_seconds);
        let cool_down = seconds(steady.cool_down_seconds);
        let label = format!("system TPS, without the first {warm_up} and last {cool_down}");
        table.row([label, number(steady.tokens_per_second)]);
        let window = seconds(steady.window_seconds);
        for (name, rate) in
            [("lowest", steady.window_min), ("median", steady.window_p50), ("highest", steady.window_max)]
        {
            table.row([format!("  {name} in a sliding {window} window"), number(rate)]);
        }
    }
    page.table(table);
    if let Some(busy) = &system.without_breaks {
        page.paragraph(breaks(busy, clock));
    }
    if system.requests_without_token_count > 0 {
        page.paragraph(format!(
            "System TPS leaves out {} with output but no token count. Have clients ask for usage, or give the \
             proxy a --tokenizer that can count them.",
            counted(system.requests_without_token_count, "request")
        ));
    }
    match steady {
        Some(steady) => page.figure(figures::over_time(steady, &system.busy, clock)),
        None if tokens_per_second.is_some() => {
            page.paragraph("There is no sliding window: --warm-up and --cool-down cover the whole log.");
        }
        None => {}
    }
}

fn breaks(busy: &WithoutBreaks, clock: Clock) -> String {
    let longest = busy.breaks.iter().copied().max_by_key(|period| period.micros()).unwrap_or_default();
    format!(
        "These rates are of the {} that have records. They leave out {} with none, the longest from {} to {}.",
        seconds(busy.seconds),
        counted(busy.breaks.len() as u64, "break"),
        clock.time(longest.start),
        clock.time(longest.end),
    )
}

/// The levels are a sweep's result, so they belong on its first screen. Returns whether there was one.
pub fn sweep_tables(page: &mut Page, group: &GroupReport) -> bool {
    let mut has_swept = is_sweep(&group.by_concurrency);
    if has_swept {
        by_concurrency(page, group);
    }
    for (&class, workload) in group.workloads.iter().filter(|(_, workload)| is_sweep(&workload.by_concurrency)) {
        workload_levels(page, class, workload);
        has_swept = true;
    }
    has_swept
}

pub fn by_concurrency(page: &mut Page, group: &GroupReport) {
    let levels = &group.by_concurrency;
    if !group.has_generated() {
        return;
    }
    let header = ["Concurrency", "requests", "failed", "system TPS", "TTFT p50", "TTFT p95", "ITL p50", "E2EL p95"];
    let mut table = Table::new(header.into_iter().chain(group.slo.map(|_| "in SLO")));
    let is_rough = |level: &Level| !level.reliable && level.system_tokens_per_second.is_some();
    for level in levels {
        let mark = if is_rough(level) { "~" } else { "" };
        let rate = cell(level.system_tokens_per_second, |rate| format!("{mark}{}", number(rate)));
        let latencies = [level.ttft_ms.p50, level.ttft_ms.p95, level.itl_ms.p50, level.e2el_ms.p95];
        let cells = [level.name(), level.requests.to_string(), count(level.failed), rate].into_iter();
        let cells = cells.chain(latencies.map(in_ms));
        table.row(cells.chain(level.slo.map(|_| in_slo(level.slo))));
    }
    page.table(table.without_empty_columns());
    if levels.iter().any(is_rough) {
        page.paragraph("~ marks a figure from too few, uncounted or failing requests; capacity is not judged by it.");
    }
    page.figure(figures::by_load(group));
}

fn in_ms(ms: Option<f64>) -> String {
    cell(ms, |ms| with_unit(ms, "ms"))
}

pub fn title(class: RequestClass) -> &'static str {
    match class {
        RequestClass::Generation => "Generation",
        RequestClass::Pooling => "Embeddings, rerank and classify",
        RequestClass::Transcription => "Transcription",
        RequestClass::Speech => "Speech",
        RequestClass::PrefillLeg => "Prefill legs, which no other figure includes",
    }
}

pub fn workload(page: &mut Page, class: RequestClass, workload: &WorkloadReport) {
    let requests = counted(workload.requests, "request");
    let length = seconds(workload.seconds);
    let mut text =
        format!("{}: {requests} in {length}, {} a second", title(class), number(workload.requests_per_second));
    if let Some(rate) = workload.input_tokens_per_second {
        text += &format!(", with {} input tokens/s", number(rate));
    }
    page.paragraph(text + ".");
    outcomes(page, &workload.outcomes);
    goodput(page, workload.slo);
    if workload.slo.is_some() && workload.only_failures_count {
        page.paragraph("Only failures count here, as --slo has no e2el limit.");
    }
    if workload.ttft_ms.count + workload.e2el_ms.count == 0 {
        return;
    }

    let mut table = stats_table("One request");
    let name = if class == RequestClass::Speech { "first audio, ms" } else { "TTFT, ms" };
    stats_row(&mut table, name, &workload.ttft_ms);
    stats_row(&mut table, "E2EL, ms", &workload.e2el_ms);
    page.table(table);

    if workload.by_concurrency.len() > 1 {
        workload_levels(page, class, workload);
    }
}

fn workload_levels(page: &mut Page, class: RequestClass, workload: &WorkloadReport) {
    let first = if class == RequestClass::Speech { "first audio p95" } else { "TTFT p95" };
    let mut table =
        Table::new(["Concurrency", "requests", "failed", "requests/s", first, "E2EL p50", "E2EL p95", "in SLO"]);
    for level in &workload.by_concurrency {
        let counts = [level.name(), level.requests.to_string(), count(level.failed)];
        let latencies = [level.ttft_ms.p95, level.e2el_ms.p50, level.e2el_ms.p95].map(in_ms);
        let cells = counts.into_iter().chain([cell(level.requests_per_second, number)]).chain(latencies);
        table.row(cells.chain([in_slo(level.slo)]));
    }
    page.table(table.without_empty_columns());
    if workload.by_concurrency.iter().any(|level| level.requests_per_second.is_some()) {
        page.paragraph("Requests/s leaves out those that failed. A capacity is found for generation only.");
    }
}

pub fn outcomes(page: &mut Page, counts: &OutcomeCounts) {
    let mut outcomes: Vec<(&String, &u64)> = counts.0.iter().collect();
    outcomes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let mut table = Table::new(["Outcome", "requests", "share"]);
    for (name, &count) in outcomes {
        table.row([name.clone(), count.to_string(), percent(share(count as f64, counts.total() as f64))]);
    }
    page.table(table);
}

fn goodput(page: &mut Page, slo: Option<Goodput>) {
    if let Some(slo) = slo {
        page.paragraph(goodput_sentence(slo));
    }
}

pub fn goodput_sentence(slo: Goodput) -> String {
    let mut text =
        format!("SLO: {} good ({}), {} slow, {} failed", slo.good, percent(slo.good_share), slo.slow, slo.failed);
    if slo.unknown > 0 {
        text += &format!(", {} unknown for lack of a figure that a limit needs", slo.unknown);
    }
    text + "."
}

/// A range, if some requests could not be judged.
pub fn in_slo(slo: Option<Goodput>) -> String {
    match slo {
        Some(slo) if slo.unknown > 0 && slo.good_share.is_some() => {
            format!("{} to {}", percent(slo.good_share), percent(slo.best_possible_share()))
        }
        _ => percent(slo.and_then(|slo| slo.good_share)),
    }
}
