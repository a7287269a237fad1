//! The whole report in its order: one screen that says how it went, and then the details.

use super::gate::gate;
use super::sections::{by_concurrency, generation, outcomes, sweep_tables, title, workload};
use super::{cache, figures, front, groups, headline, verdict};
use crate::record::RequestClass;
use crate::support::text::{counted, seconds};
use crate::tools::report::builder::{ProxySharing, Report};
use crate::tools::report::group::GroupReport;
use crate::tools::show::{Page, lines_of};

const SCREEN_LINES: usize = 40;
/// However full the screen is, it has this many rows of groups, and the first finding.
const MIN_ROWS: usize = 4;
const MAX_FINDING_LINES: usize = 16;

/// About one screen.
pub fn brief_text(report: &Report) -> String {
    let mut lines = 0;
    let fitting = report.findings.iter().take_while(|finding| {
        lines += lines_of(&finding.text);
        lines <= MAX_FINDING_LINES
    });
    let findings = fitting.count().max(1);
    let with_rows = |rows| {
        let mut page = Page::default();
        opening(&mut page, report, findings, false);
        headline::figures(&mut page, report);
        let is_sweep = sweep_tables(&mut page, &report.all);
        let mut left_out = 0;
        if report.conversations.is_some() {
            left_out += groups::conversations(&mut page, report, rows);
        }
        if report.is_grouping_chosen || (report.conversations.is_none() && !is_sweep) {
            left_out += groups::overview(&mut page, report, rows);
        }
        let more = [(report.findings.len().saturating_sub(findings), "more finding"), (left_out, "more row")];
        let more = more.into_iter().filter(|&(count, _)| count > 0).map(|(count, noun)| counted(count as u64, noun));
        let more: String = more.map(|more| more + " and ").collect();
        page.paragraph(format!("{} --details has {more}every table.", what_was_read(report)));
        page.text()
    };
    let mut texts = (MIN_ROWS + 1..=SCREEN_LINES).rev().map(with_rows);
    texts.find(|text| text.lines().count() <= SCREEN_LINES).unwrap_or_else(|| with_rows(MIN_ROWS))
}

/// With every table.
pub fn text(report: &Report) -> String {
    whole_page(report).text()
}

pub fn html(report: &Report) -> String {
    html_of(&whole_page(report))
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

fn whole_page(report: &Report) -> Page {
    let mut page = Page::default();
    opening(&mut page, report, usize::MAX, true);
    page.heading("Summary");
    headline::figures(&mut page, report);
    groups::overview(&mut page, report, usize::MAX);
    page.paragraph(what_was_read(report));
    if report.conversations.is_some() {
        page.heading("Conversations");
        groups::conversations(&mut page, report, usize::MAX);
    }
    cache::section(&mut page, report);
    if let Some(matched) = &report.front {
        front::section(&mut page, matched);
    }
    let has_several_models = report.models.len() > 1;
    if has_several_models {
        page.heading("All models");
        section(&mut page, &report.all, &[]);
    }
    for (name, group) in &report.models {
        page.heading(format!("Model {name}"));
        let sharing = report.proxy_sharing.get(name).copied().unwrap_or(ProxySharing::Alone);
        // The verdict on the only model is the one in the summary.
        let verdict = if has_several_models { verdict::of_model(group, sharing) } else { Vec::new() };
        section(&mut page, group, &verdict);
    }
    page.heading("Terms");
    page.list(terms(report));
    page
}

fn opening(page: &mut Page, report: &Report, max_findings: usize, has_plots: bool) {
    if let Some(result) = &report.gate {
        gate(page, result);
    }
    if has_plots {
        page.figure(figures::service_over_time(report));
    }
    if !report.findings.is_empty() || report.all_clear.is_some() {
        page.heading("Findings");
    }
    page.numbered_list(report.findings.iter().take(max_findings).map(|finding| finding.text.clone()).collect());
    if let Some(all_clear) = &report.all_clear {
        page.paragraph(all_clear);
    }
}

fn what_was_read(report: &Report) -> String {
    let mut text = report.input.describe();
    if report.records_outside_range > 0 {
        text += &format!(" --since and --until leave out {} of them.", report.records_outside_range);
    }
    text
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
                       that a group's streams were paused, and \"cost others\" the pauses that its prompts caused. Both \
                       are sums over streams, so they can exceed the log's own time.";
const REUSE_TERM: &str = "Reusable: the share of the prompts that was in a recent one, which is the most that a cache could \
                          give. Cached: the share that the server says it gave.";
const SLO_TERM: &str = "SLO: service level objective, the limits that a good request stays within.";

fn terms(report: &Report) -> Vec<String> {
    let mut terms = TERMS.to_vec();
    if report.all.interruptions.is_some() {
        terms.push(PREFILL_TERM);
    }
    if report.all.reuse.is_some() {
        terms.push(REUSE_TERM);
    }
    if report.analysis.slo.is_some() {
        terms.push(SLO_TERM);
    }
    terms.into_iter().map(String::from).collect()
}
