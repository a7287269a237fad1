//! The words and numbers of each finding, on small logs whose every delay is known.

use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use serde_json::{Value, json};
use streamgauge::diagnose::findings::{Findings, FindingsBuilder};
use streamgauge::record::{CacheMiss, Cause, Outcome, PromptPart, Record, Scope, ServerTimings, Source};

const START: Duration = Duration::from_secs(1_800_000_000);

#[derive(Clone, Copy)]
enum Load {
    /// Each asks again as soon as it has an answer.
    Users(usize),
    /// Random arrivals, this many milliseconds apart on average.
    Every(f64),
}

#[derive(Clone, Copy)]
struct Phase {
    requests: usize,
    load: Load,
    model: &'static str,
    prompt: u64,
    cached_share: f64,
    /// The standard deviation of the logarithm of a prompt's size.
    spread: f64,
    slowness: f64,
}

const USUAL: Phase =
    Phase { requests: 14, load: Load::Users(1), model: "m", prompt: 40, cached_share: 0.0, spread: 0.1, slowness: 1.0 };
const CACHED: Phase = Phase { prompt: 600, cached_share: 0.97, spread: 0.01, ..USUAL };

/// A CPU with two slots, which like llama.cpp leaves the queue out of its own TTFT.
fn serve(seed: u64, phases: &[Phase]) -> Vec<Record> {
    let mut random = Rng::with_seed(seed);
    let mut noise = Rng::with_seed(!seed);
    let mut log_normal = |sigma: f64| (sigma * ((0..12).map(|_| noise.f64()).sum::<f64>() - 6.0)).exp();
    let blank = json!({"started_at": "2027-01-15T08:00:00Z", "outcome": "completed", "duration_ms": 0, "stream": true});
    let blank: Record = serde_json::from_value(blank).unwrap();
    let mut records = Vec::new();
    let mut now = 0.0_f64;
    let mut slots = [0.0_f64; 2];
    let mut ends: Vec<f64> = Vec::new();
    for phase in phases {
        for _ in 0..phase.requests {
            ends.sort_by(|a, b| b.total_cmp(a));
            now = match phase.load {
                Load::Users(users) => ends.get(users - 1).map_or(now, |end| end.max(now)) + 1.0,
                Load::Every(ms) => now - ms * (1.0 - random.f64()).ln(),
            };
            ends.retain(|&end| end > now);
            let prompt = (phase.prompt as f64 * log_normal(phase.spread)).ceil();
            let cached = (prompt * phase.cached_share).floor();
            let prefill = (20.0 + 10.0 * (prompt - cached)) * phase.slowness * log_normal(0.2);
            let itl = 50.0 * phase.slowness * log_normal(0.2);
            let slot = slots.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
            let ttft = (*slot - now).max(0.0) + prefill + 3.0;
            let duration = ttft + 23.0 * itl;
            *slot = now + duration;
            ends.push(*slot);
            records.push(Record {
                started_at: UNIX_EPOCH + START + Duration::from_secs_f64(now / 1e3),
                id: Some(format!("{:016x}", records.len())),
                model: Some(phase.model.into()),
                ttft_ms: Some(ttft),
                itl_ms: Some(itl),
                last_output_ms: Some(duration),
                duration_ms: duration,
                input_tokens: Some(prompt as u64),
                request_bytes: Some(100 + 4 * prompt as u64),
                cached_tokens: Some(cached as u64),
                output_tokens: Some(24),
                concurrency: ends.len() as u64,
                server: Some(ServerTimings { ttft_ms: Some(prefill), ..ServerTimings::default() }),
                ..blank.clone()
            });
        }
    }
    records
}

fn finish(records: &[Record]) -> Findings {
    let mut builder = FindingsBuilder::default();
    records.iter().for_each(|record| builder.add(record));
    builder.finish()
}

fn findings(records: &[Record]) -> Vec<Value> {
    finish(records).list.iter().map(|finding| json!(finding)).collect()
}

fn kinds(records: &[Record]) -> String {
    findings(records).iter().map(|finding| finding["kind"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_kinds(phases: &[Phase], change: impl Fn(&mut Record), expected: &str) {
    for seed in 0..40 {
        let mut records = serve(seed, phases);
        records.iter_mut().for_each(&change);
        assert_eq!(kinds(&records), expected, "seed {seed}: {:#}", json!(findings(&records)));
    }
}

fn as_served(_: &mut Record) {}

#[test]
fn longer_prompts_are_named_though_the_cached_share_falls_with_them() {
    let phases = [Phase { cached_share: 0.6, ..USUAL }, Phase { prompt: 900, cached_share: 0.03, ..USUAL }];
    assert_kinds(&phases, as_served, "longer_prompts");
    assert_kinds(&phases, |record| record.cached_tokens = None, "longer_prompts");
    assert_kinds(&phases, |record| record.input_tokens = None, "longer_prompts");
}

#[test]
fn a_rise_has_every_figure_that_a_release_has_promised() {
    let mut records = serve(1, &[USUAL, Phase { prompt: 900, ..USUAL }]);
    records.iter_mut().for_each(|record| (record.request_bytes, record.cached_tokens) = (Some(4000), Some(16)));
    let after = &findings(&records)[0]["after"];
    assert_eq!((after["request_bytes"].as_f64(), after["cached_tokens"].as_f64()), (Some(4000.0), Some(16.0)));
    let others =
        "samples ttft_p50_ms ttft_p95_ms ttft_mean_ms cached_share input_tokens concurrency queue_ms residual_ms";
    assert!(others.split(' ').all(|key| after.get(key).is_some()), "{after}");
}

#[test]
fn a_colder_cache_is_named_only_if_the_server_reports_its_cache() {
    let cold = Phase { cached_share: 0.0, ..CACHED };
    let phases = [Phase { requests: 1, ..cold }, CACHED, cold];
    assert_kinds(&phases, as_served, "colder_cache");
    assert_kinds(&phases, |record| record.cached_tokens = None, "ttft_rise");
}

#[test]
fn a_rise_in_only_one_request_of_ten_is_named() {
    let with_a_few = |odd: Phase, usual: Phase| {
        let mixed = [Phase { requests: 9, ..usual }, Phase { requests: 1, ..odd }].repeat(20);
        [vec![Phase { requests: 200, ..usual }], mixed].concat()
    };
    let phases = with_a_few(Phase { prompt: 400, ..USUAL }, USUAL);
    assert_kinds(&phases, as_served, "longer_prompts");
    assert_kinds(&with_a_few(Phase { cached_share: 0.5, ..CACHED }, CACHED), as_served, "colder_cache");

    let found = &findings(&serve(1, &phases))[0];
    assert_eq!(found["tail_only"], true);
    assert!(found["text"].as_str().unwrap().contains("TTFT p95"), "{found}");
}

#[test]
fn a_slow_first_request_hides_no_modest_rise() {
    let mut records = serve(1, &[CACHED, Phase { cached_share: 0.0, ..CACHED }]);
    for (index, record) in records.iter_mut().enumerate() {
        let ttft_ms = if record.cached_tokens > Some(0) { 390.0 } else { 730.0 };
        record.ttft_ms = Some(ttft_ms + 20.0 * (index % 3) as f64);
    }
    records[0].ttft_ms = Some(2000.0);
    assert_eq!(kinds(&records), "colder_cache");
}

#[test]
fn a_queue_is_named_with_any_kind_of_server_timings_or_none() {
    let report_queue = |record: &mut Record| {
        let queue_ms = record.ttft_residual_ms();
        record.server = Some(ServerTimings { ttft_ms: record.ttft_ms, queue_ms, ..ServerTimings::default() });
    };
    for (before, after) in [(1, 4), (2, 6), (1, 12)] {
        let phases = [before, after].map(|users| Phase { load: Load::Users(users), ..USUAL });
        assert_kinds(&phases, as_served, "queueing");
        assert_kinds(&phases, report_queue, "queueing");
        assert_kinds(&phases, |record| record.server = None, "queueing");
    }
}

#[test]
fn a_queue_that_follows_from_long_prompts_is_put_down_to_them() {
    let steady = Phase { requests: 20, load: Load::Every(3000.0), ..USUAL };
    assert_kinds(&[steady, Phase { prompt: 900, ..steady }], as_served, "longer_prompts");
}

#[test]
fn a_slower_engine_is_put_down_to_its_steps() {
    assert_kinds(&[USUAL, Phase { slowness: 5.0, ..USUAL }], as_served, "itl_rise");
}

#[test]
fn warm_up_a_small_swing_and_another_mix_of_models_are_no_findings() {
    assert_kinds(&[Phase { requests: 2, slowness: 8.0, ..USUAL }, USUAL, USUAL], as_served, "");
    for users in [1, 2, 4] {
        let usual = Phase { load: Load::Users(users), ..USUAL };
        assert_kinds(&[usual, Phase { slowness: 1.3, ..usual }], as_served, "");
    }
    assert_kinds(&[USUAL, Phase { model: "large", prompt: 900, slowness: 3.0, ..USUAL }, USUAL], as_served, "");
}

#[test]
fn steady_traffic_seldom_has_a_finding_however_noisy() {
    let mut logs = 0;
    let mut false_findings = Vec::new();
    for (requests, seeds) in [(30, 200), (150, 30), (1000, 3)] {
        for load in [Load::Users(1), Load::Users(6), Load::Every(4000.0), Load::Every(1500.0)] {
            for (spread, seed) in [0.1, 1.0].into_iter().flat_map(|spread| (0..seeds).map(move |seed| (spread, seed))) {
                logs += 1;
                let found = kinds(&serve(seed, &[Phase { requests, load, spread, ..USUAL }]));
                if !found.is_empty() {
                    false_findings.push(format!("{requests} requests, spread {spread}, seed {seed}: {found}"));
                }
            }
        }
    }
    println!("{} of {logs} steady logs have a finding", false_findings.len());
    assert!(false_findings.len() * 100 <= logs, "{false_findings:#?}");
}

#[test]
fn chance_makes_no_rise_among_the_slowest_of_steady_traffic() {
    for load in [Load::Users(1), Load::Users(6), Load::Every(4000.0), Load::Every(1500.0)] {
        for seed in 0..20 {
            let found = findings(&serve(seed, &[Phase { requests: 400, load, spread: 1.0, ..USUAL }]));
            assert!(found.iter().all(|finding| finding["tail_only"] != true), "seed {seed}: {found:#?}");
        }
    }
}

#[test]
fn each_incident_of_a_day_is_found_in_any_order() {
    let calm =
        Phase { requests: 5000, load: Load::Every(4000.0), prompt: 100, cached_share: 0.8, spread: 0.5, ..USUAL };
    let cold = Phase { requests: 200, cached_share: 0.0, ..calm };
    let rush = Phase { requests: 300, load: Load::Every(600.0), ..calm };
    let mut records = serve(1, &[calm, cold, calm, rush, calm]);
    let found = findings(&records);
    assert_eq!(found.iter().map(|finding| &finding["kind"]).collect::<Vec<_>>(), ["queueing", "colder_cache"]);
    let from = humantime::parse_rfc3339(found[1]["from"].as_str().unwrap()).unwrap();
    assert!((records[4980].started_at..records[5020].started_at).contains(&from), "{}", found[1]);
    Rng::with_seed(1).shuffle(&mut records);
    assert_eq!(findings(&records), found);
}

/// Two users' streams, which lose a little to each other's prefill.
fn chat() -> Vec<Record> {
    let mut records = serve(1, &[Phase { requests: 30, load: Load::Users(2), ..USUAL }]);
    for record in &mut records {
        record.labels.insert("team".into(), "chat".into());
        record.interrupted_ms = Some(300.0);
        record.interrupted_others_ms = Some(300.0);
    }
    records
}

/// Puts a pause into every request that is open 10 s into the log, and delays all later ones.
fn pause(records: &mut [Record], ms: f64) {
    for record in records {
        let at_ms = 10_000.0 - (record.started_at.duration_since(UNIX_EPOCH).unwrap() - START).as_secs_f64() * 1e3;
        if at_ms < 0.0 {
            record.started_at += Duration::from_secs_f64(ms / 1e3);
        } else if at_ms < record.duration_ms {
            record.duration_ms += ms;
            record.last_output_ms = Some(record.duration_ms);
            if Some(at_ms) < record.ttft_ms {
                record.ttft_ms = record.ttft_ms.map(|ttft_ms| ttft_ms + ms);
            } else {
                record.longest_gap_at_ms = Some(at_ms);
                record.longest_gap_ms = Some(ms);
            }
        }
    }
}

#[test]
fn a_noisy_neighbour_is_named_and_its_freeze_is_no_stall() {
    let mut records = chat();
    assert_eq!(kinds(&records), "");
    pause(&mut records, 18_000.0);
    records.iter_mut().for_each(|record| record.interrupted_ms = record.longest_gap_ms.or(record.interrupted_ms));
    records.push(Record {
        started_at: UNIX_EPOCH + START + Duration::from_secs(10),
        id: Some("9f3c".into()),
        labels: [("team".into(), "batch".into())].into(),
        input_tokens: Some(1559),
        ttft_ms: Some(18_000.0),
        last_output_ms: Some(18_500.0),
        duration_ms: 18_500.0,
        server: None,
        concurrency: 3,
        interrupted_ms: Some(0.0),
        interrupted_others_ms: Some(36_000.0),
        ..records[0].clone()
    });
    assert_eq!(kinds(&records), "interference");
    assert_eq!(
        findings(&records)[0]["text"],
        "Interference: from 08:00:10 to 08:00:28 UTC, 1 long prompt from team batch held up other streams from team chat, \
         for 36.0 s in sum over those streams. The worst, request 9f3c, had 1,559 input tokens and cost them 36.0 s. \
         Give long prompts their own replica, or have the engine read them in smaller chunks."
    );
    records.iter_mut().for_each(|record| record.labels.clear());
    assert_eq!(findings(&records)[0]["worst"]["id"], "9f3c");
}

#[test]
fn a_stopped_engine_is_a_stall_whatever_other_replicas_do() {
    let mut records = chat();
    pause(&mut records, 20_000.0);
    records.iter_mut().for_each(|record| record.instance = Some("a".into()));
    records.extend(serve(2, &[Phase { requests: 40, ..USUAL }]));
    assert_eq!(kinds(&records), "stall");
    let stall = &findings(&records)[0];
    assert_eq!((&stall["instance"], &stall["recovered"]), (&json!("a"), &json!(true)));
    assert!((19.0..=20.5).contains(&stall["seconds"].as_f64().unwrap()), "{stall}");

    records.iter_mut().for_each(|record| record.client_wait_ms = record.longest_gap_ms.unwrap_or(0.0));
    records.retain(|record| record.ttft_ms < Some(20_000.0));
    assert_eq!(kinds(&records), "", "a client that does not read is no stall");
}

#[test]
fn clients_that_give_up_and_retry_show_a_stall_and_refusals_do_not() {
    let log = |outcome: &str, duration_ms: u64| {
        let attempts = (0..10).map(|attempt| {
            let started_at = format!("2027-01-15T08:01:{:02}Z", 3 * attempt);
            json!({"started_at": started_at, "stream": true, "outcome": outcome, "duration_ms": duration_ms})
        });
        [serve(1, &[USUAL]), attempts.map(|record| serde_json::from_value(record).unwrap()).collect()].concat()
    };
    let stall = &findings(&log("cancelled", 2900))[0];
    assert_eq!(
        [&stall["kind"], &stall["seconds"], &stall["recovered"]],
        [&json!("stall"), &json!(29.9), &json!(false)]
    );
    assert_eq!(kinds(&log("upstream_error", 2)), "failures");

    for cause in [Cause::ClientTimeout, Cause::UnfinishedUpload] {
        let mut stalled_clients = log("cancelled", 2900);
        for record in stalled_clients.iter_mut().filter(|record| !record.outcome.is_success()) {
            record.cause = Some(cause);
        }
        assert_eq!(kinds(&stalled_clients), "");
    }
}

fn given_up(second: u64, duration_ms: u64, request_bytes: u64) -> Record {
    let record = json!({
        "started_at": humantime::format_rfc3339(UNIX_EPOCH + START + Duration::from_secs(second)).to_string(),
        "model": "m", "stream": true, "outcome": "cancelled", "duration_ms": duration_ms, "request_bytes": request_bytes,
    });
    serde_json::from_value(record).unwrap()
}

#[test]
fn giving_up_is_no_stall_for_as_long_as_one_prefill_could_take() {
    let log = |attempts: u64, request_bytes| {
        let attempts = (0..attempts).map(|attempt| given_up(60 + 20 * attempt, 19_900, request_bytes));
        kinds(&[serve(1, &[USUAL]), attempts.collect()].concat())
    };
    assert_eq!([log(1, 8000), log(1, 200), log(10, 8000)], ["", "stall", "stall abandoned"]);
}

#[test]
fn an_earlier_queue_does_not_pass_for_slow_prefill_and_hide_a_stall() {
    let overloaded = serve(1, &[Phase { requests: 40, load: Load::Users(30), ..USUAL }]);
    assert!(kinds(&[overloaded, vec![given_up(60, 19_900, 200)]].concat()).contains("stall"));
}

#[test]
fn two_brief_waits_in_a_week_are_no_stall() {
    let week = 7 * 86_400;
    let waits = [0, week, week + 25].map(|second| given_up(second, 600, 100));
    assert!(!kinds(&waits).contains("stall"));
}

#[test]
fn a_cold_load_is_named_and_the_load_time_of_a_warm_model_is_not() {
    let mut records = serve(1, &[USUAL]);
    records.iter_mut().for_each(|record| record.server.as_mut().unwrap().load_ms = Some(150.0));
    assert_eq!(kinds(&records), "");
    records[0].server.as_mut().unwrap().load_ms = Some(7000.0);
    records[0].ttft_ms = Some(7400.0);
    assert_eq!(kinds(&records[..1]), "model_load");
    assert_eq!(
        findings(&records)[0]["text"],
        "A model load: at 08:00:00 UTC, a request waited 7.00 s for m to load. Keep the model in memory, as with OLLAMA_KEEP_ALIVE."
    );
}

/// Turns of 4,000 bytes, of which a timestamp has 3,600 read again. A token is 4 bytes and takes 10 ms.
fn turns_with_a_timestamp() -> Vec<Record> {
    let mut records = serve(1, &[Phase { requests: 40, prompt: 1000, spread: 0.0, ..USUAL }]);
    for record in &mut records {
        record.labels.insert("team".into(), "agents".into());
        record.continues = Some("earlier".into());
        (record.prompt_bytes, record.reusable_share, record.reread_share) = (Some(4000), Some(0.0), Some(0.9));
        (record.cache_miss, record.changed_part) = (Some(CacheMiss::PromptChanged), Some(PromptPart::System));
    }
    records
}

#[test]
fn a_cache_miss_is_priced_in_tokens_or_else_in_bytes_and_a_few_are_no_finding() {
    let mut records = turns_with_a_timestamp();
    let is_priced = |found: &Value| (330.0..390.0).contains(&found["seconds"].as_f64().unwrap());
    let found = &findings(&records)[0];
    assert_eq!([&found["reason"], &found["labels"]["team"]], ["prompt_changed", "agents"]);
    assert!(is_priced(found) && found["reread_tokens"] == 36_000, "{found}");

    for record in &mut records {
        (record.input_tokens, record.cached_tokens, record.server) = (None, None, None);
    }
    let found = &findings(&records)[0];
    assert!(is_priced(found) && found["reread_tokens"].is_null(), "{found}");
    assert!(found["text"].as_str().unwrap().contains("about 140,000 bytes"), "{found}");

    records.iter_mut().skip(5).for_each(|record| record.cache_miss = None);
    Rng::with_seed(1).shuffle(&mut records);
    let times: Vec<_> = turns_with_a_timestamp().iter().map(|record| record.started_at).collect();
    records.iter_mut().zip(times).for_each(|(record, time)| record.started_at = time);
    assert_eq!(kinds(&records), "");
}

#[test]
fn a_slow_replica_is_named_unless_it_is_a_pool() {
    let replica = |name: &str, seed, slowness| {
        let mut records = serve(seed, &[Phase { requests: 60, load: Load::Every(8000.0), slowness, ..USUAL }]);
        records.iter_mut().for_each(|record| record.instance = Some(name.into()));
        records
    };
    let mut records = [replica("a", 1, 1.0), replica("b", 2, 3.0)].concat();
    let found = &findings(&records)[0];
    assert_eq!([&found["kind"], &found["instance"]], ["slow_replica", "b"]);
    records.iter_mut().for_each(|record| record.scope = Some(Scope::Pool));
    assert!(findings(&records).iter().all(|found| found["instance"].is_null()));
}

#[test]
fn a_sweep_is_no_incident_and_its_all_clear_admits_the_rise() {
    let found =
        finish(&serve(1, &[1, 2, 4, 8, 16].map(|users| Phase { requests: 48, load: Load::Users(users), ..USUAL })));
    assert!(found.all_clear.as_ref().is_some_and(|text| text.contains("latency rose")), "{found:?}");
}

#[test]
fn a_short_outage_is_found_in_a_log_too_long_to_keep_in_any_order() {
    let usual = serve(1, &[USUAL]).remove(0);
    let record = |index: u64| {
        let mut record = Record { started_at: usual.started_at + Duration::from_secs(index), ..usual.clone() };
        record.labels.insert("user".into(), index.to_string());
        if (70_000..70_010).contains(&index) {
            (record.outcome, record.status) = (Outcome::HttpError, Some(503));
        }
        record
    };
    let found_in = |order: &mut dyn Iterator<Item = u64>| {
        let mut builder = FindingsBuilder::default();
        order.for_each(|index| builder.add(&record(index)));
        json!(builder.finish().list)
    };
    let found = found_in(&mut (0..100_000));
    assert_eq!(
        [&found[0]["kind"], &found[0]["requests"], &found[0]["status"]],
        [&json!("failures"), &json!(10), &json!(503)]
    );
    assert_eq!(found_in(&mut (0..100_000).rev()), found);
}

#[test]
fn a_backlog_that_grows_from_the_start_is_queueing_even_under_a_probe() {
    let overload = [Phase { requests: 120, load: Load::Every(400.0), ..USUAL }];
    assert_kinds(&overload, as_served, "queueing");
    assert_kinds(&overload, |record| record.source = Some(Source::Probe), "queueing");
}

/// On a CPU, two streams in a batch each take twice as long. So five callers are served no faster than one.
#[test]
fn more_callers_than_a_full_engine_can_serve_are_a_queue_and_no_slower_steps() {
    let one = Phase { requests: 20, ..USUAL };
    let five = Phase { requests: 30, load: Load::Users(5), slowness: 2.0, ..USUAL };
    assert_kinds(&[one, five], as_served, "queueing");
    // With the same callers, it is the engine that changed.
    assert_kinds(&[Phase { slowness: 1.0, ..five }, Phase { slowness: 3.0, ..five }], as_served, "itl_rise");
}

/// Each of two replicas has two callers, who take turns. For a while, one has slower steps, and its callers ask `apart_ms` apart.
fn callers_in_step(seed: u64, apart_ms: u64) -> Vec<Record> {
    let mut records = Vec::new();
    for (name, seed) in [("a", seed), ("b", !seed)] {
        for (index, mut record) in serve(seed, &[Phase { requests: 120, prompt: 5, ..USUAL }]).into_iter().enumerate() {
            let (round, is_second) = (index as u64 / 2, index % 2 == 1);
            let is_slow = name == "a" && (30..45).contains(&round);
            let after_ms = if is_slow { apart_ms } else { 3000 };
            record.started_at =
                UNIX_EPOCH + START + Duration::from_millis(6000 * round + u64::from(is_second) * after_ms);
            record.id = Some(format!("{name}{index}"));
            record.instance = Some(name.into());
            if is_slow {
                record.itl_ms = record.itl_ms.map(|ms| 2.1 * ms);
                record.duration_ms = record.ttft_ms.unwrap() + 23.0 * record.itl_ms.unwrap();
                record.last_output_ms = Some(record.duration_ms);
                record.concurrency = 1 + u64::from(is_second && apart_ms < 1000);
            }
            records.push(record);
        }
    }
    records
}

#[test]
fn a_replica_is_not_slow_for_the_larger_batches_of_callers_who_ask_together() {
    for seed in 0..20 {
        assert_eq!(kinds(&callers_in_step(seed, 100)), "", "seed {seed}");
        assert_eq!(kinds(&callers_in_step(seed, 3000)), "slow_replica", "seed {seed}");
    }
}
