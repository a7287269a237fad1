//! `probe --replay`, `probe --rate` and `report --trace`.

use std::fs;
use std::process::Command;
use std::sync::Barrier;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{self, Mock, Process, Run, eventually, program};

/// A folder whose `log.jsonl` has these records, each `ms` after the first and otherwise as usual.
fn folder_with(records: &[(u64, Value)]) -> TempDir {
    let mut log = String::new();
    for (ms, keys) in records {
        let mut record = json!({
            "started_at": format!("2026-03-02T10:15:{:02}.{:03}Z", ms / 1000, ms % 1000),
            "api": "chat", "model": "a", "stream": true, "outcome": "completed", "duration_ms": 1,
            "input_tokens": 100, "output_tokens": 5,
        });
        record.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        log += &format!("{record}\n");
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("log.jsonl"), log).unwrap();
    folder
}

fn command(folder: &TempDir, line: &str) -> Command {
    let mut command = program();
    command.current_dir(folder).args(line.split(' '));
    command
}

/// Stdout and stderr, of a command that must exit with `status`.
fn run(folder: &TempDir, line: &str, status: i32) -> (String, String) {
    let finished = command(folder, line).run().expect_code(status);
    (finished.stdout, finished.stderr)
}

/// These keys of each JSON line.
fn columns(lines: &str, keys: &[&str]) -> Value {
    let values = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    values.map(|value| keys.iter().map(|key| value[key].clone()).collect::<Value>()).collect()
}

fn written(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

const TEMPLATE_TOKENS: usize = 20;
const WARM_UPS: usize = 3;

fn words(body: &Value) -> Vec<&str> {
    body["messages"][0]["content"].as_str().unwrap().split(' ').collect()
}

/// A whole reply from a server to which each word is two tokens.
fn reply(body: &Value, output_tokens: &Value) -> (u16, Value) {
    let usage = json!({"prompt_tokens": TEMPLATE_TOKENS + 2 * words(body).len(), "completion_tokens": output_tokens});
    (200, json!({"choices": [{"message": {"content": "Hi"}, "finish_reason": "length"}], "usage": usage}))
}

fn obey(body: &Value) -> (u16, Value) {
    reply(body, &body["max_tokens"])
}

/// A server with the models `a` and `b`.
fn serve(answer: impl Fn(&Value) -> (u16, Value) + Send + Sync + 'static) -> (String, Mock) {
    let server = Mock::new(move |_, body| {
        let (status, reply) = match body {
            "" => (200, json!({"data": [{"id": "a"}, {"id": "b"}]})),
            _ => answer(&serde_json::from_str(body).unwrap()),
        };
        support::reply(&format!("{status} "), "application/json", &reply.to_string())
    });
    (server.url.clone(), server)
}

/// The bodies that were posted since the last call.
fn bodies(server: &Mock) -> impl Iterator<Item = Value> {
    server.take_requests().into_iter().filter(|request| !request.body.is_empty()).map(|request| request.json())
}

#[test]
fn a_trace_is_in_order_of_arrival_and_in_each_tool_s_unit() {
    let folder = folder_with(&[(2850, json!({"input_tokens": 513})), (2000, json!({"output_tokens": 64}))]);
    run(&folder, "report log.jsonl --trace trace.jsonl", 0);
    let keys = ["timestamp", "input_length", "output_length", "hash_ids"];
    assert_eq!(columns(&written(&folder, "trace.jsonl"), &keys), json!([[0, 100, 64, [0]], [850, 513, 5, [1, 2]]]));
    let (trace, remarks) = run(&folder, "report log.jsonl --trace - --trace-format guidellm", 0);
    assert_eq!(columns(&trace, &["timestamp"]), json!([[0.0], [0.85]]));
    assert!(remarks.contains("no hits"), "{remarks}");
}

#[test]
fn hash_ids_repeat_only_whole_blocks_that_were_cached() {
    let folder = folder_with(&[
        // It was cached before the log began, so there is nothing to repeat.
        (0, json!({"input_tokens": 25, "cached_tokens": 10})),
        (1, json!({"input_tokens": 45, "cached_tokens": 25})),
        (2, json!({"input_tokens": 50, "cached_tokens": 41})),
        (3, json!({"input_tokens": 30, "cached_tokens": 0})),
        (4, json!({"input_tokens": 20, "cached_tokens": 20})),
        (5, json!({"input_tokens": 20, "cached_tokens": 10, "model": "b"})),
    ]);
    let (trace, remarks) = run(&folder, "report log.jsonl --trace - --trace-block-size 10", 0);
    let ids = json!([[[0, 1, 2]], [[0, 1, 5, 6, 7]], [[0, 1, 5, 6, 12]], [[13, 14, 15]], [[0, 17]], [[18, 19]]]);
    assert_eq!(columns(&trace, &["hash_ids"]), ids);
    assert!(remarks.contains("55.8% of the input was cached, and blocks of 10 repeat 36.8%"), "{remarks}");
}

#[test]
fn what_is_left_out_or_estimated_is_counted() {
    let folder = folder_with(&[
        (0, json!({"input_tokens": 400, "request_bytes": 2000, "output_tokens": 30, "instance": "one"})),
        (1, json!({"input_tokens": null, "request_bytes": 500, "output_tokens": null, "instance": "two"})),
        (
            2,
            json!({"input_tokens": null, "request_bytes": 900_000, "output_tokens": null, "output_events": 7, "outcome": "cancelled"}),
        ),
        (3, json!({"input_tokens": null, "output_tokens": null, "outcome": "timeout"})),
        (4, json!({"input_tokens": 60, "output_tokens": 20, "prompts": 2, "sequences": 2})),
        (5, json!({"outcome": "http_error", "output_tokens": null})),
        (6, json!({"api": "embeddings"})),
        (7, json!({"prefill_only": true})),
        (8, json!({"input_tokens": 20_000_000})),
        (9000, json!({})),
    ]);
    let (trace, remarks) = run(&folder, "report log.jsonl --trace - --until 2026-03-02T10:15:05Z", 0);
    let lengths = json!([[400, 30], [100, 10], [400, 7], [30, 1], [30, 10], [30, 10]]);
    assert_eq!(columns(&trace, &["input_length", "output_length"]), lengths);
    for part in [
        "1 outside",
        "1 of pooling",
        "1 of a router's",
        "1 that failed",
        "1 of an impossible",
        "2 replicas",
        "3 prompts and 3",
    ] {
        assert!(remarks.contains(part), "{part}: {remarks}");
    }
}

#[test]
fn a_log_of_the_first_release_gives_a_trace() {
    let folder = folder_with(&[]);
    fs::write(folder.path().join("log.jsonl"), include_str!("../data/released/sweep.jsonl")).unwrap();
    assert_eq!(run(&folder, "report log.jsonl --trace -", 0).0.lines().count(), 32);
}

#[test]
fn bad_flags_and_logs_are_named_before_anything_is_sent_or_replaced() {
    let (url, server) = serve(obey);
    let folder = folder_with(&[(0, json!({}))]);
    let log = written(&folder, "log.jsonl");
    for (line, status, named) in [
        ("report other.jsonl --trace log.jsonl", 64, "would replace"),
        ("report log.jsonl --trace - --window 1s", 64, "--window"),
        ("report log.jsonl --trace no/folder", 1, "can't write"),
        ("report log.jsonl --trace - --since 2027-01-01T00:00:00Z", 1, "1 outside --since"),
        ("probe URL --replay log.jsonl --request-log ./log.jsonl", 64, "being replayed"),
        ("probe URL --replay missing.jsonl", 1, "missing.jsonl"),
        ("probe URL --replay log.jsonl --api embeddings --model a", 64, "embeddings"),
        ("probe URL --replay log.jsonl --speed 0", 64, "--speed"),
        ("probe URL --replay log.jsonl --rate 1", 64, "--rate"),
        ("probe URL --rate nan", 64, "--rate"),
        ("probe URL --rate 1 --speed 2", 64, "--speed"),
        ("probe URL --rate 1 --concurrency 2", 64, "--concurrency"),
        ("probe URL --requests 5", 64, "--rate"),
    ] {
        let (_, remarks) = run(&folder, &line.replace("URL", &url), status);
        assert!(remarks.contains(named), "{line}: {remarks}");
    }
    assert_eq!((bodies(&server).count(), written(&folder, "log.jsonl")), (0, log));
}

#[test]
fn a_replay_has_the_log_s_lengths_models_and_labels() {
    let (url, server) = serve(obey);
    let folder = folder_with(&[
        (2, json!({"input_tokens": 60, "output_tokens": 9, "model": "gone", "stream": false})),
        (0, json!({"input_tokens": 3000, "model": "b", "labels": {"team": "batch"}})),
        (1, json!({"labels": {"team": "chat"}})),
    ]);
    let (_, remarks) = run(&folder, &format!("probe {url} --replay log.jsonl --max-open 1 --request-log new.jsonl"), 0);
    assert!(remarks.contains("such as gone. Using b"), "{remarks}");
    let expected = json!([[3000, 5, "b", {"team": "batch"}], [100, 5, "a", {"team": "chat"}], [60, 9, "b", {}]]);
    assert_eq!(
        columns(&written(&folder, "new.jsonl"), &["input_tokens", "output_tokens", "model", "labels"]),
        expected
    );
    let sent: Value = bodies(&server).skip(WARM_UPS).map(|body| json!([body["stream"], body["ignore_eos"]])).collect();
    assert_eq!(sent, json!([[true, true], [true, true], [false, true]]));
}

#[test]
fn prompts_start_alike_as_far_as_they_were_cached_and_never_across_runs() {
    let (url, server) = serve(obey);
    let folder = folder_with(&[
        (0, json!({"input_tokens": 420, "cached_tokens": 0})),
        (1, json!({"input_tokens": 820, "cached_tokens": 220})),
        (2, json!({"input_tokens": 920, "cached_tokens": 620})),
        (3, json!({"input_tokens": 420, "cached_tokens": 0})),
    ]);
    let mut sent = Vec::new();
    for _ in 0..2 {
        run(&folder, &format!("probe {url} --replay log.jsonl --max-open 1"), 0);
        sent.extend(bodies(&server).skip(WARM_UPS));
    }
    let in_common = |a: &Value, b: &Value| words(a).iter().zip(words(b)).take_while(|(a, b)| *a == b).count();
    for (index, wanted) in [0, 100, 300, 0, 0, 100, 300, 0].into_iter().enumerate() {
        let shared = sent[..index].iter().map(|earlier| in_common(earlier, &sent[index])).max().unwrap_or(0);
        // The next few words can be the same by chance.
        assert!((wanted..wanted + 5).contains(&shared), "request {index} shares {shared} words");
    }
}

#[test]
fn a_server_that_has_not_answered_still_gets_the_next_request() {
    let all_open = Barrier::new(4);
    let (url, _) = serve(move |body| {
        if body["max_tokens"] == 5 {
            all_open.wait();
        }
        obey(body)
    });
    let folder = folder_with(&[0, 1000, 2000, 3000, 4000].map(|ms| (ms, json!({}))));
    for load in ["--replay log.jsonl --speed 100 --duration 35ms", "--rate 100 --requests 4 --max-tokens 5"] {
        run(&folder, &format!("probe {url} {load} --timeout 30s --request-log new.jsonl"), 0);
        let mut levels: Vec<[u64; 1]> =
            serde_json::from_value(columns(&written(&folder, "new.jsonl"), &["concurrency"])).unwrap();
        levels.sort();
        assert_eq!(levels, [[1], [2], [3], [4]]);
        fs::remove_file(folder.path().join("new.jsonl")).unwrap();
    }
}

#[test]
fn a_server_that_refuses_ignore_eos_is_asked_without_it_and_short_replies_are_named() {
    let (url, _) = serve(|body| if body["ignore_eos"] == true { (400, json!({})) } else { reply(body, &json!(2)) });
    let (report, remarks) = run(&folder_with(&[(0, json!({}))]), &format!("probe {url} --replay log.jsonl --json"), 0);
    assert!(remarks.contains("refuses ignore_eos"), "{remarks}");
    assert!(report.contains("the replies were 60.0% off their lengths, with 2 tokens for 5 wanted"), "{report}");
}

#[test]
fn embeddings_have_no_reply_length_to_check() {
    let (url, _) = serve(|_| (200, json!({"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 3}})));
    let line = format!("probe {url} --rate 1000 --requests 1 --api embeddings --model a --json");
    let (report, _) = run(&folder_with(&[]), &line, 0);
    assert!(!report.contains("had no usage"), "{report}");
}

#[test]
fn no_load_follows_a_failed_warm_up() {
    let (url, server) = serve(|_| (500, json!({})));
    run(&folder_with(&[]), &format!("probe {url} --rate 1000"), 2);
    assert_eq!(bodies(&server).count(), 1);
}

#[test]
fn requests_that_wait_for_max_open_are_said_to_be_late() {
    let never = Barrier::new(2);
    let (url, _) = serve(move |body| {
        if body["max_tokens"] == 99 {
            never.wait();
        }
        obey(body)
    });
    let folder = folder_with(&[(0, json!({"output_tokens": 99})), (1, json!({}))]);
    let (report, _) = run(&folder, &format!("probe {url} --replay log.jsonl --max-open 1 --timeout 2s --json"), 2);
    assert!(report.contains("could not keep up, as --max-open was reached"), "{report}");
}

#[test]
fn ctrl_c_ends_a_run_with_a_report_of_what_had_ended() {
    let never = Barrier::new(2);
    let (url, server) = serve(move |body| {
        if body["max_tokens"] == 99 {
            never.wait();
        }
        obey(body)
    });
    let folder = folder_with(&[(0, json!({})), (1, json!({"output_tokens": 99})), (2, json!({}))]);
    let probe = Process::spawn(&mut command(&folder, &format!("probe {url} --replay log.jsonl --max-open 1 --json")));
    eventually("the request that is never answered", || bodies(&server).any(|body| body["max_tokens"] == 99));
    probe.signal(Signal::INT);
    let report = probe.finish().expect_code(2).stdout;
    assert!(report.contains("leaves out 1 open and 1 unsent"), "{report}");
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["all"]["outcomes"], json!({"completed": 1}));
}
