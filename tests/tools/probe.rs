//! `streamgauge probe`, against the simulated server and against canned replies.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use streamgauge::observe::Api;
use streamgauge::record::{Record, Workload};
use streamgauge::tools::probe::view::Answer;

use crate::support::*;

fn probe(args: &[&str]) -> Finished {
    program().arg("probe").args(args).run()
}

/// The exit status, and the one JSON value on stdout.
fn probe_json(args: &[&str]) -> (i32, Value) {
    let finished = probe(&[args, &["--json"]].concat());
    (finished.code, finished.json())
}

fn sim_url(slots: usize, token_time: Duration) -> String {
    format!("http://{}", start_sim(slots, token_time))
}

const NOT_FOUND: &str = "404 Not Found\r\n\r\n";
const HELLO: &str = "200 OK\r\nContent-Type: text/event-stream\r\n\r\n\
    data: {\"choices\":[{\"delta\":{\"content\":\"Hi\\u001b[2J\"}}]}\n\ndata: [DONE]\n\n";

/// Answers every GET with one reply and every POST with another.
fn canned(get: &'static str, post: &'static str) -> (String, Mock) {
    let server = Mock::new(move |_, body| {
        let reply = if body.is_empty() { get } else { post };
        format!("HTTP/1.1 {}", reply.replacen("\r\n", "\r\nConnection: close\r\n", 1))
    });
    (server.url.clone(), server)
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
    assert!(normal.stdout.starts_with("Hello, 世界!\n\n  Timeline"), "{normal:?}");
    let eof = probe(&["--scenario", "eof"]);
    let row = |name| eof.stdout.lines().find(|line| line.trim_start().starts_with(name)).unwrap();
    assert!(
        row("first output").ends_with(" ms") && row("done").ends_with(" unknown") && row("E2EL").ends_with(" unknown")
    );
}

#[test]
fn every_api_completes_with_its_usage() {
    let url = sim_url(8, Duration::from_millis(1));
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
    let url = sim_url(8, Duration::from_millis(1));
    for api in Api::ALL.iter().filter(|api| api.workload() != Workload::Generation) {
        let (code, record) = probe_json(&[&url, "--api", api.name()]);
        let found = (code, &record["outcome"], &record["model"], record["ttft_ms"].is_null());
        assert_eq!(found, (0, &json!("completed"), &json!("sim"), api.workload() == Workload::Pooling), "{record}");
    }
}

#[test]
fn a_timeline_omits_what_the_workload_cannot_have() {
    let url = sim_url(8, Duration::from_millis(1));
    let embeddings = probe(&[&url, "--api", "embeddings"]);
    let shown = embeddings.stdout;
    assert!(shown.contains("E2EL") && !shown.contains("unknown"), "{shown}");
    let speech = probe(&[&url, "--api", "speech"]);
    let shown = speech.stdout;
    assert!(shown.contains("first audio") && !shown.contains("ITL"), "{shown}");
}

#[test]
fn a_url_may_be_a_base_or_an_endpoint() {
    let url = sim_url(8, Duration::from_millis(1));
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
        let (url, server) = canned("200 OK\r\n\r\n{\"data\":[{\"id\":\"embedder\"},{\"id\":\"talker\"}]}", HELLO);
        assert_eq!(probe_json(&[&[&*format!("{url}{given}")], flags].concat()).1["model"], "talker");
        let paths: Vec<String> = server.take_requests().iter().map(|request| request.path().into()).collect();
        assert_eq!(paths, [list, endpoint]);
    }
}

#[test]
fn the_request_is_what_was_asked_for_even_without_a_list_of_models() {
    let (url, server) = canned(NOT_FOUND, HELLO);
    let body = r#"{"max_tokens":null,"stream_options":{"more":1}}"#;
    let args = ["probe", &url, "--prompt", "Why?", "-H", "X-Tenant: blue", "--api-key-env", "MY_KEY", "--body", body];
    let output = program().args(args).env("MY_KEY", "secret\n").run();
    assert!(output.code == 0 && output.stdout.starts_with("Hi\\u{1b}[2J\n"), "{output:?}");
    let request = server.take_requests().pop().unwrap();
    assert!(has_header(&request.head, "x-tenant: blue") && has_header(&request.head, "authorization: bearer secret"));
    let expected = json!({
        "messages": [{"role": "user", "content": "Why?"}],
        "stream": true,
        "stream_options": {"include_usage": true, "more": 1},
    });
    assert_eq!(request.json(), expected);
}

#[test]
fn compression_is_asked_for_unless_a_header_says_otherwise() {
    let (url, server) = canned(NOT_FOUND, HELLO);
    for (flags, header) in [(&[][..], "gzip, deflate"), (&["-H", "Accept-Encoding: identity"], "identity")] {
        probe(&[&[&*url], flags].concat());
        let requests = server.take_requests();
        let asked: Vec<usize> =
            requests.iter().map(|request| request.head.matches("accept-encoding").count()).collect();
        assert_eq!(asked, [0, 0, 1], "lists of models are read as they come");
        assert!(has_header(&requests[2].head, &format!("accept-encoding: {header}")));
    }
}

#[test]
fn a_compressed_error_is_quoted() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let mut peer = Peer::new(listener.accept().unwrap().0);
        peer.message();
        let head = b"HTTP/1.1 404 Not Found\r\nContent-Encoding: gzip\r\nConnection: close\r\n\r\n";
        let mut reply = flate2::write::GzEncoder::new(head.to_vec(), flate2::Compression::best());
        std::io::Write::write_all(&mut reply, b"no such model, no such model").unwrap();
        peer.send(reply.finish().unwrap());
    });
    let output = probe(&[&url, "--model", "m"]);
    assert!(output.stderr.contains("the server sent: no such model, no such model"), "{output:?}");
}

#[test]
fn a_key_is_neither_guessed_nor_shown() {
    let (url, server) = canned(NOT_FOUND, "401 Unauthorized\r\n\r\nbad key: hunter2");
    program().args(["probe", &url]).env("OPENAI_API_KEY", "hunter2").run();
    assert!(!server.take_requests().pop().unwrap().head.contains("hunter2"));
    let output = program().args(["probe", &url]).env("STREAMGAUGE_API_KEY", "hunter2").run();
    assert!(output.stderr.contains("bad key: (the key)"), "{output:?}");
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
    let (url, _) = canned(NOT_FOUND, "200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 99\r\n\r\n:\n\n");
    let (code, record) = probe_json(&[&url]);
    assert_eq!((code, &record["outcome"], &record["status"]), (2, &json!("upstream_error"), &json!(200)));
}

#[test]
fn bad_flags_are_named_and_secrets_are_not() {
    let (url, server) = canned(NOT_FOUND, HELLO);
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
        assert_eq!(output.code, 64, "{args:?}");
        assert!(output.stderr.contains(named) && !output.stderr.contains("hunter2"), "{output:?}");
    }
    assert_eq!(server.take_requests().len(), 0);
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
    let (url, server) = canned(NOT_FOUND, HELLO);
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("sweep.jsonl");
    let log = log.to_str().unwrap();
    let (code, swept) =
        probe_json(&[&url, "--model", "m", "--concurrency", "3,1", "--rounds", "2", "--request-log", log]);
    let levels = swept["all"]["by_concurrency"].as_array().unwrap();
    let sizes: Vec<Value> = levels.iter().map(|level| json!([level["concurrency"], level["requests"]])).collect();
    assert_eq!((code, sizes), (0, vec![json!([1, 4]), json!([3, 6])]));

    let first_word = |request: &Received| {
        request.json()["messages"][0]["content"].as_str().unwrap().split(' ').next().unwrap().to_owned()
    };
    assert_eq!(server.take_requests().iter().map(first_word).collect::<BTreeSet<_>>().len(), 11, "ten and the warm-up");
    let reported = program().args(["report", log, "--json"]).run();
    assert_eq!(reported.json(), swept);
}

#[test]
fn a_sweep_finds_the_slots_of_the_simulated_server() {
    for slots in [2, 4] {
        // A busy machine can distort one sweep, so a miss is tried again with a slower server, on
        // which the same delays weigh less.
        let mut found = Vec::new();
        for token_ms in [10, 40, 160] {
            let url = sim_url(slots, Duration::from_millis(token_ms));
            let (_, report) = probe_json(&[&url, "--concurrency", "1,2,4,8", "--rounds", "2", "--max-tokens", "12"]);
            found.push(report["all"]["capacity"]["saturation"]["concurrency"].clone());
            if found.contains(&json!(slots)) {
                break;
            }
        }
        assert_eq!(found.last(), Some(&json!(slots)), "{found:?}");
    }
}
