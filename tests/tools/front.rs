//! `report --front`, on made-up logs of both sides of a gateway. The front's clock is an hour ahead.

use serde_json::{Value, json};

use super::report::{error, lines, report, request, with, words};

const SKEW_MS: u64 = 3_600_000;

/// The n-th of requests that follow one another. Its TTFT is 200 ms, and its E2EL 2 s.
fn at_replica(n: u64) -> Value {
    with(request(n * 5000, 2000, 40, 1), json!({"response_id": format!("r{n}"), "usage_tokens": 40}))
}

fn at_front(n: u64, added_ttft: u64, added_e2el: u64) -> Value {
    let times = with(request(SKEW_MS + n * 5000, 2000 + added_e2el, 40, 1), json!({"ttft_ms": 200 + added_ttft}));
    with(at_replica(n), times)
}

/// The JSON, and the text on one line.
fn both(front: impl IntoIterator<Item = Value>, replicas: impl IntoIterator<Item = Value>) -> (Value, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lines(front)).unwrap();
    let (args, log) = (["--front", file.path().to_str().unwrap()], lines(replicas));
    (report(&args, &log), words(&args, &log))
}

fn buffering(report: &Value) -> Option<&Value> {
    report["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == "buffering")
}

fn traced(record: Value, trace: u64) -> Value {
    with(record, json!({"trace_id": format!("{trace:032x}")}))
}

fn rewritten(record: Value) -> Value {
    let id = format!("gateway-{}", record["response_id"]);
    with(record, json!({"response_id": id}))
}

#[test]
fn a_plain_hop_adds_its_time_and_no_requests() {
    let (json, text) = both((0..30).map(|n| at_front(n, 3, 4)), (0..30).rev().map(at_replica));
    let front = &json["front"];
    assert_eq!([&json["all"]["requests"], &front["requests"], &front["matched"]], [30, 30, 30]);
    assert_eq!([&front["added_ttft_ms"]["max"], &front["added_e2el_ms"]["max"]], [3.0, 4.0]);
    assert!(front["buffers"] == false && buffering(&json).is_none());
    assert!(text.contains("add 3.0 ms to TTFT") && text.contains("They don't buffer."), "{text}");
    assert_eq!(report(&[], lines([at_replica(0)]))["front"], Value::Null);
}

#[test]
fn a_hop_that_buffers_is_told_from_one_that_is_slow() {
    for (added_ttft, added_e2el, buffers, words) in
        [(1805, 5, true, "Buffering:"), (400, 5, true, "Buffering:"), (400, 400, false, "A slow hop:")]
    {
        let hop = |n| if (10..20).contains(&n) { at_front(n, added_ttft, added_e2el) } else { at_front(n, 2, 2) };
        let (json, _) = both((0..30).map(hop), (0..30).map(at_replica));
        let finding = buffering(&json).unwrap();
        assert!(finding["text"].as_str().unwrap().starts_with(words), "{finding}");
        assert_eq!([&finding["from"], &finding["to"]], ["2027-01-15T08:00:50.000000Z", "2027-01-15T08:01:37.000000Z"]);
        assert_eq!((&json["front"]["buffers"], &json["front"]["delayed"]), (&json!(buffers), &json!(10)));
    }
}

#[test]
fn a_trace_matches_several_requests_whose_ids_were_rewritten_and_that_were_retried() {
    // Each request has a delay of its own, so a wrong pair would show in the mean.
    let front = (0..30).map(|n| traced(rewritten(at_front(n, n, n)), n / 10));
    let failed = |n| with(request(n * 5000, 1, 0, 1), json!({"outcome": "upstream_error", "ttft_ms": null}));
    let replicas = (0..30).flat_map(|n| [failed(n), at_replica(n)].map(|record| traced(record, n / 10)));
    let (json, _) = both(front, replicas);
    assert_eq!((&json["front"]["matched"], &json["front"]["added_ttft_ms"]["mean"]), (&json!(30), &json!(14.5)));
}

#[test]
fn requests_that_cannot_be_told_apart_are_not_matched() {
    let matched = |front: Vec<Value>, replicas: Vec<Value>| {
        let (front, replicas) = (front.into_iter().map(rewritten), replicas.into_iter());
        both(front.map(|it| traced(it, 1)), replicas.map(|it| traced(it, 1))).0["front"]["matched"].clone()
    };
    let at_once = |n| with(at_replica(0), json!({"response_id": format!("r{n}")}));
    assert_eq!(matched(vec![at_once(1), at_once(2)], vec![at_once(1), at_once(2)]), 0);
    assert_eq!(matched(vec![at_front(0, 1, 1), at_front(1, 1, 1)], vec![at_replica(1)]), 0);
    assert_eq!(matched(vec![at_front(0, 1, 1)], vec![with(at_replica(0), json!({"outcome": "incomplete"}))]), 0);

    let longer = |n| with(at_once(n), json!({"usage_tokens": 41}));
    assert_eq!(matched(vec![at_once(1), longer(2)], vec![longer(2), at_once(1)]), 2);
}

#[test]
fn ids_that_repeat_give_no_wrong_pair() {
    let slower = |record, n: u64| with(record, json!({"usage_tokens": n, "response_id": format!("r{}", n % 7)}));
    let (json, _) = both((0..70).map(|n| slower(at_front(n, 5, 5), n)), (0..70).map(|n| slower(at_replica(n), n)));
    assert_eq!(json["front"]["matched"], 70);

    let (json, _) = both((0..600).map(|n| traced(at_front(n, 5, 5), 1)), (0..600).map(|n| traced(at_replica(n), 1)));
    assert_eq!(json["front"]["matched"], 600, "one trace id for all leaves the response ids");
}

#[test]
fn it_says_when_little_or_nothing_matches() {
    let front = || (0..30).map(|n| at_front(n, 1805, 5));
    let (json, text) = both(front().map(rewritten), (0..30).map(at_replica));
    assert!(text.contains("none of its 30 requests matched") && text.contains("traceparent"), "{text}");
    assert!(json["front"]["buffers"].is_null() && buffering(&json).is_none());
    assert!(both(front(), (0..3).map(at_replica)).1.contains("only 3 of its 30 requests matched"));
    let without_id = front().map(|record| with(record, json!({"response_id": null})));
    assert!(both(without_id, (0..30).map(at_replica)).1.contains("Most have no response id"));
    assert!(both((0..30).map(at_replica), front()).1.contains("Give the outer log as --front"));
    assert!(error(&["--front", "-"], "", 64).contains("stdin"));
}

#[test]
fn a_long_front_log_is_sampled() {
    let line = |n| {
        format!(r#"{{"started_at":"2027-01-15T08:00:00Z","outcome":"completed","duration_ms":1,"response_id":"{n}"}}"#)
    };
    let log = |step| (0..60_000).step_by(step).map(line).collect::<Vec<_>>().join("\n");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log(1)).unwrap();
    let front = &report(&["--front", file.path().to_str().unwrap()], log(100))["front"];
    assert_eq!([&front["requests"], &front["sampled"]], [60_000, 50_000]);
    assert!((460..540).contains(&front["matched"].as_u64().unwrap()), "{front}");
}
