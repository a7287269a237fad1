//! What has been released keeps working: today's binary may add to it, but not change or remove it.
//!
//! Everything in `tests/data/released` came from the binary of commit 7a78b4a, in front of its own
//! `sim`. Those files are a promise to users, so never regenerate them to make a test pass.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{DONE, Rig, Run, content, families, program, reply};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/released");
/// The proxy itself is the command with no name.
const COMMANDS: [&str; 6] = ["", "demo", "sim", "probe", "report", "compare"];
const VLLM_AFTER_ONE_REQUEST: &str = r#"
vllm:request_success_total{finished_reason="stop"} 1
vllm:time_to_first_token_seconds_bucket{le="80.0"} 1
vllm:time_to_first_token_seconds_bucket{le="+Inf"} 1
vllm:time_to_first_token_seconds_sum 0.01
vllm:time_to_first_token_seconds_count 1
"#;

fn released(name: &str) -> String {
    fs::read_to_string(Path::new(DATA).join(name)).unwrap()
}

#[track_caller]
fn run(arguments: &[&str]) -> String {
    program().current_dir(DATA).args(arguments).run().success()
}

#[track_caller]
fn assert_none_is_missing(list: &str, today: &BTreeSet<String>) {
    let list = released(list);
    let missing: Vec<_> = list.lines().filter(|line| !today.contains(*line)).collect();
    assert!(missing.is_empty(), "released, but now missing: {missing:#?}\ntoday: {today:#?}");
}

/// The places where `today` has lost or changed something of `released`. A new key is no change.
fn changes(path: &str, released: &Value, today: &Value) -> Vec<String> {
    match (released, today) {
        (Value::Object(released), Value::Object(today)) => released
            .iter()
            .flat_map(|(key, value)| match today.get(key) {
                Some(now) => changes(&format!("{path}/{key}"), value, now),
                None => vec![format!("{path}/{key} is missing")],
            })
            .collect(),
        (Value::Array(released), Value::Array(today)) if released.len() == today.len() => (0..released.len())
            .flat_map(|index| changes(&format!("{path}/{index}"), &released[index], &today[index]))
            .collect(),
        _ if released == today => Vec::new(),
        _ => vec![format!("{path} was {released} and is {today}")],
    }
}

#[track_caller]
fn assert_same_json(result: &str, arguments: &[&str]) {
    let today = serde_json::from_str(&run(arguments)).unwrap();
    let changes = changes("", &serde_json::from_str(&released(result)).unwrap(), &today);
    assert!(changes.is_empty(), "{arguments:?}: {changes:#?}");
}

/// The path of every key in `value`, with `*` for an array's items.
fn keys(path: &str, value: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    match value {
        Value::Object(object) => {
            for (key, value) in object {
                let path = format!("{path}/{key}");
                found.extend(keys(&path, value));
                found.insert(path);
            }
        }
        Value::Array(items) => found.extend(items.iter().flat_map(|item| keys(&format!("{path}/*"), item))),
        _ => {}
    }
    found
}

/// What `pick` finds in each command's help, each after that command's name.
fn in_help(pick: fn(&str) -> Vec<&str>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for name in COMMANDS {
        let help = if name.is_empty() { run(&["--help"]) } else { run(&[name, "--help"]) };
        found.extend(help.lines().flat_map(pick).map(|word| format!("{name} {word}").trim().to_owned()));
    }
    found
}

/// A proxy that has seen enough traffic to export every metric, and the record of its one stream.
fn proxy_after_traffic() -> (Rig, Value) {
    let rig = Rig::new(&["--slo", "ttft=1h"]);
    rig.pass("GET /health HTTP/1.1\r\nHost: front\r\n\r\n", &reply("200 OK", "text/plain", "ok"));
    let last = json!({
        "choices": [],
        "usage": {"prompt_tokens": 7, "completion_tokens": 2},
        "metrics": {"queue_time_ms": 0.001, "time_to_first_token_ms": 0.001, "mean_itl_ms": 1.0},
    });
    let (mut client, mut server) = rig.stream();
    server.chunk(format!("{}data: {last}\n\n{DONE}", content(" second"))).send("0\r\n\r\n");
    client.chunks();
    let record = rig.gauge.record();
    rig.gauge.expect("requests_total", &["completed"], 1);
    rig.gauge.expect("passthrough_requests_total", &[], 1);
    (rig, record)
}

/// That release estimated a rate for each concurrency of passing traffic, which a slow spell makes wrong.
fn is_withdrawn_estimate(change: &str) -> bool {
    let is_rate = change.contains("/system_tokens_per_second was") && change.ends_with("is null");
    change.contains("/by_concurrency/") && (is_rate || change.ends_with("/reliable was true and is false"))
}

#[test]
fn report_gives_the_same_figures_for_a_released_log() {
    let today = run(&["report", "mixed.jsonl", "--json"]);
    assert_eq!(run(&["report", "mixed.jsonl", "--json", "--details"]), today);
    let released = serde_json::from_str(&released("mixed-report.json")).unwrap();
    let mut changes = changes("", &released, &serde_json::from_str(&today).unwrap());
    changes.retain(|change| !is_withdrawn_estimate(change));
    assert!(changes.is_empty(), "{changes:#?}");
}

#[test]
fn report_gives_the_same_goodput_and_capacity() {
    assert_same_json("sweep-report-slo.json", &["report", "sweep.jsonl", "--json", "--slo", "ttft=100ms"]);
}

/// That release took a request for good if it lacked the figure that a limit needs.
#[test]
fn report_no_longer_counts_an_unknown_request_as_good() {
    let today = run(&["report", "mixed.jsonl", "--json", "--slo", "ttft=100ms,itl=15ms,e2el=1s"]);
    let today: Value = serde_json::from_str(&today).unwrap();
    assert_eq!(today["all"]["slo"], json!({"good": 24, "slow": 2, "failed": 5, "unknown": 9, "good_share": 0.6}));
    let mut changes = changes("", &serde_json::from_str(&released("mixed-report-slo.json")).unwrap(), &today);
    changes.retain(|change| !["/slo/good", "/slo/slow", "/capacity/slo/"].iter().any(|path| change.contains(path)));
    changes.retain(|change| !is_withdrawn_estimate(change));
    assert!(changes.is_empty(), "{changes:#?}");
}

#[test]
fn compare_gives_the_same_figures_for_a_released_log() {
    assert_same_json("mixed-compare.json", &["compare", "--request-log", "mixed.jsonl", "--json"]);
}

#[test]
fn compare_keeps_its_keys_for_scrapes() {
    let (rig, _) = proxy_after_traffic();
    let proxy = format!("http://{}", rig.gauge.admin);
    // A server that saw the same one request gives buckets, and one that saw others gives a warning.
    let agreeing = tempfile::NamedTempFile::new().unwrap();
    fs::write(&agreeing, VLLM_AFTER_ONE_REQUEST).unwrap();
    let mut today = BTreeSet::new();
    for server in [agreeing.path().to_str().unwrap(), "../../fixtures/vllm-metrics.txt"] {
        let result = run(&["compare", "--proxy", &proxy, "--server", server, "--json"]);
        today.extend(keys("", &serde_json::from_str(&result).unwrap()));
    }
    assert_none_is_missing("compare-metrics-keys.txt", &today);
}

#[test]
fn every_command_keeps_its_flags() {
    let flags = in_help(|line| {
        // A description is indented further than a flag, and may mention another flag.
        if line.starts_with("       ") {
            return Vec::new();
        }
        let words = line.split([' ', ',']).filter(|word| !word.is_empty());
        words.take_while(|word| word.starts_with('-')).collect()
    });
    assert_none_is_missing("flags.txt", &flags);
}

#[test]
fn every_command_keeps_its_variables() {
    let variables = in_help(|line| {
        let words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.filter(|word| word.starts_with("STREAMGAUGE_")).collect()
    });
    assert_none_is_missing("variables.txt", &variables);
}

#[test]
fn the_admin_port_keeps_its_routes() {
    let rig = Rig::new(&["--drain-delay", "0s"]);
    for route in ["/", "/metrics", "/healthz", "/readyz", "/drain"] {
        assert_eq!(rig.gauge.admin_status(route), "200", "{route}");
    }
    assert_eq!(rig.gauge.admin_status("/no-such-route"), "404");
}

#[test]
fn every_metric_keeps_its_name_type_and_labels() {
    let (rig, _) = proxy_after_traffic();
    let mut today = families(&rig.gauge.scrape());
    if !cfg!(target_os = "linux") {
        // Only Linux has the process's metrics.
        today.extend(released("metrics.txt").lines().filter(|line| line.starts_with("process_")).map(String::from));
    }
    assert_none_is_missing("metrics.txt", &today);
}

#[test]
fn the_record_keeps_its_keys_and_version() {
    let (_rig, record) = proxy_after_traffic();
    assert_none_is_missing("record-keys.txt", &keys("", &record));
    assert_eq!(record["v"], 1);
}

#[test]
fn a_lost_key_or_another_value_is_a_change_and_a_new_key_is_not() {
    let released = json!({"a": [{"b": 1}], "c": null});
    assert!(changes("", &released, &json!({"a": [{"b": 1, "new": 2}], "c": null})).is_empty());
    assert_eq!(changes("", &released, &json!({"a": [{"b": 2}]})), ["/a/0/b was 1 and is 2", "/c is missing"]);
    assert_eq!(changes("", &released, &json!({"a": [], "c": null})).len(), 1);
}
