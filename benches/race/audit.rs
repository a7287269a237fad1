//! Holds streamgauge's metrics and request log against what really happened.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::generator::Truth;
use crate::generator::wire::ID_DIGITS;
use crate::load::Traffic;
use crate::{Result, http};

/// How the request log differs from the truth.
#[derive(Default, Serialize)]
pub struct Accuracy {
    pub requests: usize,
    /// Records whose token count is right and came from the source that the load calls for.
    pub exact_token_counts: usize,
    /// Records that are `unmeasured`.
    pub unmeasured: usize,
    /// The other records, if their outcome or count is not the true one.
    pub wrong: usize,
    /// The sum of `dropped_total`.
    pub dropped: usize,
    /// For each request, the logged value less the true one.
    #[serde(skip)]
    pub ttft_errors_ms: Vec<f64>,
    #[serde(skip)]
    pub itl_errors_ms: Vec<f64>,
    #[serde(skip)]
    pub e2el_errors_ms: Vec<f64>,
    /// For each request whose record has an `added_delay_ms`.
    #[serde(skip)]
    pub waits: Vec<Wait>,
}

/// One request's error beside the longest that its bytes waited in or for the proxy.
pub struct Wait {
    /// The larger of its absolute errors in TTFT and E2EL.
    pub error_ms: f64,
    pub added_delay_ms: f64,
}

#[derive(Deserialize)]
struct Record {
    response_id: Option<String>,
    trace_id: Option<String>,
    outcome: String,
    ttft_ms: Option<f64>,
    itl_ms: Option<f64>,
    last_output_ms: Option<f64>,
    e2el_ms: Option<f64>,
    added_delay_ms: Option<f64>,
    output_events: Option<u32>,
    output_tokens: Option<u32>,
    token_source: Option<String>,
}

/// Lists what is wrong with `/metrics`, after allowing it a while to catch up.
pub fn metrics(admin: SocketAddr, traffic: &Traffic, truths: &[Truth]) -> Result<Vec<String>> {
    let deadline = Instant::now() + Duration::from_secs(3);
    loop {
        let faults = metric_faults(&http::get(admin, "/metrics")?, traffic, truths);
        if faults.is_empty() || Instant::now() > deadline {
            return Ok(faults);
        }
        sleep(Duration::from_millis(50));
    }
}

pub fn dropped(admin: SocketAddr) -> Result<usize> {
    Ok(samples(&http::get(admin, "/metrics")?, "dropped_total").map(|(_, value)| value as usize).sum())
}

fn metric_faults(page: &str, traffic: &Traffic, truths: &[Truth]) -> Vec<String> {
    let requests = truths.len() as f64;
    let tokens: f64 = truths.iter().map(|truth| f64::from(truth.tokens)).sum();
    let totals = [
        ("requests_total", "", requests),
        ("requests_total", r#"outcome="completed""#, requests),
        ("slo_requests_total", "", requests),
        ("ttft_seconds_count", "", requests),
        ("e2el_seconds_count", "", requests),
        ("output_tokens_total", "", tokens),
        ("dropped_total", "", 0.0),
    ];
    let mut faults = Vec::new();
    for (name, label, expected) in totals {
        let matching = samples(page, name).filter(|(labels, _)| labels.contains(label));
        let total = matching.fold(0.0, |total, (_, value)| total + value);
        if total != expected {
            faults.push(format!("{name}{{{label}}} is {total}, not {expected}"));
        }
    }
    // A reply whose output all came at once has neither an ITL nor gaps. With none such, this is exact.
    let total = |name| samples(page, name).fold(0.0, |total, (_, value)| total + value);
    let (paced, gaps) = (total("itl_seconds_count"), total("event_gap_seconds_count"));
    let mut gap_counts: Vec<f64> = truths.iter().map(|truth| f64::from(truth.tokens - 1)).collect();
    gap_counts.sort_by(f64::total_cmp);
    let fewest: f64 = gap_counts.iter().take(paced as usize).sum();
    let most: f64 = gap_counts.iter().rev().take(paced as usize).sum();
    if paced > requests || !(fewest..=most).contains(&gaps) {
        faults.push(format!("{paced} of {requests} requests have an ITL, with {gaps} gaps, not {fewest} to {most}"));
    }
    let models: HashSet<&str> = samples(page, "requests_total")
        .filter_map(|(labels, _)| labels.split_once(r#"model=""#)?.1.split('"').next())
        .filter(|&model| model != "other" && model != "unknown")
        .collect();
    if models.len() != traffic.models {
        let (found, expected) = (models.len(), traffic.models);
        faults.push(format!("{found} models have a label, not {expected}"));
    }
    faults
}

/// The labels and value of each sample of one metric.
fn samples<'a>(page: &'a str, name: &str) -> impl Iterator<Item = (&'a str, f64)> {
    page.lines().filter_map(move |line| {
        let rest = line.strip_prefix("streamgauge_")?.strip_prefix(name)?;
        let (labels, value) = rest.strip_prefix('{')?.split_once("} ")?;
        Some((labels, value.split(' ').next()?.parse().ok()?))
    })
}

/// Joins the request log to the truth by request id, and lists what is wrong with it.
pub fn request_log(path: &Path, traffic: &Traffic, truths: &[Truth]) -> Result<(Accuracy, Vec<String>)> {
    let log = fs::read_to_string(path)?;
    let mut records = HashMap::new();
    let mut accuracy = Accuracy { requests: truths.len(), ..Accuracy::default() };
    for line in log.lines() {
        let mut record: Record = serde_json::from_str(line)?;
        accuracy.unmeasured += usize::from(record.outcome == "unmeasured");
        let id = record.response_id.take().or(record.trace_id.take()).unwrap_or_default();
        let name = id.get(id.len().saturating_sub(ID_DIGITS)..).unwrap_or_default();
        records.insert(name.to_owned(), record);
    }
    let source = traffic.tokenizer.map_or("usage", |_| "tokenizer");
    for truth in truths {
        if let Some(record) = records.get(&truth.request_id) {
            accuracy.add(record, truth, source);
        }
    }
    let right = accuracy.exact_token_counts.min(accuracy.ttft_errors_ms.len());
    accuracy.wrong = log.lines().count().saturating_sub(right + accuracy.unmeasured);
    let counts = [
        ("records", log.lines().count()),
        ("complete records", accuracy.ttft_errors_ms.len()),
        ("exact token counts", accuracy.exact_token_counts),
    ];
    let requests = truths.len();
    let faults = (counts.iter().filter(|(_, count)| *count != requests))
        .map(|(what, count)| format!("the log has {count} {what} for {requests} requests"));
    Ok((accuracy, faults.collect()))
}

impl Accuracy {
    fn add(&mut self, record: &Record, truth: &Truth, source: &str) {
        if record.output_tokens == Some(truth.tokens) && record.token_source.as_deref() == Some(source) {
            self.exact_token_counts += 1;
        }
        let came_at_once = record.last_output_ms == record.ttft_ms;
        if record.outcome == "completed"
            && record.output_events == Some(truth.tokens)
            && (record.itl_ms.is_some() || came_at_once)
            && let (Some(ttft), Some(e2el)) = (record.ttft_ms, record.e2el_ms)
        {
            let first = truth.first_token.as_secs_f64() * 1e3;
            let last = truth.last_token.as_secs_f64() * 1e3;
            let true_itl = (last - first) / f64::from(truth.tokens - 1);
            self.ttft_errors_ms.push(ttft - first);
            self.itl_errors_ms.extend(record.itl_ms.map(|itl| itl - true_itl));
            self.e2el_errors_ms.push(e2el - last);
            if let Some(added_delay_ms) = record.added_delay_ms {
                let error_ms = (ttft - first).abs().max((e2el - last).abs());
                self.waits.push(Wait { error_ms, added_delay_ms });
            }
        }
    }
}
