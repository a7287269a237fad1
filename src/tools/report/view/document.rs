//! The whole report in its order: the findings, the table of groups, each model, and the terms.

use strum::IntoEnumIterator;

use super::gate::gate;
use super::sections::{by_concurrency, generation, in_slo, outcomes, title, workload};
use super::verdict;
use crate::record::{PromptSize, RequestClass, share};
use crate::support::text::{counted, latency, percent, seconds};
use crate::tools::report::builder::{ProxySharing, Report};
use crate::tools::report::group::GroupReport;
use crate::tools::report::options::GroupKey;
use crate::tools::show::{Page, Table};

pub fn text(report: &Report) -> String {
    page(report).text()
}

pub fn html(report: &Report) -> String {
    html_of(&page(report))
}

pub fn html_of(page: &Page) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>streamgauge report</title>\n<style>\n{}</style>\n<h1>streamgauge report</h1>\n{}</html>\n",
        include_str!("report.css"),
        page.html()
    )
}

fn page(report: &Report) -> Page {
    let mut page = Page::default();
    if let Some(result) = &report.gate {
        gate(&mut page, result);
    }
    findings(&mut page, report);
    groups_table(&mut page, report);
    let has_several_models = report.models.len() > 1;
    if has_several_models {
        page.heading("All models");
        section(&mut page, &report.all, &[]);
    }
    for (name, group) in &report.models {
        page.heading(format!("Model {name}"));
        let sharing = report.proxy_sharing.get(name).copied().unwrap_or(ProxySharing::Alone);
        // The verdict on the only model is the one that the report opens with.
        let verdict = if has_several_models { verdict::of_model(group, sharing) } else { Vec::new() };
        section(&mut page, group, &verdict);
    }
    page.heading("Terms");
    page.list(terms(report));
    page
}

fn findings(page: &mut Page, report: &Report) {
    page.heading("Findings");
    let mut items: Vec<String> = report.findings.iter().map(|finding| finding.text.clone()).collect();
    items.extend(report.all_clear.clone());
    items.extend(verdict::of_all(report));
    page.list(items);

    let mut input = report.input.describe();
    if report.records_outside_range > 0 {
        input += &format!(" --since and --until leave out {} of them.", report.records_outside_range);
    }
    page.paragraph(input);
}

fn section(page: &mut Page, group: &GroupReport, verdict: &[String]) {
    let start = group.first_request.as_deref().unwrap_or_default();
    let requests = counted(group.requests, "request");
    let length = seconds(group.period.length().as_secs_f64());
    page.paragraph(format!("{requests} in {length}, from {start:.19}Z."));
    page.list(verdict.iter().cloned());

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
        by_concurrency(page, group);
    }
    for (&class, figures) in &group.workloads {
        workload(page, class, figures);
    }
}

type Column = (&'static str, fn(&GroupReport) -> String);

/// The groups of `--by`, side by side.
fn groups_table(page: &mut Page, report: &Report) {
    if report.by == GroupKey::Model && report.groups.len() < 2 {
        return;
    }
    let mut groups: Vec<(&String, &GroupReport)> = report.groups.iter().collect();
    if report.by == GroupKey::Input {
        groups.sort_by_key(|(name, _)| PromptSize::iter().take_while(|size| size.to_string() != **name).count());
    }
    let columns = columns(&report.all);
    let key = if report.by == GroupKey::Input { "input tokens".into() } else { report.by.to_string() };
    let mut table = Table::new([&*key].into_iter().chain(columns.iter().map(|&(title, _)| title)));
    for (name, group) in groups {
        table.row([name.clone()].into_iter().chain(columns.iter().map(|(_, cell)| cell(group))));
    }
    page.heading(format!("By {key}"));
    page.table(table);
}

/// A figure that no record has gets no column.
fn columns(all: &GroupReport) -> Vec<Column> {
    let mut columns: Vec<Column> = vec![
        ("requests", |group| group.requests.to_string()),
        ("completed", completed),
        ("TTFT p50", |group| latency(group.ttft_ms.p50)),
        ("TTFT p95", |group| latency(group.ttft_ms.p95)),
        ("ITL p50", |group| latency(group.itl_ms.p50)),
        ("longest gap", |group| latency(group.longest_gap_ms.max)),
    ];
    if all.cache.is_some() {
        columns.push(("cached", |group| percent(group.cache.and_then(|cache| cache.cached_share))));
    }
    if all.interruptions.is_some() {
        columns.push(("lost", |group| latency(group.interruptions.and_then(|sums| sums.interrupted_ms))));
        columns.push(("cost others", |group| latency(group.interruptions.and_then(|sums| sums.interrupted_others_ms))));
    }
    if all.slo.is_some() {
        columns.push(("in SLO", |group| in_slo(group.slo)));
    }
    columns
}

fn completed(group: &GroupReport) -> String {
    let completed = group.outcomes.0.get("completed").copied().unwrap_or(0);
    percent(share(completed as f64, group.requests as f64))
}

/// What the words mean, for a reader who has only the report.
const TERMS: [&str; 6] = [
    "TTFT: time to first token, from a request's arrival to its first output.",
    "ITL: inter-token latency, one reply's mean time between tokens. Its longest gap is its longest pause.",
    "E2EL: end-to-end latency, from a request's arrival to its last output.",
    "System TPS: output tokens a second, of all users together.",
    "Concurrency: the requests open in one proxy when a request arrived. A replica is one engine with its proxy.",
    "p50, p95: half, and 95%, of the requests were at or below this.",
];
const PREFILL_TERM: &str = "Prefill: the server's reading of a prompt, which can pause other streams. \"Lost\" is the time \
                       that a group's streams were paused, and \"cost others\" the pauses that its prompts caused.";
const SLO_TERM: &str = "SLO: service level objective, the limits that a good request stays within.";

fn terms(report: &Report) -> Vec<String> {
    let mut terms = TERMS.to_vec();
    if report.all.interruptions.is_some() {
        terms.push(PREFILL_TERM);
    }
    if report.analysis.slo.is_some() {
        terms.push(SLO_TERM);
    }
    terms.into_iter().map(String::from).collect()
}
