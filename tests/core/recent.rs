//! The five-minute window, on a made-up clock.

use std::time::{Duration, SystemTime};

use serde_json::json;
use streamgauge::diagnose::findings::FindingsBuilder;
use streamgauge::record::{CacheMiss, Outcome, Record, RequestClass};
use streamgauge::sink::live::{DIAGNOSED, LATEST, MAX_GROUPS, Percentiles, Recent};

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + seconds)
}

/// A completed request of which nothing else is known.
fn record(start: u64, end: u64) -> Record {
    let record = json!({
        "v": 1, "started_at": humantime::format_rfc3339(at(start)).to_string(), "api": "chat", "stream": true,
        "status": 200, "outcome": "completed", "duration_ms": (end - start) * 1000, "client_wait_ms": 0, "concurrency": 1,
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
fn a_long_request_keeps_its_rate_while_it_leaves_the_window() {
    let recent = Recent::default();
    recent.add(&Record { output_tokens: Some(50_000), ..record(2, 1002) });
    recent.add(&Record { api: "transcription".into(), input_tokens: Some(600), ..record(942, 1002) });
    for (now, tokens) in [(1002, 14_850), (1200, 4850), (1299, 100)] {
        let summary = recent.summary(at(now));
        assert_eq!((summary.system_tokens_per_second, summary.output_tokens), (Some(50.0), Some(tokens)), "{now}");
        assert_eq!(summary.workloads[&RequestClass::Transcription].input_tokens_per_second, Some(10.0), "{now}");
    }
}

#[test]
fn output_without_a_count_is_uncounted_however_the_request_ended() {
    let recent = Recent::default();
    recent.add(&Record { outcome: Outcome::Cancelled, ttft_ms: Some(5.0), ..record(0, 1) });
    recent.add(&Record { outcome: Outcome::Cancelled, ..record(0, 1) });
    let uncounted = || (recent.summary(at(1)).uncounted, recent.summary(at(1)).completed_uncounted);
    assert_eq!(uncounted(), (1, 0));
    recent.add(&record(0, 1));
    assert_eq!(uncounted(), (2, 1));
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
    assert_eq!(pooling.failed, 1);
    assert_eq!(summary.workloads[&RequestClass::PrefillLeg].requests, 1);
}

fn of_team(team: &str, end: u64) -> Record {
    Record { labels: [("team".into(), team.into())].into(), ..record(end - 1, end) }
}

#[test]
fn each_model_and_label_value_has_figures_of_its_own() {
    let recent = Recent::default();
    for n in 1..=100 {
        let chat = Record { model: Some("small".into()), interrupted_ms: Some(5.0), ..of_team("chat", n) };
        recent.add(&Record { itl_ms: Some(n as f64), input_tokens: Some(10), ..chat });
    }
    let batch = Record { model: Some("large".into()), input_tokens: Some(1000), ..of_team("batch", 100) };
    recent.add(&Record { cached_tokens: Some(250), interrupted_others_ms: Some(500.0), ..batch.clone() });
    recent.add(&Record { outcome: Outcome::HttpError, status: Some(400), ..batch.clone() });
    recent.add(&Record { outcome: Outcome::Timeout, ..batch });

    let breakdown = recent.breakdown(at(100));
    let models: Vec<_> = breakdown.models.iter().map(|model| (&*model.value, model.requests, model.failed)).collect();
    assert_eq!(models, [("small", 100, 0), ("large", 3, 1)]);
    let [chat, batch] = &breakdown.labels["team"][..] else { panic!("{breakdown:?}") };
    assert_eq!((chat.itl_ms, chat.sampled), (recent.summary(at(100)).itl_ms, false));
    assert_eq!((chat.interrupted_ms, chat.interrupted_others_ms, &chat.cache), (Some(500.0), None, &None));
    let cached_share = batch.cache.as_ref().unwrap().cached.mean;
    assert_eq!((batch.itl_ms, batch.interrupted_others_ms, cached_share), (None, Some(500.0), Some(0.25)));

    assert_eq!(recent.breakdown(at(350)).models[0].requests as u64, recent.summary(at(350)).requests - 3);
    assert_eq!(recent.breakdown(at(400)).models, []);
}

#[test]
fn a_busy_group_has_exact_counts_and_close_percentiles() {
    let recent = Recent::default();
    let plain = record(0, 1);
    // The latency grows with time, so a sample that favoured the early or the late requests would be far off.
    for n in 0..30_000 {
        recent.add(&Record { ttft_ms: Some(n as f64), started_at: at(n / 120), ..plain.clone() });
    }
    let group = &recent.breakdown(at(260)).models[0];
    let ttft = group.ttft_ms.unwrap();
    assert_eq!((group.requests, group.sampled), (30_000, true));
    assert!((ttft.p50 / 15_000.0 - 1.0).abs() < 0.1 && (ttft.p95 / 28_500.0 - 1.0).abs() < 0.05, "{ttft:?}");
}

fn requests_of(recent: &Recent, team: &str, now: u64) -> Option<u32> {
    recent.breakdown(at(now)).labels["team"].iter().find(|group| group.value == team).map(|group| group.requests)
}

#[test]
fn refused_values_are_not_listed_and_keep_no_real_one_out() {
    let recent = Recent::default();
    for n in 0..5000 {
        recent.add(&Record { outcome: Outcome::HttpError, status: Some(401), ..of_team(&format!("junk-{n}"), 1) });
    }
    recent.add(&of_team("real", 1));
    assert_eq!(["other", "real", "junk-0"].map(|team| requests_of(&recent, team, 1)), [Some(5000), Some(1), None]);
}

#[test]
fn values_beyond_the_limit_are_other_until_some_have_been_idle_for_an_hour() {
    let recent = Recent::default();
    (0..5000).for_each(|n| recent.add(&of_team(&format!("team-{n}"), 1)));
    assert_eq!(requests_of(&recent, "other", 1), Some(5000 - MAX_GROUPS as u32));
    assert!(recent.kept().records.len() < 2 * MAX_GROUPS);
    for (now, requests) in [(3599, None), (3601, Some(1))] {
        recent.add(&of_team("late", now));
        assert_eq!(requests_of(&recent, "late", now), requests);
    }
}

#[test]
fn failed_slow_and_rare_requests_outlast_a_flood() {
    let recent = Recent::default();
    let usual = Record { ttft_ms: Some(50.0), ..of_team("busy", 1) };
    let named = |id: &str, record: &Record| Record { id: Some(id.into()), ..record.clone() };
    recent.add(&Record { outcome: Outcome::HttpError, status: Some(503), ..named("failed", &usual) });
    recent.add(&Record { ttft_ms: Some(9000.0), ..named("slow", &usual) });
    recent.add(&Record { interrupted_others_ms: Some(900.0), ..named("noisy", &usual) });
    recent.add(&named("rare", &of_team("rare", 1)));
    assert_eq!(recent.kept().complete_since, 0);
    for n in 0..6000 {
        let later = Record { started_at: at(n / 20), ttft_ms: Some(60.0), ..usual.clone() };
        recent.add(&later);
        recent.add(&Record { outcome: Outcome::HttpError, status: Some(404), ..later });
    }
    let kept = recent.kept();
    let ids: Vec<_> = kept.records.iter().filter_map(|kept| kept.record.id.as_deref()).collect();
    assert_eq!(ids, ["failed", "slow", "noisy", "rare"]);
    assert!(kept.records.len() < 250);
    assert_eq!(kept.complete_since, (1_800_000_000 + 295) * 1_000_000);
}

#[test]
fn the_worst_prompt_keeps_the_streams_that_it_held_up() {
    let recent = Recent::default();
    let named = |id: &str| Record { id: Some(id.into()), ..record(0, 1) };
    let victim = |id| Record { interrupted_by: Some("culprit".into()), ..named(id) };
    recent.add(&victim("before"));
    recent.add(&Record { interrupted_others_ms: Some(900.0), ..named("culprit") });
    recent.add(&named("bystander"));
    recent.add(&victim("after"));
    (0..1000).for_each(|_| recent.add(&record(200, 201)));
    let ids: Vec<_> = recent.kept().records.iter().filter_map(|kept| kept.record.id.clone()).collect();
    assert_eq!(ids, ["before", "culprit", "after"]);
}

#[test]
fn a_group_with_no_generation_has_the_latency_of_its_other_requests() {
    let recent = Recent::default();
    for team in ["search", "mixed"] {
        recent.add(&Record { api: "embeddings".into(), e2el_ms: Some(4.0), ..of_team(team, 1) });
    }
    recent.add(&Record { e2el_ms: Some(900.0), ..of_team("mixed", 1) });
    let teams = &recent.breakdown(at(1)).labels["team"];
    let medians: Vec<_> = teams.iter().map(|team| (&*team.value, team.e2el_ms.unwrap().p50, team.sampled)).collect();
    assert_eq!(medians, [("mixed", 900.0, false), ("search", 4.0, false)]);
}

#[test]
fn a_cache_that_breaks_shows_within_half_a_minute_with_its_misses_and_their_cost() {
    let recent = Recent::default();
    let turn = |end| Record {
        conversation: Some("1".into()),
        ttft_ms: Some(50.0),
        prompt_bytes: Some(4000),
        reusable_share: Some(0.9),
        input_tokens: Some(1000),
        cached_tokens: Some(800),
        ..record(end - 1, end)
    };
    let missed = |end| Record {
        cached_tokens: Some(0),
        cache_miss: Some(CacheMiss::NotKept),
        reread_share: Some(0.8),
        ..turn(end)
    };
    (30..270).for_each(|end| recent.add(&turn(end)));
    (270..300).for_each(|end| recent.add(&missed(end)));
    let overview = || recent.breakdown(at(299)).models.remove(0).cache.unwrap();
    let cache = overview();
    assert_eq!([0, 1, 8, 9].map(|span| cache.cached.history[span]), [None, Some(0.8), Some(0.8), Some(0.0)]);
    assert_eq!((cache.reusable.mean, cache.cached.mean), (Some(0.9), Some(0.711111)));
    assert_eq!(Vec::from_iter(cache.misses), [(CacheMiss::NotKept, 30)]);
    assert_eq!((cache.reread_tokens, cache.reread_bytes, cache.repeats), (Some(24_000), Some(96_000), Some(0)));

    recent.add(&Record { input_tokens: None, ..missed(299) });
    assert_eq!((overview().reread_tokens, overview().reread_bytes), (None, Some(99_200)));
}

#[test]
fn the_findings_are_those_of_a_log_of_the_latest_requests_in_the_window() {
    let (recent, mut log) = (Recent::default(), FindingsBuilder::default());
    for n in 1..=200 {
        let ttft_ms = if n < 120 { 50.0 } else { 900.0 } + (n % 7) as f64;
        let record = Record { ttft_ms: Some(ttft_ms), input_tokens: Some(100), ..record(n, n + 1) };
        recent.add(&record);
        log.add(&record);
    }
    let (live, logged) = (recent.findings(at(201)), log.finish());
    assert!(!live.list.is_empty());
    assert_eq!(json!(live.list), json!(logged.list));

    let later = recent.findings(at(600));
    assert_eq!((later.list.len(), later.requests), (0, 0));
    (0..DIAGNOSED + 1).for_each(|_| recent.add(&record(599, 600)));
    assert_eq!(recent.findings(at(600)).requests, DIAGNOSED);
}

#[test]
fn reallocating_changes_no_record_and_no_order() {
    let recent = Recent::default();
    (0..DIAGNOSED as u64 + 10).for_each(|n| recent.add(&Record { input_tokens: Some(n), ..record(599, 600) }));
    let listed = || recent.kept().records.iter().map(|one| (one.number, json!(*one.record))).collect::<Vec<_>>();
    let before = listed();
    recent.reallocate();
    assert_eq!(listed(), before);
    assert_eq!(recent.latest()[0].input_tokens, Some(DIAGNOSED as u64 + 9));
}
