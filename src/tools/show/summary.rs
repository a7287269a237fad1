//! The recent requests in one line.

use crate::sink::live::{Overview, Percentiles};
use crate::support::text::UNKNOWN;

pub fn summary_line(summary: &Overview) -> String {
    let latency = |percentiles: Option<Percentiles>| match percentiles {
        Some(Percentiles { p50, p95, .. }) if p50 >= 1e3 => format!("{:.1}/{:.1} s", p50 / 1e3, p95 / 1e3),
        Some(Percentiles { p50, p95, .. }) => format!("{p50:.0}/{p95:.0} ms"),
        None => UNKNOWN.into(),
    };
    let rate = |rate: Option<f64>| rate.map_or(UNKNOWN.into(), |rate| format!("{rate:.0}"));
    let succeeded: u64 = summary.outcomes.iter().filter(|(outcome, _)| outcome.is_success()).map(|(_, n)| n).sum();
    format!(
        "{succeeded}/{} ok | p50/p95 TTFT {}, ITL {}, E2EL {} | tokens/s {} per user, {} in all",
        summary.requests,
        latency(summary.ttft_ms),
        latency(summary.itl_ms),
        latency(summary.e2el_ms),
        rate(summary.tokens_per_second.map(|percentiles| percentiles.p50)),
        rate(summary.system_tokens_per_second),
    )
}
