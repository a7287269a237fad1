//! Which plots the HTML report has, and of what.

use super::plot::{Axis, Mark, Plot, PlotLine, PlotPoint};
use crate::diagnose::findings::Figure;
use crate::record::{Distribution, Period, Stats, share};
use crate::support::text::Clock;
use crate::tools::report::builder::Report;
use crate::tools::report::group::GroupReport;
use crate::tools::report::levels::Level;
use crate::tools::report::service::Service;
use crate::tools::report::throughput::Steady;
use crate::tools::report::timeline::Timeline;

/// Beyond this, a plot counts in seconds.
const MAX_MS: f64 = 5000.0;

/// TTFT, ITL, E2EL and failures. A finding is marked on the plot of the figure that suffered.
pub fn service_over_time(report: &Report) -> String {
    let timeline = &report.timeline;
    let has_generated = timeline.slots.iter().any(|slot| slot.service.e2el_ms.count() > 0);
    let e2el: fn(&Service) -> &Distribution =
        if has_generated { |service| &service.e2el_ms } else { |service| &service.other_e2el_ms };
    let mut plots = vec![
        (Figure::Ttft, latency_over_time(timeline, "TTFT", |service| &service.ttft_ms)),
        (Figure::Itl, latency_over_time(timeline, "ITL", |service| &service.itl_ms)),
        (Figure::E2el, latency_over_time(timeline, "E2EL", e2el)),
        (Figure::Failures, failures_over_time(timeline)),
    ];
    plots.retain(|(_, plot)| plot.has_a_line());
    for (number, finding) in (1..).zip(&report.findings) {
        let range = position(&timeline.busy, finding.period.start)..position(&timeline.busy, finding.period.end);
        // The last plot has abandoned requests too, and takes the findings whose figure has none.
        let index = plots.iter().position(|(figure, _)| *figure == finding.figure);
        let index = index.unwrap_or(plots.len().saturating_sub(1));
        if let Some((_, plot)) = plots.get_mut(index) {
            plot.marks.push(Mark { number, range, text: finding.text.clone() });
        }
    }
    let html = |(_, plot)| {
        let x_axis = Axis::of_time(&timeline.busy, Clock::for_period(report.all.period));
        Plot { x_label: "time of arrival, UTC", x_axis, breaks: breaks(&timeline.busy), ..plot }.html()
    };
    plots.into_iter().map(html).collect()
}

fn latency_over_time(timeline: &Timeline, name: &str, samples: fn(&Service) -> &Distribution) -> Plot {
    let is_long = timeline.slots.iter().any(|slot| samples(&slot.service).percentile(95) > Some(MAX_MS));
    let (unit, ms_in_unit) = if is_long { ("seconds", 1e3) } else { ("ms", 1.0) };
    let line = |name, percent| line(timeline, name, |service| Some(samples(service).percentile(percent)? / ms_in_unit));
    Plot { title: format!("{name} in {unit}"), lines: vec![line("p50", 50), line("p95", 95)], ..Plot::default() }
}

fn failures_over_time(timeline: &Timeline) -> Plot {
    let percent = |count: u64, service: &Service| share(100.0 * count as f64, service.requests as f64);
    let mut lines = vec![line(timeline, "failed", |service| percent(service.failed, service))];
    if timeline.slots.iter().any(|slot| slot.service.abandoned > 0) {
        lines.push(line(timeline, "abandoned", |service| percent(service.abandoned, service)));
    }
    Plot { title: "Failures in % of requests".into(), lines, least_top: 5.0, ..Plot::default() }
}

/// It stops at each break, and wherever the figure is unknown.
fn line(timeline: &Timeline, name: &'static str, value: impl Fn(&Service) -> Option<f64>) -> PlotLine {
    let breaks = breaks(&timeline.busy);
    let mut pieces: Vec<Vec<PlotPoint>> = Vec::new();
    let mut last_x = None;
    for slot in &timeline.slots {
        let x = position(&timeline.busy, slot.arrivals.start.midpoint(slot.arrivals.end));
        let Some(y) = value(&slot.service) else {
            last_x = None;
            continue;
        };
        let point = PlotPoint { x, y, label: None };
        let goes_on = last_x.is_some_and(|last_x| !breaks.iter().any(|&at| last_x < at && at <= x));
        match pieces.last_mut() {
            Some(piece) if goes_on => piece.push(point),
            _ => pieces.push(vec![point]),
        }
        last_x = Some(x);
    }
    PlotLine { name, pieces }
}

/// Where a moment lies on an axis of the busy periods' seconds.
fn position(busy: &[Period], moment: u64) -> f64 {
    busy.iter().map(|period| moment.saturating_sub(period.start).min(period.micros())).sum::<u64>() as f64 / 1e6
}

fn breaks(busy: &[Period]) -> Vec<f64> {
    busy.iter().skip(1).map(|period| position(busy, period.start)).collect()
}

/// The line stops at each break between the busy periods, and the axis skips it.
pub fn over_time(steady: &Steady, busy: &[Period], clock: Clock) -> String {
    let x_axis = Axis::of_time(busy, clock);
    let point = |&(x, y): &(f64, f64)| PlotPoint { x, y, label: None };
    let pieces = steady.series.iter().map(|piece| piece.iter().map(point).collect()).collect();
    let plot = Plot {
        title: "System TPS over time".into(),
        x_label: "time, UTC",
        lines: vec![PlotLine { name: "sliding window", pieces }],
        shaded: vec![0.0..steady.warm_up_seconds, x_axis.end - steady.cool_down_seconds..x_axis.end],
        shade_label: "warm-up and cool-down",
        breaks: breaks(busy),
        x_axis,
        ..Plot::default()
    };
    plot.html()
}

pub fn by_load(group: &GroupReport) -> String {
    let levels = group.by_concurrency.iter().filter(|level| level.reliable);
    let levels: Vec<(&Level, f64)> =
        levels.filter_map(|level| Some((level, level.system_tokens_per_second?))).collect();
    let plots = [
        throughput(group, &levels),
        latency("TTFT in ms against system TPS", &levels, |level| level.ttft_ms),
        latency("ITL in ms against system TPS", &levels, |level| level.itl_ms),
        latency("E2EL in ms against system TPS", &levels, |level| level.e2el_ms),
    ];
    plots.iter().map(Plot::html).collect()
}

/// Each level comes with its tokens a second.
fn throughput(group: &GroupReport, levels: &[(&Level, f64)]) -> Plot {
    let point = |&(level, rate): &(&Level, f64)| PlotPoint {
        x: level.concurrency as f64,
        y: rate,
        label: Some(format!("{rate:.0}")),
    };
    let advised = group.capacity.recommended.iter();
    Plot {
        title: "System TPS by concurrency".into(),
        x_label: "concurrency",
        x_axis: Axis::of_counts(levels.iter().map(|(level, _)| level.concurrency as f64)),
        lines: vec![PlotLine { name: "one replica", pieces: vec![levels.iter().map(point).collect()] }],
        shaded: advised.map(|advice| advice.concurrency_min as f64..advice.concurrency_max as f64).collect(),
        shade_label: "recommended",
        ..Plot::default()
    }
}

fn latency(title: &'static str, levels: &[(&Level, f64)], stats: fn(&Level) -> Stats) -> Plot {
    let line = |name, percentile: fn(Stats) -> Option<f64>| {
        let point = |&(level, rate): &(&Level, f64)| {
            Some(PlotPoint { x: rate, y: percentile(stats(level))?, label: Some(level.name()) })
        };
        PlotLine { name, pieces: vec![levels.iter().filter_map(point).collect()] }
    };
    Plot {
        title: title.into(),
        x_label: "system TPS; each point is labelled with its concurrency",
        x_axis: Axis::of_numbers(levels.iter().map(|&(_, rate)| rate)),
        lines: vec![line("p50", |stats| stats.p50), line("p95", |stats| stats.p95)],
        ..Plot::default()
    }
}
