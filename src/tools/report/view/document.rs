//! The order of the whole report.

use super::comparison::comparison;
use super::gate::gate;
use super::generation::{by_concurrency, generation};
use super::outcomes::outcomes;
use super::terms::terms;
use super::verdict;
use super::workloads::{title, workload};
use crate::record::RequestClass;
use crate::support::text::{counted, seconds};
use crate::tools::report::builder::Report;
use crate::tools::report::group::GroupReport;
use crate::tools::report::sharing::ProxySharing;
use crate::tools::show::Page;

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
    comparison(&mut page, report);
    let has_several_models = report.models.len() > 1;
    if has_several_models {
        page.heading("All models");
        section(&mut page, &report.all, ProxySharing::Alone, &[]);
    }
    for (name, group) in &report.models {
        page.heading(format!("Model {name}"));
        let sharing = report.proxy_sharing.get(name).copied().unwrap_or(ProxySharing::Alone);
        // The verdict on the only model is the one that the report opens with.
        let verdict = if has_several_models { verdict::of_model(group, sharing) } else { Vec::new() };
        section(&mut page, group, sharing, &verdict);
    }
    page.heading("Terms");
    page.list(terms(report));
    page
}

fn findings(page: &mut Page, report: &Report) {
    page.heading("Findings");
    let mut items: Vec<String> = report.findings.iter().map(|finding| finding.text.clone()).collect();
    if items.is_empty() && report.all.ttft_ms.count > 0 {
        items.push("No rise in TTFT, interference, model load or stall stands out.".into());
    }
    items.extend(verdict::of_all(report));
    page.list(items);

    let mut input = report.input.describe();
    if report.records_outside_range > 0 {
        input += &format!(" --since and --until leave out {} of them.", report.records_outside_range);
    }
    page.paragraph(input);
}

fn section(page: &mut Page, group: &GroupReport, sharing: ProxySharing, verdict: &[String]) {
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
        by_concurrency(page, group, sharing);
    }
    for (&class, figures) in &group.workloads {
        workload(page, class, figures);
    }
}
