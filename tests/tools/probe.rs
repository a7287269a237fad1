//! `streamgauge probe`, against the simulated server and against canned replies.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Output};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use streamgauge::observe::Api;
use streamgauge::record::{Record, Workload};
use streamgauge::tools::probe::view::Answer;
use streamgauge::tools::sim;

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_streamgauge"));
    command.args(args).env_remove("STREAMGAUGE_API_KEY");
    command
}

fn probe(args: &[&str]) -> Output {
    command(&["probe"]).args(args).output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

/// The exit status, and the one JSON value on stdout.
fn probe_json(args: &[&str]) -> (i32, Value) {
    let output = probe(&[args, &["--json"]].concat());
    let value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (output.status.code().unwrap(), value)
}

fn start_sim(slots: usize, token_time: Duration) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(async { sim::bind(([127, 0, 0, 1], 0).into()).unwrap() });
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        runtime.block_on(sim::serve(listener, sim::SimSettings { slots, token_time, ..Default::default() }))
    });
    url
}

struct Seen {
    /// In lower case.
    head: String,
    body: Value,
}

const NOT_FOUND: &str = "404 Not Found\r\n\r\n";
const HELLO: &str = "200 OK\r\nContent-Type: text/event-stream\r\n\r\n\
    data: {\"choices\":[{\"delta\":{\"content\":\"Hi\\u001b[2J\"}}]}\n\ndata: [DONE]\n\n";

/// Answers every GET with one reply and every POST with another, and passes the requests on.
fn canned(get: &'static str, post: &'static str) -> (String, Receiver<Seen>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (sender, seen)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut reader, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while reader.read_line(&mut head).unwrap() > 2 {}
            let head = head.to_lowercase();
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            reader.read_exact(&mut body).unwrap();
            let reply = if head.starts_with("get") { get } else { post };
            let _ = sender.send(Seen { head, body: serde_json::from_slice(&body).unwrap_or_default() });
            let reply = reply.replacen("\r\n", "\r\nConnection: close\r\n", 1);
            let _ = write!(reader.get_mut(), "HTTP/1.1 {reply}");
        }
    });
    (url, seen)
}

#[test]
fn each_scenario_has_its_outcome_and_exit_status() {
    // Whether TTFT, E2EL and completion are known.
    let cases = [
        ("normal", "completed", 0, [true, true, true]),
        ("empty", "empty", 0, [false, false, true]),
        ("eof", "incomplete", 2, [true, false, false]),
        ("timeout", "timeout", 2, [false; 3]),
        ("error", "stream_error", 2, [false; 3]),
        ("malformed", "malformed", 2, [false; 3]),
        ("http-error", "http_error", 2, [false; 3]),
        ("unterminated", "incomplete", 2, [true, false, false]),
    ];
    thread::scope(|scope| {
        for (scenario, outcome, status, known) in cases {
            scope.spawn(move || {
                let (code, record) = probe_json(&["--scenario", scenario]);
                assert_eq!((code, &record["outcome"], &record["api"]), (status, &json!(outcome), &json!("delta")));
                assert_eq!(
                    ["ttft_ms", "e2el_ms", "completion_ms"].map(|key| record[key].is_number()),
                    known,
                    "{record}"
                );
                assert_eq!(
                    serde_json::to_value(serde_json::from_value::<Record>(record.clone()).unwrap()).unwrap(),
                    record
                );
            });
        }
    });
    let (code, record) = probe_json(&["--scenario", "error", "--api", "messages"]);
    assert_eq!((code, &record["outcome"], &record["api"]), (2, &json!("stream_error"), &json!("messages")));
}

#[test]
fn the_answer_comes_before_a_timeline_that_admits_unknowns() {
    let normal = probe(&["--scenario", "normal"]);
    assert!(text(&normal.stdout).starts_with("Hello, 世界!\n\n  Timeline"), "{normal:?}");
    let eof = probe(&["--scenario", "eof"]);
    let row = |name| text(&eof.stdout).lines().find(|line| line.trim_start().starts_with(name)).unwrap();
    assert!(
        row("first output").ends_with(" ms") && row("done").ends_with(" unknown") && row("E2EL").ends_with(" unknown")
    );
}

#[test]
fn every_api_completes_with_its_usage() {
    let url = start_sim(8, Duration::from_millis(1));
    for api in Api::ALL.iter().copied().filter(|&api| api != Api::Delta && api.workload() == Workload::Generation) {
        for flags in [&[][..], &["--no-stream"]] {
            let (code, record) = probe_json(&[&[&url, "--api", api.name(), "--max-tokens", "5"], flags].concat());
            let found = (code, &record["api"], &record["stream"], &record["output_tokens"]);
            assert_eq!(found, (0, &json!(api), &json!(flags.is_empty()), &json!(5)), "{record}");
        }
    }
}

#[test]
fn pooling_and_audio_complete_and_only_audio_has_a_ttft() {
    let url = start_sim(8, Duration::from_millis(1));
    for api in Api::ALL.iter().filter(|api| api.workload() != Workload::Generation) {
        let (code, record) = probe_json(&[&url, "--api", api.name()]);
        let found = (code, &record["outcome"], &record["model"], record["ttft_ms"].is_null());
        assert_eq!(found, (0, &json!("completed"), &json!("sim"), api.workload() == Workload::Pooling), "{record}");
    }
}

#[test]
fn a_timeline_omits_what_the_workload_cannot_have() {
    let url = start_sim(8, Duration::from_millis(1));
    let embeddings = probe(&[&url, "--api", "embeddings"]);
    let shown = text(&embeddings.stdout);
    assert!(shown.contains("E2EL") && !shown.contains("unknown"), "{shown}");
    let speech = probe(&[&url, "--api", "speech"]);
    let shown = text(&speech.stdout);
    assert!(shown.contains("first audio") && !shown.contains("ITL"), "{shown}");
}

#[test]
fn a_url_may_be_a_base_or_an_endpoint() {
    let url = start_sim(8, Duration::from_millis(1));
    for (path, api, model) in [
        ("/", "chat", json!("sim")),
        ("/v1", "chat", json!("sim")),
        ("/v1/completions", "completions", json!("sim")),
        ("/api/generate", "ollama", json!("sim")),
        ("/v1beta/models/named:streamGenerateContent?alt=sse", "gemini", json!("named")),
        ("/v2/models/named/generate_stream", "triton", json!("named")),
        ("/stream", "delta", Value::Null),
    ] {
        let (code, record) = probe_json(&[&format!("{url}{path}"), "--max-tokens", "2"]);
        assert_eq!((code, &record["api"], &record["model"]), (0, &json!(api), &model), "{path}");
    }
}

#[test]
fn a_prefix_and_a_query_are_kept() {
    for (given, flags, list, endpoint) in [
        ("/team/v1/", &[][..], "/team/v1/models", "/team/v1/chat/completions"),
        ("/api/v1/chat/completions?a=1", &[], "/api/v1/models?a=1", "/api/v1/chat/completions?a=1"),
        ("/team/ask/", &["--exact-url"], "/team/v1/models", "/team/ask/"),
    ] {
        let (url, seen) = canned("200 OK\r\n\r\n{\"data\":[{\"id\":\"embedder\"},{\"id\":\"talker\"}]}", HELLO);
        assert_eq!(probe_json(&[&[&*format!("{url}{given}")], flags].concat()).1["model"], "talker");
        let paths: Vec<String> = seen.try_iter().map(|seen| seen.head.split(' ').nth(1).unwrap().into()).collect();
        assert_eq!(paths, [list, endpoint]);
    }
}

#[test]
fn the_request_is_what_was_asked_for_even_without_a_list_of_models() {
    let (url, seen) = canned(NOT_FOUND, HELLO);
    let body = r#"{"max_tokens":null,"stream_options":{"more":1}}"#;
    let args = ["probe", &url, "--prompt", "Why?", "-H", "X-Tenant: blue", "--api-key-env", "MY_KEY", "--body", body];
    let output = command(&args).env("MY_KEY", "secret\n").output().unwrap();
    assert!(output.status.success() && text(&output.stdout).starts_with("Hi\\u{1b}[2J\n"), "{output:?}");
    let request = seen.try_iter().last().unwrap();
    assert!(request.head.contains("x-tenant: blue\r\n") && request.head.contains("authorization: bearer secret\r\n"));
    let expected = json!({
        "messages": [{"role": "user", "content": "Why?"}],
        "stream": true,
        "stream_options": {"include_usage": true, "more": 1},
    });
    assert_eq!(request.body, expected);
}

#[test]
fn a_key_is_neither_guessed_nor_shown() {
    let (url, seen) = canned(NOT_FOUND, "401 Unauthorized\r\n\r\nbad key: hunter2");
    command(&["probe", &url]).env("OPENAI_API_KEY", "hunter2").output().unwrap();
    assert!(!seen.try_iter().last().unwrap().head.contains("hunter2"));
    let output = command(&["probe", &url]).env("STREAMGAUGE_API_KEY", "hunter2").output().unwrap();
    assert!(text(&output.stderr).contains("bad key: (the key)"), "{output:?}");
}

#[test]
fn a_refused_connection_is_a_record() {
    // Bound but not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let (code, record) = probe_json(&[&url]);
    assert_eq!((code, &record["outcome"], &record["status"]), (2, &json!("upstream_error"), &Value::Null));
    let (code, report) = probe_json(&[&url, "--concurrency", "1,2"]);
    assert_eq!((code, &report["all"]["outcomes"]), (2, &json!({"upstream_error": 1})));
}

#[test]
fn a_body_that_breaks_off_is_an_upstream_error() {
    let (url, _seen) =
        canned(NOT_FOUND, "200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 99\r\n\r\n:\n\n");
    let (code, record) = probe_json(&[&url]);
    assert_eq!((code, &record["outcome"], &record["status"]), (2, &json!("upstream_error"), &json!(200)));
}

#[test]
fn bad_flags_are_named_and_secrets_are_not() {
    let (url, seen) = canned(NOT_FOUND, HELLO);
    let with_password = url.replace("//", "//me:hunter2@");
    for (args, named) in [
        (&[&*with_password][..], "URL"),
        (&[&url, "-H", "hunter2"], "--header"),
        (&[&url, "--api-key-env", "hunter2"], "--api-key-env"),
        (&[&url, "--concurrency", "1,0"], "--concurrency"),
        (&[&url, "--slo", "ttft=1s"], "--concurrency"),
        (&[&url, "--body", "[]"], "--body"),
        (&[&url, "--request-log", "no/such/folder"], "--request-log"),
        (&[&url, "--prompt-file", "/dev/null"], "is empty"),
        (&["--scenario", "odd"], "unterminated"),
    ] {
        let output = probe(args);
        assert_eq!(output.status.code(), Some(64), "{args:?}");
        assert!(text(&output.stderr).contains(named) && !text(&output.stderr).contains("hunter2"), "{output:?}");
    }
    assert_eq!(seen.try_iter().count(), 0);
}

#[test]
fn an_answer_is_the_same_however_it_is_cut() {
    let bytes = ["a\r世界\n".as_bytes(), b"\xffz"].concat();
    for size in 1..bytes.len() {
        let mut answer = Answer::default();
        assert_eq!(bytes.chunks(size).map(|piece| answer.push(piece)).collect::<String>(), "a\\r世界\n\u{fffd}z");
    }
}

#[test]
fn a_sweep_sends_different_prompts_and_logs_what_it_reports() {
    let (url, seen) = canned(NOT_FOUND, HELLO);
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("sweep.jsonl");
    let log = log.to_str().unwrap();
    let (code, swept) =
        probe_json(&[&url, "--model", "m", "--concurrency", "3,1", "--rounds", "2", "--request-log", log]);
    let levels = swept["all"]["by_concurrency"].as_array().unwrap();
    let sizes: Vec<Value> = levels.iter().map(|level| json!([level["concurrency"], level["requests"]])).collect();
    assert_eq!((code, sizes), (0, vec![json!([1, 4]), json!([3, 6])]));

    let first_word =
        |seen: Seen| seen.body["messages"][0]["content"].as_str().unwrap().split(' ').next().unwrap().to_owned();
    assert_eq!(seen.try_iter().map(first_word).collect::<BTreeSet<_>>().len(), 11, "ten and the warm-up");
    let reported = command(&["report", log, "--json"]).output().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&reported.stdout).unwrap(), swept);
}

#[test]
fn a_sweep_finds_the_slots_of_the_simulated_server() {
    for slots in [2, 4] {
        // A busy machine can distort one sweep, so a miss is tried again with a slower server, on
        // which the same delays weigh less.
        let mut found = Vec::new();
        for token_ms in [10, 40, 160] {
            let url = start_sim(slots, Duration::from_millis(token_ms));
            let (_, report) = probe_json(&[&url, "--concurrency", "1,2,4,8", "--rounds", "2", "--max-tokens", "12"]);
            found.push(report["all"]["capacity"]["saturation"]["concurrency"].clone());
            if found.contains(&json!(slots)) {
                break;
            }
        }
        assert_eq!(found.last(), Some(&json!(slots)), "{found:?}");
    }
}
