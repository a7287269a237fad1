//! The comparison for people.

use super::comparison::{ByMetrics, Comparison};
use super::requests::ByRequest;
use super::row::{Figure, Row, SharedEdge};
use crate::support::text::{UNKNOWN, counted, number, percent, seconds, with_unit};
use crate::tools::show::{Page, Table, stats_row, stats_table};

/// The two sides' shares at an edge are shown if they are this far apart.
const NOTABLE_SHARE: f64 = 0.05;

pub fn text(comparison: &Comparison) -> String {
    let mut page = Page::default();
    if let Some(metrics) = &comparison.metrics {
        metrics_section(&mut page, metrics);
    }
    if let Some(requests) = &comparison.requests {
        requests_section(&mut page, requests);
    }
    page.text()
}

fn name(quantity: Figure) -> &'static str {
    match quantity {
        Figure::Requests => "successful requests",
        Figure::InputTokens => "input tokens",
        Figure::OutputTokens => "output tokens",
        Figure::TtftMs => "mean TTFT",
        Figure::TtftInRepliesMs => "mean TTFT, from replies",
        Figure::ItlMs => "mean ITL",
        Figure::ItlInRepliesMs => "mean ITL, from replies",
        Figure::EventGapMs => "mean event gap",
        Figure::GeneratingMs => "time generating",
        Figure::E2elMs => "mean E2EL",
        Figure::CachedTokens => "cached input tokens",
        Figure::CachedShare => "cached share",
    }
}

fn metrics_section(page: &mut Page, metrics: &ByMetrics) {
    let period = match metrics.window_seconds {
        Some(window) => format!("over {}", seconds(window)),
        None if metrics.windowed => "between two scrapes".into(),
        None => "since each one started".into(),
    };
    page.heading(format!("The proxy beside {}, {period}", metrics.server.title()));
    for warning in &metrics.warnings {
        page.paragraph(format!("Warning: {}", warning.message));
    }
    let mut table = Table::new(["", "observed", "reported", "difference", "", "samples"]);
    for row in &metrics.rows {
        table.row(cells(row));
    }
    page.table(table);
    let notes = metrics.rows.iter().filter(|row| !row.notes.is_empty());
    page.list(notes.map(|row| format!("{}: {}", name(row.quantity), row.notes.join(" "))));

    let mut table = Table::new(["Share of samples", "within", "observed", "reported"]);
    let mut is_empty = true;
    for row in &metrics.rows {
        let differs = |bucket: &&SharedEdge| (bucket.observed_share - bucket.reported_share).abs() >= NOTABLE_SHARE;
        for bucket in row.buckets.iter().filter(differs) {
            let name = name(row.quantity).trim_start_matches("mean ").into();
            let edge = format!("{} ms", bucket.le_ms);
            table.row([name, edge, percent(bucket.observed_share), percent(bucket.reported_share)]);
            is_empty = false;
        }
    }
    if !is_empty {
        page.table(table);
    }
}

fn cells(row: &Row) -> [String; 6] {
    let is_count = row.quantity.is_count();
    let is_share = row.quantity == Figure::CachedShare;
    let value = |value: Option<f64>| match value {
        Some(count) if is_count => format!("{count:.0}"),
        _ if is_share => percent(value),
        _ => with_unit(value, "ms"),
    };
    let difference = match row.difference {
        Some(difference) => format!("{}{}", if difference > 0.0 { "+" } else { "" }, value(Some(difference))),
        None if row.observed.and(row.reported).is_some() => "not alike".into(),
        None => String::new(),
    };
    let relative = row.difference.zip(row.reported).filter(|&(_, reported)| reported > 0.0 && !is_share);
    let relative = relative.map(|(difference, reported)| format!("{:+.1}%", difference / reported * 100.0));
    let samples = match (row.observed_samples, row.reported_samples) {
        (Some(observed), Some(reported)) => format!("{observed} / {reported}"),
        (Some(observed), None) => format!("{observed} / -"),
        (None, _) => String::new(),
    };
    [
        name(row.quantity).into(),
        value(row.observed),
        value(row.reported),
        difference,
        relative.unwrap_or_default(),
        samples,
    ]
}

fn requests_section(page: &mut Page, requests: &ByRequest) {
    page.heading("Request by request");
    let with_timings = requests.with_server_timings;
    let all = counted(requests.requests, "request");
    page.paragraph(format!(
        "{} The server put its timings in the replies to {with_timings} of {all}.",
        requests.input.describe()
    ));
    if with_timings == 0 {
        page.paragraph(
            "llama.cpp sends them on chat and completions, and Ollama on its own API. vLLM needs \
             --enable-per-request-metrics, and clients that ask for usage.",
        );
    }
    if requests.ttft_held_back > 0 {
        page.paragraph(format!(
            "TTFT leaves out {} whose first tokens the server held back, as it does for hidden reasoning or a tool call.",
            counted(requests.ttft_held_back, "stream")
        ));
    }
    let pairs = [
        ("TTFT, ms", &requests.ttft_ms, ["observed", "reported", "residual"]),
        ("ITL, ms", &requests.itl_ms, ["observed", "reported", "difference"]),
        ("E2EL, ms", &requests.e2el_ms, ["observed", "reported", "difference"]),
        ("Output tokens", &requests.output_tokens, ["tokenizer", "usage", "difference"]),
    ];
    let mut table = stats_table("");
    let mut pairs = pairs.into_iter().filter(|(_, paired, _)| paired.difference.count > 0).peekable();
    if pairs.peek().is_none() {
        return;
    }
    for (title, paired, names) in pairs {
        table.row([title]);
        for (name, stats) in names.into_iter().zip([&paired.observed, &paired.reported, &paired.difference]) {
            stats_row(&mut table, &format!("  {name}"), stats);
        }
    }
    page.table(table);
    if requests.largest_ttft_residuals.is_empty() {
        return;
    }
    let mut text =
        "The residual is the part of each request's TTFT that the server's own figure does not cover: HTTP, \
                    a hop that buffers, and any queueing and tokenizing that its clock leaves out."
            .to_owned();
    if requests.ttft_reported_longer > 0 {
        let longer = counted(requests.ttft_reported_longer, "request");
        text += &format!(" It counts as 0 for {longer} whose reported TTFT is the longer one.");
    }
    page.paragraph(text);
    let mut table = Table::new(["Largest residuals, ms", "concurrency", "observed", "reported", "residual", "id"]);
    for request in &requests.largest_ttft_residuals {
        let times = [request.observed_ms, request.reported_ms, request.residual_ms].map(number);
        let cells = [request.started_at.clone(), request.concurrency.to_string()].into_iter().chain(times);
        table.row(cells.chain([request.id.as_deref().unwrap_or(UNKNOWN).into()]));
    }
    page.table(table);
}
