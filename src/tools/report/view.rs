//! The report for people, as text or as one self-contained HTML page.

use super::builder::Report;
use super::capacity::{Capacity, CapacityVerdict, SloLimit};
use super::goodput::Goodput;
use super::group::GroupReport;
use super::levels::{Basis, Level};
use super::outcomes::OutcomeCounts;
use super::plot::{Plot, PlotLine};
use super::throughput::Throughput;
use super::workload::WorkloadReport;
use crate::record::{RequestClass, Stats, share};
use crate::tools::show::{Page, Table, counted, number, percent, seconds, stats_row, stats_table, with_unit};

pub fn text(report: &Report) -> String {
    page(report).text()
}

pub fn html(report: &Report) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>streamgauge report</title>\n<style>\n{}</style>\n<h1>streamgauge report</h1>\n{}</html>\n",
        include_str!("report.css"),
        page(report).html()
    )
}

fn page(report: &Report) -> Page {
    let mut page = Page::default();
    page.paragraph(report.input.describe());
    page.list(report.findings.iter().map(|finding| finding.text.clone()));
    if report.models.len() > 1 {
        page.paragraph(
            "Concurrency counts all requests on a replica. If these models share their replicas, take capacity \
             from \"All models\"; if each has its own, take it from the model.",
        );
        page.heading("All models");
        section(&mut page, &report.all);
    }
    for (name, group) in &report.models {
        page.heading(format!("Model {name}"));
        section(&mut page, group);
    }
    page
}

fn section(page: &mut Page, group: &GroupReport) {
    let start = group.first_request.as_deref().unwrap_or_default();
    let requests = counted(group.requests, "request");
    let length = seconds(group.period.length().as_secs_f64());
    page.paragraph(format!("{requests} in {length}, from {start:.19}Z."));

    let others = group.workloads.iter().filter(|(class, _)| class.is_from_a_caller());
    let generation_requests = group.requests - others.map(|(_, workload)| workload.requests).sum::<u64>();
    if generation_requests > 0 {
        outcomes(page, &group.outcomes);
        if !group.workloads.is_empty() {
            page.paragraph(format!(
                "{}: {}.",
                title(RequestClass::Generation),
                counted(generation_requests, "request")
            ));
        }
        generation(page, group);
    }
    for (&class, figures) in &group.workloads {
        workload(page, class, figures);
    }
}

fn title(class: RequestClass) -> &'static str {
    match class {
        RequestClass::Generation => "Generation",
        RequestClass::Pooling => "Embeddings, rerank and classify",
        RequestClass::Transcription => "Transcription",
        RequestClass::Speech => "Speech",
        RequestClass::PrefillLeg => "Prefill legs, which no other figure includes",
    }
}

fn outcomes(page: &mut Page, counts: &OutcomeCounts) {
    let mut outcomes: Vec<(&String, &u64)> = counts.0.iter().collect();
    outcomes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let mut table = Table::new(["Outcome", "requests", "share"]);
    for (name, &count) in outcomes {
        table.row([name.clone(), count.to_string(), percent(share(count as f64, counts.total() as f64))]);
    }
    page.table(table);
}

fn goodput(page: &mut Page, slo: Option<Goodput>) {
    let Some(slo) = slo else { return };
    let share = percent(slo.good_share);
    page.paragraph(format!("SLO: {} good ({share}), {} slow, {} failed.", slo.good, slo.slow, slo.failed));
}

fn workload(page: &mut Page, class: RequestClass, workload: &WorkloadReport) {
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
    if workload.ttft_ms.count > 0 {
        let name = if class == RequestClass::Speech { "first audio, ms" } else { "TTFT, ms" };
        stats_row(&mut table, name, &workload.ttft_ms);
    }
    stats_row(&mut table, "E2EL, ms", &workload.e2el_ms);
    page.table(table);

    if workload.by_concurrency.len() > 1 {
        workload_levels(page, class, workload);
    }
}

fn workload_levels(page: &mut Page, class: RequestClass, workload: &WorkloadReport) {
    let has_ttft = workload.ttft_ms.count > 0;
    let mut header = vec!["Concurrency", "requests", "failed", "requests/s"];
    if has_ttft {
        header.push(if class == RequestClass::Speech { "first audio p95" } else { "TTFT p95" });
    }
    header.extend(["E2EL p50", "E2EL p95"]);
    if workload.slo.is_some() {
        header.push("in SLO");
    }
    let mut table = Table::new(header);
    for level in &workload.by_concurrency {
        let mut cells = vec![level_name(level), level.requests.to_string(), level.failed.to_string()];
        cells.push(number(level.requests_per_second));
        if has_ttft {
            cells.push(with_unit(level.ttft_ms.p95, "ms"));
        }
        cells.extend([level.e2el_ms.p50, level.e2el_ms.p95].map(|ms| with_unit(ms, "ms")));
        if workload.slo.is_some() {
            cells.push(percent(level.slo.and_then(|slo| slo.good_share)));
        }
        table.row(cells);
    }
    page.table(table);
    page.paragraph(
        "Requests/s is one replica's, estimated without those that failed. A capacity is found for generation only.",
    );
}

fn level_name(level: &Level) -> String {
    let (min, max) = (level.concurrency_min, level.concurrency_max);
    if min == max { min.to_string() } else { format!("{min}-{max}") }
}

fn generation(page: &mut Page, group: &GroupReport) {
    goodput(page, group.slo);
    // A name that the server only ever refused has nothing more to show.
    if group.ttft_ms.count + group.e2el_ms.count == 0 && group.system.output_tokens.is_none() {
        return;
    }

    let mut table = stats_table("One user");
    stats_row(&mut table, "TTFT, ms", &group.ttft_ms);
    stats_row(&mut table, "ITL, ms", &group.itl_ms);
    stats_row(&mut table, "E2EL, ms", &group.e2el_ms);
    stats_row(&mut table, "tokens/s", &group.user_tokens_per_second);
    page.table(table);

    system(page, &group.system);
    by_concurrency(page, group);
    page.paragraph(capacity(&group.capacity));
    if let Some(limit) = group.capacity.slo {
        page.paragraph(slo_limit(limit));
    }
    page.figure(load_plots(group));
}

fn system(page: &mut Page, system: &Throughput) {
    let mut table = Table::new(["The system, all users together", ""]);
    table.row(["requests/s".into(), number(system.requests_per_second)]);
    table.row(["system TPS, overall".into(), number(system.tokens_per_second)]);
    if let Some(steady) = &system.steady {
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
    if system.requests_without_token_count > 0 {
        page.paragraph(format!(
            "System TPS leaves out {} with output but no token count. Start the proxy with --tokenizer, or have \
             clients ask for usage.",
            counted(system.requests_without_token_count, "request")
        ));
    }
    match &system.steady {
        Some(steady) => {
            let plot = Plot {
                title: "System TPS over time",
                x_label: "seconds from the first request",
                lines: vec![PlotLine { name: "sliding window", points: steady.series.concat() }],
                shaded: vec![0.0..steady.warm_up_seconds, system.seconds - steady.cool_down_seconds..system.seconds],
                shade_label: "warm-up and cool-down",
            };
            page.figure(plot.html());
        }
        None if system.tokens_per_second.is_some() => {
            page.paragraph("There is no sliding window: --warm-up and --cool-down cover the whole log.");
        }
        None => {}
    }
}

fn by_concurrency(page: &mut Page, group: &GroupReport) {
    let levels = &group.by_concurrency;
    if levels.is_empty() {
        return;
    }
    let header = ["Concurrency", "requests", "failed", "system TPS", "TTFT p50", "TTFT p95", "ITL p50", "E2EL p95"];
    let mut table = Table::new(header.into_iter().chain(group.slo.map(|_| "in SLO")));
    let is_rough = |level: &Level| !level.reliable && level.system_tokens_per_second.is_some();
    for level in levels {
        let rate = format!("{}{}", if is_rough(level) { "~" } else { "" }, number(level.system_tokens_per_second));
        let latencies = [level.ttft_ms.p50, level.ttft_ms.p95, level.itl_ms.p50, level.e2el_ms.p95];
        let cells = [level_name(level), level.requests.to_string(), level.failed.to_string(), rate].into_iter();
        let cells = cells.chain(latencies.map(|ms| with_unit(ms, "ms")));
        table.row(cells.chain(level.slo.map(|slo| percent(slo.good_share))));
    }
    page.table(table);
    let mut notes = Vec::new();
    if group.by_concurrency_basis == Basis::Estimated && group.system.output_tokens.is_some() {
        notes.push("System TPS here is one replica's, estimated from the requests that arrived at that concurrency.");
    }
    if levels.iter().any(is_rough) {
        notes.push("~ marks a figure from too few, too uneven or failing requests; it is not used below.");
    }
    if !notes.is_empty() {
        page.paragraph(notes.join(" "));
    }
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
        (None, CapacityVerdict::NotSaturated) => {
            "Capacity: no figure, as the data shows no saturation. Throughput was \
                                          still rising near the highest load; try a higher one."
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
        (None, None) => "No load has enough requests to judge the SLO by.".into(),
    }
}

fn load_plots(group: &GroupReport) -> String {
    type Coordinate<'a> = &'a dyn Fn(&Level) -> Option<f64>;
    let line = |name, x: Coordinate<'_>, y: Coordinate<'_>| {
        let levels = group.by_concurrency.iter().filter(|level| level.reliable);
        PlotLine { name, points: levels.filter_map(|level| x(level).zip(y(level))).collect() }
    };
    let concurrency: Coordinate<'_> = &|level| Some(level.concurrency as f64);
    let rate: Coordinate<'_> = &|level| level.system_tokens_per_second;
    let advised = group.capacity.recommended.iter();
    let throughput = Plot {
        title: "System TPS by concurrency",
        x_label: "concurrency",
        lines: vec![line("one replica", concurrency, rate)],
        shaded: advised.map(|advice| advice.concurrency_min as f64..advice.concurrency_max as f64).collect(),
        shade_label: "recommended",
    };
    let latency = |title, stats: fn(&Level) -> Stats| Plot {
        title,
        x_label: "system TPS, as concurrency rises",
        lines: vec![line("p50", rate, &|level| stats(level).p50), line("p95", rate, &|level| stats(level).p95)],
        ..Plot::default()
    };
    let plots = [
        throughput,
        latency("TTFT in ms against system TPS", |level| level.ttft_ms),
        latency("ITL in ms against system TPS", |level| level.itl_ms),
        latency("E2EL in ms against system TPS", |level| level.e2el_ms),
    ];
    plots.iter().map(Plot::html).collect()
}
