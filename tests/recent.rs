//! The five-minute window, on a made-up clock.

use std::time::{Duration, SystemTime};

use serde_json::json;
use streamgauge::record::{Outcome, Record, RequestClass};
use streamgauge::sink::live::{LATEST, Percentiles, Recent};

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + seconds)
}

/// A completed request of which nothing else is known.
fn record(start: u64, end: u64) -> Record {
    let record = json!({
        "v": 1, "started_at": humantime::format_rfc3339(at(start)).to_string(), "api": "chat", "stream": true,
        "outcome": "completed", "duration_ms": (end - start) * 1000, "client_wait_ms": 0, "concurrency": 1,
    });
    serde_json::from_value(record).unwrap()
}

#[test]
fn an_unknown_value_adds_no_sample() {
    let recent = Recent::default();
    assert_eq!(recent.summary(at(0)).requests, 0);
    recent.add(&record(0, 1));
    let summary = recent.summary(at(1));
    assert_eq!((summary.requests, summary.uncounted), (1, 1));
    assert_eq!([summary.ttft_ms, summary.itl_ms, summary.e2el_ms, summary.tokens_per_second], [None; 4]);
    assert_eq!(summary.system_tokens_per_second, None);
}

#[test]
fn percentiles_are_nearest_ranks_over_the_whole_window() {
    let recent = Recent::default();
    for n in 1..=200 {
        let value = n as f64;
        recent.add(&Record {
            ttft_ms: Some(value),
            itl_ms: Some(value / 10.0),
            e2el_ms: Some(value * 100.0),
            tokens_per_second: Some(value + 300.0),
            ..record(n, n + 1)
        });
    }
    let summary = recent.summary(at(201));
    let expected = |[p1, p5, p50, p95, p99]: [f64; 5]| Some(Percentiles { count: 200, p1, p5, p50, p95, p99 });
    assert_eq!(summary.ttft_ms, expected([2.0, 10.0, 100.0, 190.0, 198.0]));
    assert_eq!(summary.itl_ms, expected([0.2, 1.0, 10.0, 19.0, 19.8]));
    assert_eq!(summary.e2el_ms, expected([200.0, 1000.0, 10_000.0, 19_000.0, 19_800.0]));
    assert_eq!(summary.tokens_per_second, expected([302.0, 310.0, 400.0, 490.0, 498.0]));
}

#[test]
fn values_keep_three_digits_and_extremes_are_clamped() {
    let median = |value| {
        let recent = Recent::default();
        recent.add(&Record { ttft_ms: Some(value), ..record(0, 1) });
        recent.summary(at(1)).ttft_ms.map(|percentiles| percentiles.p50)
    };
    for (value, expected) in
        [(21.349, 21.3), (999.6, 1000.0), (1_234_567.0, 1_230_000.0), (0.0, 0.001), (1e300, 9.99e7)]
    {
        assert_eq!(median(value), Some(expected), "{value}");
    }
    assert_eq!(median(f64::NAN), None);
}

#[test]
fn the_system_rate_runs_from_the_first_request_to_the_last_response() {
    let recent = Recent::default();
    recent.add(&Record { output_tokens: Some(300), ..record(4, 8) });
    recent.add(&Record { output_tokens: Some(500), ..record(2, 12) });
    recent.add(&Record { output_tokens: Some(200), outcome: Outcome::Cancelled, ..record(10, 22) });
    let summary = recent.summary(at(60));
    assert_eq!(summary.system_tokens_per_second, Some(50.0));
    assert_eq!(Vec::from_iter(summary.outcomes), [(Outcome::Completed, 2), (Outcome::Cancelled, 1)]);
    let history: Vec<_> = summary.history.iter().map(|point| (point.steps_ago, point.output_tokens)).collect();
    assert_eq!(history, [(11, Some(300)), (10, Some(500)), (8, Some(200))]);
}

#[test]
fn a_request_leaves_the_window_five_minutes_after_it_finished() {
    let recent = Recent::default();
    recent.add(&record(0, 1000));
    assert_eq!(recent.summary(at(1299)).requests, 1);
    assert_eq!(recent.summary(at(1300)).requests, 0);
    // This one takes the first one's place in the ring.
    recent.add(&record(1299, 1300));
    assert_eq!(recent.summary(at(1300)).requests, 1);
    assert_eq!(recent.latest().len(), 2);
}

#[test]
fn counting_goes_on_after_the_clock_is_set_back() {
    let recent = Recent::default();
    recent.add(&record(3600, 3601));
    recent.add(&record(0, 1));
    assert_eq!(recent.summary(at(1)).requests, 1);
}

#[test]
fn every_request_is_counted_but_only_the_latest_are_kept() {
    let recent = Recent::default();
    let plain = record(0, 1);
    for concurrency in 1..=10_000 {
        recent.add(&Record { concurrency, ..plain.clone() });
    }
    assert_eq!(recent.summary(at(1)).requests, 10_000);
    let kept: Vec<_> = recent.latest().iter().map(|record| record.concurrency).collect();
    assert_eq!(kept, Vec::from_iter((1..=10_000).rev().take(LATEST)));
}

#[test]
fn a_request_from_before_the_window_does_not_stretch_it() {
    let recent = Recent::default();
    recent.add(&Record { output_tokens: Some(590), ..record(0, 1000) });
    assert_eq!(recent.summary(at(1000)).system_tokens_per_second, Some(2.0));
}

#[test]
fn output_without_a_count_is_uncounted_however_the_request_ended() {
    let recent = Recent::default();
    recent.add(&Record { outcome: Outcome::Cancelled, ttft_ms: Some(5.0), ..record(0, 1) });
    recent.add(&Record { outcome: Outcome::Cancelled, ..record(0, 1) });
    assert_eq!(recent.summary(at(1)).uncounted, 1);
}

#[test]
fn other_workloads_and_prefill_legs_have_figures_of_their_own() {
    let recent = Recent::default();
    recent.add(&Record { e2el_ms: Some(2000.0), output_tokens: Some(100), ..record(8, 10) });
    let embedding = Record { api: "embeddings".into(), e2el_ms: Some(4.0), input_tokens: Some(50), ..record(0, 1) };
    recent.add(&embedding);
    recent.add(&embedding);
    recent.add(&Record { api: "rerank".into(), outcome: Outcome::HttpError, ..record(1, 2) });
    recent.add(&Record { prefill_only: true, e2el_ms: Some(30.0), output_tokens: Some(1), ..record(0, 1) });

    let summary = recent.summary(at(10));
    assert_eq!(Vec::from_iter(summary.outcomes), [(Outcome::Completed, 3), (Outcome::HttpError, 1)]);
    assert_eq!(summary.e2el_ms.map(|e2el| (e2el.count, e2el.p50)), Some((1, 2000.0)));
    assert_eq!((summary.system_tokens_per_second, summary.uncounted, summary.history.len()), (Some(50.0), 0, 1));
    let pooling = &summary.workloads[&RequestClass::Pooling];
    assert_eq!((pooling.requests, pooling.e2el_ms.unwrap().p50, pooling.input_tokens_per_second), (3, 4.0, Some(50.0)));
    assert_eq!(summary.workloads[&RequestClass::PrefillLeg].requests, 1);
}
