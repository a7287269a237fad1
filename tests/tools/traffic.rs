//! `probe --replay`, `probe --rate` and `report --trace`.

use std::fs;
use std::process::Command;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{self, Gauge, Mock, Process, Run, eventually, program, start_sim};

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
fn without_conversations_prompts_start_alike_as_far_as_they_were_cached_and_never_across_runs() {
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

/// A turn with four bytes to a token, which reuses `shared` tokens of another request.
fn turn(id: &str, continues: Option<&str>, tokens: u32, reuses: Option<(&str, u32)>) -> Value {
    json!({
        "id": id, "conversation": id[..1], "continues": continues, "input_tokens": tokens, "prompt_bytes": 4 * tokens,
        "reuses": reuses.map(|(id, _)| id),
        "reusable_share": reuses.map_or(0.0, |(_, shared)| f64::from(shared) / f64::from(tokens)),
    })
}

fn with(mut record: Value, keys: Value) -> Value {
    record.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    record
}

fn traced_ids(records: &[Value]) -> (Value, String) {
    let folder = folder_with(&(0..).zip(records.iter().cloned()).collect::<Vec<_>>());
    let (trace, remarks) = run(&folder, "report log.jsonl --trace - --trace-block-size 100", 0);
    let ids = columns(&trace, &["hash_ids"]).as_array().unwrap().iter().map(|row| row[0].clone()).collect();
    (ids, remarks)
}

#[test]
fn interleaved_conversations_share_only_their_system_prompt_with_or_without_counts() {
    let records = [
        turn("a1", None, 200, None),
        turn("b1", None, 200, Some(("a1", 100))),
        turn("a2", Some("a1"), 300, Some(("a1", 200))),
        turn("b2", Some("b1"), 300, Some(("b1", 200))),
        turn("c1", None, 200, Some(("b2", 100))),
        with(turn("a3", Some("a2"), 300, Some(("a2", 300))), json!({"repeats": "a2"})),
    ];
    let expected = json!([[0, 1], [0, 3], [0, 1, 6], [0, 3, 9], [0, 11], [0, 1, 6]]);
    assert_eq!(traced_ids(&records).0, expected);
    assert_eq!(traced_ids(&records.map(|record| with(record, json!({"input_tokens": null})))).0, expected);
}

#[test]
fn links_lead_through_failures_and_later_arrivals_but_not_across_replicas() {
    let (ids, remarks) = traced_ids(&[
        turn("b1", None, 200, Some(("a1", 100))),
        turn("a1", None, 200, None),
        with(turn("a2", Some("a1"), 300, Some(("a1", 200))), json!({"outcome": "http_error", "output_tokens": null})),
        turn("a3", Some("a2"), 300, Some(("a2", 300))),
        with(turn("a4", Some("a3"), 400, Some(("a3", 300))), json!({"instance": "other"})),
        // Only a damaged log has a circle.
        with(turn("c1", Some("c2"), 100, Some(("c2", 50))), json!({"instance": "third"})),
        with(turn("c2", Some("c1"), 100, Some(("c2", 50))), json!({"instance": "third"})),
    ]);
    assert_eq!(ids, json!([[0, 3], [0, 1], [0, 1, 6], [10, 11, 12, 13], [15], [14]]));
    assert!(remarks.contains("different replicas") && remarks.contains("The start of 2 prompts"), "{remarks}");
}

#[test]
fn an_image_is_not_taken_for_text() {
    let photo = json!({"input_tokens": null, "request_bytes": 1_200_000});
    let folder = folder_with(&[(0, with(photo.clone(), json!({"prompt_bytes": 4200}))), (1, photo)]);
    let (trace, _) = run(&folder, "report log.jsonl --trace -", 0);
    assert_eq!(columns(&trace, &["input_length"]), json!([[1050], [16_384]]));
}

/// Holds a conversation for each way in which a client can treat its history, with their turns interleaved.
fn hold_conversations(proxy: &Gauge) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = |bytes: usize| (0..bytes).map(|_| rng.lowercase()).collect::<String>();
    let system = text(2000);
    let habits = ["clean", "clean", "stamp first", "stamp last", "trim", "skip", "retry"];
    let mut histories = habits.map(|_| Vec::new());
    let mut records = Vec::new();
    for turn in 0..4 {
        for (habit, history) in habits.into_iter().zip(&mut histories) {
            history.push(json!({"role": "user", "content": text(600)}));
            let system = match habit {
                "stamp first" => text(20) + &system,
                "stamp last" => system.clone() + &text(20),
                _ => system.clone(),
            };
            let kept = &history[if habit == "trim" { history.len().saturating_sub(3) } else { 0 }..];
            let messages = [&[json!({"role": "system", "content": system})], kept].concat();
            let body = json!({"model": "sim", "max_tokens": 10, "messages": messages}).to_string();
            let times = match (habit, turn) {
                ("skip", 2) => 0,
                ("retry", 2) => 2,
                _ => 1,
            };
            for _ in 0..times {
                let mut client = proxy.connect();
                let head = "POST /v1/chat/completions HTTP/1.1\r\nHost: sim\r\nContent-Type: application/json";
                client.send(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
                client.message();
                records.push(proxy.record());
            }
            history.push(json!({"role": "assistant", "content": text(40)}));
        }
    }
    records
}

#[test]
fn a_proxy_sees_the_same_conversations_shares_and_misses_in_a_replay() {
    let upstream = format!("http://{}", start_sim(8, Duration::from_micros(100)));
    let proxy = Gauge::start(&upstream, &[]);
    let logged = hold_conversations(&proxy);
    let misses = logged.iter().filter(|record| !record["cache_miss"].is_null()).count();
    assert_eq!(misses, 9, "three for each stamp, two for trimming, and one for the skipped turn");

    for (api, has_counts) in
        [("chat", true), ("chat", false), ("messages", true), ("responses", true), ("gemini", true)]
    {
        // Each request gets a label of its own, by which it is found again.
        let mark = |(index, record): (usize, &Value)| {
            let marked = with(record.clone(), json!({"labels": {"n": index.to_string()}}));
            let counts = if has_counts { json!({}) } else { json!({"input_tokens": null, "cached_tokens": null}) };
            format!("{}\n", with(marked, counts))
        };
        let folder = folder_with(&[]);
        fs::write(folder.path().join("log.jsonl"), logged.iter().enumerate().map(mark).collect::<String>()).unwrap();
        let line = format!(
            "probe http://{} --api {api} --replay log.jsonl --max-open 1 --request-log new.jsonl",
            proxy.listen
        );
        run(&folder, &line, 0);

        // With one request open at a time, the probe and the proxy log them in the same order.
        let seen = std::iter::repeat_with(|| proxy.record()).filter(|record| record["output_tokens"] == 10);
        let order: Vec<usize> = written(&folder, "new.jsonl")
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["labels"]["n"].as_str().unwrap().parse().unwrap())
            .collect();
        let mut replayed: Vec<(usize, Value)> = order.into_iter().zip(seen).collect();
        replayed.sort_by_key(|(index, _)| *index);
        let replayed: Vec<Value> = replayed.into_iter().map(|(_, record)| record).collect();

        let story = |records: &[Value], record: &Value| {
            let place = |key: &str| records.iter().position(|other| other["id"] == record[key]);
            json!([
                place("conversation"),
                place("continues"),
                place("repeats"),
                record["cache_miss"],
                record["changed_part"]
            ])
        };
        assert_eq!(replayed.len(), logged.len());
        for (old, new) in logged.iter().zip(&replayed) {
            assert_eq!(story(&replayed, new), story(&logged, old), "{api}\n{old}\n{new}");
            let figures = |record: &Value| {
                let number = |key: &str| record[key].as_f64().unwrap_or(0.0);
                let input = number("input_tokens");
                [number("reusable_share"), number("reread_share"), number("cached_tokens") / input, input.ln()]
            };
            let is_alike = figures(old).into_iter().zip(figures(new)).all(|(old, new)| (old - new).abs() < 0.07);
            assert!(is_alike, "{api}: {:?} became {:?}\n{old}", figures(old), figures(new));
        }
    }
}

fn two_turns() -> TempDir {
    let first = with(turn("a1", None, 200, None), json!({"output_tokens": 7}));
    folder_with(&[(0, first), (21, turn("a2", Some("a1"), 300, Some(("a1", 200))))])
}

#[test]
fn a_turn_waits_for_the_last_reply_and_quotes_it() {
    let (url, server) = serve(|body| {
        if body["max_tokens"] == 7 {
            thread::sleep(Duration::from_millis(200));
        }
        obey(body)
    });
    let folder = two_turns();
    run(&folder, &format!("probe {url} --replay log.jsonl --request-log new.jsonl"), 0);
    let log = written(&folder, "new.jsonl");
    let records: Vec<streamgauge::record::Record> =
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        records[1].started_at.duration_since(records[0].started_at).unwrap() >= Duration::from_millis(220),
        "{log}"
    );
    let sent: Vec<Value> = bodies(&server).map(|body| body["messages"].clone()).collect();
    let [.., first, second] = &sent[..] else { panic!("{sent:?}") };
    assert_eq!((&second[0], &second[1]), (&first[0], &json!({"role": "assistant", "content": "Hi"})));
}

#[test]
fn a_server_that_refuses_roles_gets_each_prompt_as_one_message() {
    let (url, server) = serve(|body| if body["messages"][1].is_null() { obey(body) } else { (400, json!({})) });
    let (_, remarks) = run(&two_turns(), &format!("probe {url} --replay log.jsonl"), 0);
    assert!(remarks.contains("sent as one message"), "{remarks}");
    let sent: Vec<String> = bodies(&server).map(|body| words(&body).join(" ")).collect();
    assert!(sent[sent.len() - 1].starts_with(&format!("{}Hi\n", sent[sent.len() - 2])));
}

/// What `report --trace` makes of a file.
fn retraced(text: &str, flags: &str, status: i32) -> (String, String) {
    let folder = folder_with(&[(0, json!({}))]);
    fs::write(folder.path().join("in"), text).unwrap();
    run(&folder, format!("report in {flags} --trace -").replace("  ", " ").as_str(), status)
}

#[test]
fn our_own_trace_reads_back_in_any_unit_and_block_size() {
    let folder = folder_with(&[
        (0, turn("a1", None, 2000, None)),
        (1500, turn("a2", Some("a1"), 3100, Some(("a1", 2000)))),
        (2000, turn("a3", Some("a2"), 3100, Some(("a2", 3100)))),
    ]);
    for flags in
        ["--trace-block-size 512", "--trace-block-size 16", "--trace-block-size 1024", "--trace-format guidellm"]
    {
        let (trace, _) = run(&folder, &format!("report log.jsonl --trace - {flags}"), 0);
        assert_eq!(retraced(&trace, flags, 0).0, trace, "{flags}");
    }
}

#[test]
fn a_mooncake_trace_is_replayed_with_its_shared_blocks() {
    let (url, server) = serve(obey);
    let folder = folder_with(&[]);
    let line = |time, ids| json!({"timestamp": time, "input_length": 1100, "output_length": 5, "hash_ids": ids});
    let trace = format!("{}\n{}\n{}\n", line(0, [0, 1, 2]), line(1, [0, 1, 3]), line(2, [4, 1, 2]));
    fs::write(folder.path().join("log.jsonl"), trace).unwrap();
    run(&folder, &format!("probe {url} --replay log.jsonl --max-open 1"), 0);
    let sent: Vec<Value> = bodies(&server).skip(WARM_UPS).collect();
    for (other, wanted) in [(1, (1024 - TEMPLATE_TOKENS) / 2), (2, 0)] {
        let shared = words(&sent[0]).iter().zip(words(&sent[other])).take_while(|(a, b)| *a == b).count();
        assert!((wanted..wanted + 5).contains(&shared), "request {other} shares {shared} words");
    }
}

#[test]
fn each_form_of_azure_s_trace_is_read() {
    for text in [
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.5000000,300,40\n2023-11-16 18:15:48.0000000,90,0\n",
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2024-05-10 00:00:02+00:00,90,1\n2024-05-10 00:00:00.500000+00:00,300,40",
        "TIMESTAMP,NumImages,ContextTokens,GeneratedTokens\n2024-10-15T12:00:00.5Z,2,300,40\n2024-10-15T12:00:02Z,0,90,1\n",
        "\u{feff}Day 1\r\n\"TIMESTAMP\";ContextTokens;GeneratedTokens\r\n2023-11-16 18:15:46.5;300;40\r\n;;\r\n2023-11-16 18:15:48;90;1",
    ] {
        let rows = columns(&retraced(text, "", 0).0, &["timestamp", "input_length", "output_length"]);
        assert_eq!(rows, json!([[0, 300, 40], [1500, 90, 1]]), "{text}");
    }
}

#[test]
fn a_bad_trace_is_refused_with_its_line_and_cause() {
    let azure = |row: &str| format!("TIMESTAMP,ContextTokens,GeneratedTokens\n{row}");
    let good = r#"{"timestamp":0,"input_length":600,"output_length":5,"hash_ids":[0,1]}"#;
    let mooncake = |from: &str, to: &str| format!("{good}\n{}", good.replace(from, to));
    for (text, flags, named) in [
        (azure(""), "", "no requests"),
        (azure("11/12/2023 18:15,1,1"), "", "line 2: TIMESTAMP is \"11/12/2023 18:15\""),
        (azure("2023-11-16,1,1"), "", "line 2: TIMESTAMP"),
        (azure("2023-11-16 18:15:46,1.200,1"), "", "line 2: ContextTokens is \"1.200\""),
        (azure("2023-11-16 18:15:46,1,200,1"), "", "line 2: it has 4 values"),
        (azure("2023-11-16 18:15:46,1,-1"), "", "GeneratedTokens is -1"),
        (azure("2023-11-16 18:15:46,1,1"), "--since 2024-01-01T00:00:00Z", "no request between"),
        (azure("2023-11-16 18:15:46,1,1"), "log.jsonl", "log.jsonl is not of the same kind"),
        ("TIMESTAMP,ContextTokens\n".into(), "", "no column GeneratedTokens"),
        (mooncake("]}", ""), "", "line 2: it is not a whole JSON object"),
        (mooncake("timestamp", "time"), "", "line 2: it has no timestamp"),
        (mooncake(":0,", ":-1,"), "", "line 2: timestamp is -1"),
        (mooncake("600", "99999999999"), "", "line 2: input_length is 99999999999"),
        (mooncake("[0,1]", "[0,1,2,3]"), "", "line 2: it has too many hash_ids"),
    ] {
        let (_, remarks) = retraced(&text, flags, 1);
        assert!(remarks.contains(named), "{text}: {remarks}");
    }
}
