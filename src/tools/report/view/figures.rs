//! Which plots the HTML report has, and of what.

use super::plot::{Axis, Plot, PlotLine, PlotPoint};
use crate::record::{Period, Stats};
use crate::support::text::Clock;
use crate::tools::report::group::GroupReport;
use crate::tools::report::levels::Level;
use crate::tools::report::throughput::Steady;

/// The line stops at each break between the busy periods, and the axis skips it.
pub fn over_time(steady: &Steady, busy: &[Period], clock: Clock) -> String {
    let x_axis = Axis::of_time(busy, clock);
    let point = |&(x, y): &(f64, f64)| PlotPoint { x, y, label: None };
    let pieces = steady.series.iter().map(|piece| piece.iter().map(point).collect()).collect();
    let ends = busy.iter().scan(0.0, |seconds, period| {
        *seconds += period.length().as_secs_f64();
        Some(*seconds)
    });
    let plot = Plot {
        title: "System TPS over time",
        x_label: "time, UTC",
        lines: vec![PlotLine { name: "sliding window", pieces }],
        shaded: vec![0.0..steady.warm_up_seconds, x_axis.end - steady.cool_down_seconds..x_axis.end],
        shade_label: "warm-up and cool-down",
        breaks: ends.take(busy.len().saturating_sub(1)).collect(),
        x_axis,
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
        title: "System TPS by concurrency",
        x_label: "concurrency",
        x_axis: Axis::of_counts(levels.iter().map(|(level, _)| level.concurrency as f64)),
        lines: vec![PlotLine { name: "one replica", pieces: vec![levels.iter().map(point).collect()] }],
        shaded: advised.map(|advice| advice.concurrency_min as f64..advice.concurrency_max as f64).collect(),
        shade_label: "recommended",
        breaks: Vec::new(),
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
        title,
        x_label: "system TPS; each point is labelled with its concurrency",
        x_axis: Axis::of_numbers(levels.iter().map(|&(_, rate)| rate)),
        lines: vec![line("p50", |stats| stats.p50), line("p95", |stats| stats.p95)],
        ..Plot::default()
    }
}
