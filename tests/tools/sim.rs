//! The simulated server by itself: its scripts as data, and its engine over sockets.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Request, Response};
use rustix::process::Signal;
use serde_json::{Value, json};
use streamgauge::support::client::Client;
use streamgauge::support::tls::Trust;
use streamgauge::tools::sim::{SCENARIO_HEADER, STALL_HEADER, Scenario, Script, api_names, example_request};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{CHAT, PATIENCE, Process, Run, program, start_sim};

fn script(scenario: Scenario, api: &str, stream: bool) -> Script {
    let (method, path, body) = example_request(api, stream);
    scenario.script(method, &path, body.as_bytes()).unwrap()
}

fn joined(script: &Script) -> String {
    String::from_utf8(script.body()).unwrap()
}

struct Server {
    address: SocketAddr,
    client: Client,
}

impl Server {
    /// One slot, and no time between tokens.
    fn start() -> Self {
        Self { address: start_sim(1, Duration::ZERO), client: Client::new(Trust::Nobody).unwrap() }
    }

    async fn send(&self, method: &str, path: &str, body: &str, header: Option<(&str, &str)>) -> Response<Incoming> {
        let request = Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = header.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let sending = self.client.send(request.body(Bytes::from(body.to_owned())).unwrap());
        tokio::time::timeout(PATIENCE, sending).await.unwrap().unwrap()
    }

    async fn post(&self, path: &str, body: Value) -> String {
        text(self.send("POST", path, &body.to_string(), None).await).await
    }

    /// A stream that has got a slot and will keep it.
    async fn occupy_the_slot(&self) -> Response<Incoming> {
        let body = r#"{"stream":true,"max_tokens":2}"#;
        let mut response = self.send("POST", CHAT, body, Some((STALL_HEADER, "1h"))).await;
        let mut seen = Vec::new();
        while !String::from_utf8_lossy(&seen).contains(" the") {
            seen.extend(response.frame().await.unwrap().unwrap().into_data().unwrap());
        }
        response
    }
}

async fn text(response: Response<Incoming>) -> String {
    let body = tokio::time::timeout(PATIENCE, response.collect()).await.unwrap().unwrap();
    String::from_utf8(body.to_bytes().into()).unwrap()
}

/// The JSON events of an SSE, NDJSON or one-line body.
fn events(body: &str) -> Vec<Value> {
    body.lines().filter_map(|line| serde_json::from_str(line.trim_start_matches("data: ")).ok()).collect()
}

#[test]
fn normal_on_delta_is_these_bytes_at_these_times() {
    let script = script(Scenario::Normal, "delta", true);
    let expected: [(u128, &[u8]); 6] = [
        (0, b": open\n\ndata: {\"role\":\"assistant\"}\n\ndata: {\"delta\":\"\"}\n\n"),
        (350, b"data: {\"delta\":\ndata: \"Hello\"}\n\n"),
        (450, b"data: {\"delta\":\", \"}\n\n"),
        (550, b"data: {\"delta\":\"\xe4"),
        (570, b"\xb8\x96\xe7\x95\x8c!\"}\n\n"),
        (670, b"data: [DONE]\n\n"),
    ];
    assert_eq!(Vec::from_iter(script.pieces.iter().map(|(at, bytes)| (at.as_millis(), &bytes[..]))), expected);
    assert_eq!((script.status, script.content_type, script.close.as_millis()), (200, "text/event-stream", 820));
    assert_eq!(script.headers, [("connection", "close".into())]);
}

#[test]
fn every_script_runs_forwards_and_only_http_error_is_not_200() {
    for (api, stream) in api_names().into_iter().flat_map(|api| [(api, true), (api, false)]) {
        for scenario in Scenario::ALL {
            let script = script(scenario, api, stream);
            assert!(script.pieces.iter().map(|&(at, _)| at).chain([script.close]).is_sorted(), "{api} {scenario}");
            assert_eq!(script.status, if scenario == Scenario::HttpError { 503 } else { 200 }, "{api} {scenario}");
        }
    }
}

#[test]
fn every_normal_stream_is_cut_inside_a_character() {
    for api in api_names() {
        let script = script(Scenario::Normal, api, true);
        let cut = script.pieces.iter().filter(|(_, bytes)| str::from_utf8(bytes).is_err());
        assert_eq!(Vec::from_iter(cut.map(|(at, _)| at.as_millis())), [550, 570], "{api}");
    }
}

#[test]
fn unterminated_is_normal_without_its_terminator() {
    for api in api_names() {
        let terminator = match api {
            "gemini" => "\r\n",
            "gemini-array" => "}]",
            "triton" => "",
            _ => "\n",
        };
        let [normal, cut] = [Scenario::Normal, Scenario::Unterminated].map(|one| joined(&script(one, api, true)));
        assert_eq!(normal.strip_prefix(&cut), Some(terminator), "{api}");
    }
}

#[test]
fn a_json_body_parses_unless_the_scenario_breaks_it() {
    let whole = api_names().into_iter().filter(|&api| api != "delta").map(|api| (api, false));
    for (api, stream) in whole.chain([("gemini-array", true)]) {
        let parses =
            |&scenario: &Scenario| serde_json::from_str::<Value>(&joined(&script(scenario, api, stream))).is_ok();
        let sound: Vec<_> = Scenario::ALL.into_iter().filter(parses).collect();
        assert_eq!(sound, [Scenario::Normal, Scenario::Empty, Scenario::Error, Scenario::HttpError], "{api}");
    }
}

#[tokio::test]
async fn each_api_stops_at_its_own_token_limit_and_reports_the_count() {
    let server = Server::start();
    let gemini = json!({"generationConfig": {"maxOutputTokens": 3}});
    let triton = json!({"parameters": {"max_tokens": 3}, "return_num_output_tokens": true});
    for (path, body, count) in [
        (CHAT, json!({"max_completion_tokens": 3}), "/usage/completion_tokens"),
        ("/prefix/v1/completions?x=1", json!({"max_tokens": 3}), "/usage/completion_tokens"),
        ("/v1/responses", json!({"max_output_tokens": 3}), "/usage/output_tokens"),
        ("/v1/messages", json!({"max_tokens": 3}), "/usage/output_tokens"),
        ("/v1beta/models/m:generateContent", gemini, "/usageMetadata/candidatesTokenCount"),
        ("/api/generate", json!({"stream": false, "options": {"num_predict": 3}}), "/eval_count"),
        (
            "/generate",
            json!({"inputs": "", "parameters": {"max_new_tokens": 3, "details": true}}),
            "/details/generated_tokens",
        ),
        ("/generate", json!({"sampling_params": {"max_new_tokens": 3}}), "/meta_info/completion_tokens"),
        ("/completion", json!({"n_predict": 3}), "/timings/predicted_n"),
        ("/v2/models/m/generate", triton, "/num_output_tokens"),
    ] {
        let reply = server.post(path, body).await;
        assert!(reply.contains("\" the river runs\""), "{path}: {reply}");
        assert_eq!(events(&reply)[0].pointer(count), Some(&json!(3)), "{path}: {reply}");
    }
}

#[tokio::test]
async fn each_api_reports_what_was_cached_unless_the_request_dictates_it() {
    let server = Server::start();
    for (path, count) in [
        (CHAT, "/usage/prompt_tokens_details/cached_tokens"),
        ("/v1/responses", "/usage/input_tokens_details/cached_tokens"),
        ("/v1/messages", "/usage/cache_read_input_tokens"),
        ("/v1beta/models/m:generateContent", "/usageMetadata/cachedContentTokenCount"),
        ("/api/generate", "/prompt_eval_cached_count"),
        ("/generate", "/meta_info/cached_tokens"),
        ("/completion", "/timings/cache_n"),
        ("/v2/chat", "/usage/cached_tokens"),
    ] {
        let mut body = json!({"text": format!("{path:a<200}"), "stream": false});
        let first = server.post(path, body.clone()).await;
        assert_eq!(events(&first)[0].pointer(count).unwrap_or(&json!(0)), 0, "{path}: {first}");
        let second = server.post(path, body.clone()).await;
        assert_eq!(events(&second)[0].pointer(count), Some(&json!(48)), "{path}: {second}");

        body["sim_cached_tokens"] = 6.into();
        let reply = server.post(path, body).await;
        assert_eq!(events(&reply)[0].pointer(count), Some(&json!(6)), "{path}: {reply}");
    }
}

#[tokio::test]
async fn a_new_message_keeps_the_cached_prefix_and_a_new_system_prompt_breaks_it() {
    let server = Server::start();
    for (system, turns, cached) in [("noon", 1, 0), ("noon", 2, 96), ("dusk", 2, 0)] {
        let messages = vec![json!({"role": "user", "content": "x".repeat(400)}); turns];
        let body = json!({"system": system, "messages": messages, "max_tokens": 1, "stream": true});
        let reply = server.post("/v1/messages", body).await;
        assert_eq!(events(&reply)[0]["message"]["usage"]["cache_read_input_tokens"], cached, "{reply}");
    }
}

#[tokio::test]
async fn a_chat_stream_has_usage_and_timings_only_when_asked() {
    let server = Server::start();
    let mut body = json!({"model": "m", "stream": true, "max_tokens": 5, "messages": [{"content": "x".repeat(400)}]});
    assert!(!server.post(CHAT, body.clone()).await.contains("usage"));

    body["stream_options"] = json!({"include_usage": true});
    let reply = server.post(CHAT, body).await;
    let [_role, tokens @ .., finish, usage] = &events(&reply)[..] else { panic!("{reply}") };
    assert_eq!(tokens.len(), 5);
    assert_eq!((&finish["model"], &finish["choices"][0]["finish_reason"]), (&json!("m"), &json!("length")));
    let cached = json!({"cached_tokens": 96});
    assert_eq!(
        usage["usage"],
        json!({"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105, "prompt_tokens_details": cached})
    );
    assert!(usage["metrics"]["mean_itl_ms"].is_number());
    assert!(reply.ends_with("data: [DONE]\n\n"));
}

#[tokio::test]
async fn sglang_repeats_its_text_and_tgi_ends_on_its_last_token() {
    let server = Server::start();
    let sglang = server.post("/generate", json!({"stream": true, "sampling_params": {"max_new_tokens": 2}})).await;
    let texts = Value::from_iter(events(&sglang).iter().map(|event| event["text"].clone()));
    assert_eq!(texts, json!([" the", " the river", " the river"]));

    let tgi = server.post("/generate_stream", json!({"inputs": "", "parameters": {"max_new_tokens": 2}})).await;
    let texts = Value::from_iter(events(&tgi).iter().map(|event| event["generated_text"].clone()));
    assert_eq!(texts, json!([null, " the river"]));
}

#[tokio::test]
async fn requests_queue_in_order_and_a_client_that_leaves_frees_its_slot() {
    let server = Server::start();
    let first = server.occupy_the_slot().await;
    let body = r#"{"stream":true,"max_tokens":1}"#;
    let second = server.send("POST", CHAT, body, None).await;
    let third = server.send("POST", CHAT, body, Some((STALL_HEADER, "1h"))).await;
    let mut fourth = tokio::spawn(text(server.send("POST", CHAT, body, None).await));

    drop(first);
    assert!(text(second).await.ends_with("[DONE]\n\n"));
    assert!(tokio::time::timeout(Duration::from_millis(50), &mut fourth).await.is_err(), "it jumped the queue");
    drop(third);
    assert!(fourth.await.unwrap().ends_with("[DONE]\n\n"));
}

#[tokio::test]
async fn a_header_picks_the_scenario_and_its_script_is_what_is_sent() {
    let server = Server::start();
    let (method, path, body) = example_request("ollama", true);
    for scenario in [Scenario::Unterminated, Scenario::HttpError] {
        let expected = script(scenario, "ollama", true);
        let response = server.send(method, &path, &body, Some((SCENARIO_HEADER, scenario.name()))).await;
        assert_eq!(response.status(), expected.status);
        assert_eq!(response.headers()["content-type"], expected.content_type);
        assert_eq!(text(response).await, joined(&expected));
    }
}

#[tokio::test]
async fn bad_requests_are_refused_with_the_reason() {
    let server = Server::start();
    for (method, path, body, header, status, reason) in [
        ("POST", CHAT, "{", None, 400, "not JSON"),
        ("POST", CHAT, "{}", Some((SCENARIO_HEADER, "nonsense")), 400, SCENARIO_HEADER),
        ("POST", CHAT, "{}", Some((STALL_HEADER, "soon")), 400, STALL_HEADER),
        ("GET", CHAT, "", None, 404, "POST"),
    ] {
        let response = server.send(method, path, body, header).await;
        assert_eq!(response.status(), status);
        assert!(text(response).await.contains(reason), "{reason}");
    }
}

#[tokio::test]
async fn one_connection_serves_a_stream_then_health_and_models() {
    let mut socket = tokio::net::TcpStream::connect(Server::start().address).await.unwrap();
    let requests = "POST /api/chat HTTP/1.1\r\nhost: sim\r\ncontent-length: 2\r\n\r\n{}\
        GET /health HTTP/1.1\r\nhost: sim\r\n\r\n\
        GET /v1/models HTTP/1.1\r\nhost: sim\r\nconnection: close\r\n\r\n";
    socket.write_all(requests.as_bytes()).await.unwrap();
    let mut replies = String::new();
    tokio::time::timeout(PATIENCE, socket.read_to_string(&mut replies)).await.unwrap().unwrap();
    assert_eq!(replies.matches("HTTP/1.1 200 OK").count(), 3);
    assert!(replies.contains(r#""id":"sim""#));
}

#[test]
fn the_command_exits_0_on_a_signal() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut sim = Process::spawn(program().args(["sim", "--listen", "127.0.0.1:0"]));
        sim.logged("listening on http://127.0.0.1:");
        sim.signal(signal);
        assert_eq!(sim.exit_code(), Some(0));
    }
}

#[test]
fn bad_settings_exit_64_and_are_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for (flags, named) in [
        (&[][..], address.as_str()),
        (&["--slots", "0"], "--slots"),
        (&["--token-time", "20"], "--token-time"),
        (&["--scenario", "fine"], "unterminated"),
    ] {
        let message = program().args(["sim", "--listen", &address]).args(flags).run().failure(64);
        assert!(message.contains(named), "{named}");
    }
}
