//! What `report` says of the prefix cache and of conversations.

use serde_json::{Value, json};

use super::report::{error, lines, report, request, with, words};

/// Ten turns of 1,000 tokens, on an engine that reads a token in 1 ms. A turn that hits the cache reads 100.
fn conversation(id: &str, team: &str, miss: Option<&str>) -> Vec<Value> {
    let turn = |n: u64| {
        let miss = miss.filter(|_| n > 0);
        let cached = if n == 0 || miss.is_some() { 0 } else { 900 };
        let keys = json!({
            "conversation": id, "labels": {"team": team}, "prompt_bytes": 4000, "input_tokens": 1000,
            "cached_tokens": cached, "ttft_ms": 1000 - cached, "cache_miss": miss, "reread_share": miss.map(|_| 0.9),
            "reusable_share": if n == 0 || miss == Some("prompt_changed") { 0.0 } else { 0.9 },
        });
        with(request(n * 3000, 2000, 10, 1), keys)
    };
    (0..10).map(turn).collect()
}

fn log() -> Vec<Value> {
    let mut evicted = conversation("c", "chat", Some("not_kept"));
    evicted.truncate(3);
    [conversation("a", "agents", Some("prompt_changed")), conversation("b", "chat", None), evicted].concat()
}

#[test]
fn each_group_has_its_shares_its_misses_and_their_cost() {
    let json = report(&["--by", "team"], lines(log()));
    let (agents, chat) = (&json["groups"]["agents"]["reuse"], &json["groups"]["chat"]["reuse"]);
    assert_eq!([&agents["reusable_share"], &chat["reusable_share"]], [0.0, 0.761538]);
    let cost = &agents["by_reason"]["prompt_changed"];
    assert_eq!([&cost["misses"], &cost["reread_tokens"], &chat["by_reason"]["not_kept"]["misses"]], [9, 8100, 2]);
    assert!((cost["reread_seconds"].as_f64().unwrap() - 8.1).abs() < 0.2, "{cost}");
    assert_eq!([&json["all"]["reuse"]["misses"], &json["all"]["reuse"]["reread_tokens"]], [11, 9900]);

    let unasked = report(&[], lines(log()));
    let row = unasked["overview"].as_array().unwrap().iter().find(|row| row["name"] == "agents").unwrap();
    assert_eq!((&row["by"], &row["reuse"]), (&json!("team"), agents));
    let text = words(&["--details"], lines(log()));
    for part in [
        "43.0% of the input was reusable, and 35.2% was cached",
        "11 turns missed (9 prompt changed, 2 not kept), which cost 9900 tokens and about 9.9",
        "team agents 0.0% 0.0% 9 8100 8.1",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[test]
fn a_cost_that_the_log_does_not_show_is_unknown() {
    let without = |keys: Value| {
        let log = lines(log().into_iter().map(|record| with(record, keys.clone())));
        report(&[], log)["all"]["reuse"].clone()
    };
    let uncounted = without(json!({"input_tokens": null, "cached_tokens": null}));
    assert!(uncounted["reread_tokens"].is_null() && uncounted["reread_seconds"].is_f64(), "{uncounted}");
    let unstreamed = without(json!({"ttft_ms": null}));
    assert!(unstreamed["reread_tokens"] == 9900 && unstreamed["reread_seconds"].is_null(), "{unstreamed}");
    assert_eq!(without(json!({"reusable_share": null})), Value::Null);
}

#[test]
fn the_worst_conversations_come_first_with_their_turns_and_total_wait() {
    let conversations = &report(&["--by", "conversation"], lines(log()))["conversations"];
    let worst = conversations["worst"].as_array().unwrap().iter();
    let worst: Value = worst.map(|it| json!([it["id"], it["turns"], it["wait_ms"]])).collect();
    assert_eq!(worst, json!([["a", 10, 10_000.0], ["c", 3, 3000.0], ["b", 10, 1900.0]]));
    let text = words(&["--by", "conversation"], lines(log()));
    assert!(text.contains("a (team agents) 08:00:00 10 10.0 s 1.00 s 8100 9 prompt changed"), "{text}");
    assert!(error(&["--by", "conversation"], lines([request(0, 1, 1, 1)]), 1).contains("no record has one"));
}
