//! The section on one class of request other than generation.

use super::outcomes::{goodput, outcomes};
use crate::record::RequestClass;
use crate::support::text::{counted, number, percent, seconds, with_unit};
use crate::tools::report::workload::WorkloadReport;
use crate::tools::show::{Page, Table, stats_row, stats_table};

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
        let mut cells = vec![level.name(), level.requests.to_string(), level.failed.to_string()];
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
