//! Tokenizers from a stand-in for the Hugging Face Hub, and from asking stand-ins for each server.

use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::vocabularies::*;
use crate::support::*;

fn ok(body: Value) -> String {
    reply("200 OK", "application/json", &body.to_string())
}

fn status(status: &str) -> String {
    reply(status, "text/plain", "")
}

fn redirect(location: &str) -> String {
    status(&format!("302 Found\r\nLocation: {location}"))
}

/// A server whose chat says three tokens, with usage if asked, and whose other routes are `routes`.
fn server(routes: impl Fn(&str, Value) -> Option<String> + Send + 'static) -> Mock {
    Mock::new(move |path, body| {
        let usage = if body.contains("include_usage") { usage(4) } else { String::new() };
        let chat = (path == CHAT)
            .then(|| reply("200 OK", "text/event-stream", &format!("{}{usage}{DONE}", content("Hello the river"))));
        chat.or_else(|| routes(path, serde_json::from_str(body).unwrap_or_default()))
            .unwrap_or_else(|| status("404 Not Found"))
    })
}

fn hub() -> Mock {
    Mock::new(
        |path, _| {
            if path == "/org/model/resolve/main/tokenizer.json" { ok(byte_level()) } else { status("404 Not Found") }
        },
    )
}

fn with_hub(upstream: &Mock, hub: &Mock, source: &str) -> Command {
    let mut command = command();
    command
        .args(["--upstream", &upstream.url, "--tokenizer", source])
        .env_remove("HF_HUB_OFFLINE")
        .env("HF_ENDPOINT", &hub.url);
    command
}

fn counted(gauge: &Gauge) -> Value {
    gauge.connect().send(chat_request("m")).message();
    gauge.record()["tokenizer_tokens"].clone()
}

#[test]
fn a_download_follows_redirects_keeps_its_token_at_home_and_is_kept() {
    let storage = Mock::new(|_, _| ok(byte_level()));
    let blob = format!("{}/blob?signed", storage.url);
    let hub = Mock::new(move |path, _| if path == "/moved" { redirect(&blob) } else { redirect("/moved") });
    let (upstream, home) = (server(|_, _| None), tempfile::tempdir().unwrap());
    let mut command = with_hub(&upstream, &hub, "org/model");
    command.env("HF_TOKEN", "hf_SECRET").env("HF_HOME", home.path());
    assert_eq!(counted(&Gauge::spawn(&mut command)), 3);
    assert_eq!(counted(&Gauge::spawn(command.env("HF_HUB_OFFLINE", "1"))), 3);
    assert_eq!(
        [hub.requests_with("Bearer hf_SECRET"), storage.requests_with("GET"), storage.requests_with("SECRET")],
        [2, 1, 0]
    );
}

#[test]
fn the_local_cache_comes_first() {
    let (upstream, hub, home) = (server(|_, _| None), hub(), tempfile::tempdir().unwrap());
    let repository = home.path().join("hub/models--org--model");
    for (file, text) in [("refs/main", "abc".into()), ("snapshots/abc/tokenizer.json", byte_level().to_string())] {
        fs::create_dir_all(repository.join(file).parent().unwrap()).unwrap();
        fs::write(repository.join(file), text).unwrap();
    }
    assert_eq!(counted(&Gauge::spawn(with_hub(&upstream, &hub, "org/model").env("HF_HOME", home.path()))), 3);
    assert_eq!(hub.requests_with("GET"), 0);
}

#[test]
fn a_wrong_id_stops_the_start_but_a_hub_that_is_down_does_not() {
    let upstream = server(|_, _| None);
    let output = with_hub(&upstream, &hub(), "org/typo").output().unwrap();
    assert!(output.status.code() == Some(64) && String::from_utf8(output.stderr).unwrap().contains("404"));

    let up = Arc::new(AtomicBool::new(false));
    let is_up = up.clone();
    let hub = Mock::new(move |_, _| if is_up.load(Relaxed) { ok(byte_level()) } else { status("503 Busy") });
    let gauge = Gauge::spawn(&mut with_hub(&upstream, &hub, "org/model"));
    assert_eq!(counted(&gauge), Value::Null);
    up.store(true, Relaxed);
    gauge.logged("counting tokens");
    assert_eq!(counted(&gauge), 3);
}

fn models(owner: &str, more: Value) -> Option<String> {
    Some(ok(json!({"data": [{"id": "m", "owned_by": owner, "root": more}]})))
}

#[test]
fn auto_loads_the_tokenizer_that_the_server_names() {
    let mounted = folder(&byte_level());
    let path = json!(mounted.path());
    let lora = json!({"data": [{"id": "base", "owned_by": "vllm", "root": "org/model"}, {"id": "m", "owned_by": "vllm", "root": "/lora", "parent": "base"}]});
    for upstream in [
        server(|route, _| if route == "/v1/models" { models("vllm", json!("org/model")) } else { None }),
        server(move |route, _| (route == "/v1/models").then(|| ok(lora.clone()))),
        server(move |route, _| {
            if route == "/model_info" {
                Some(ok(json!({"tokenizer_path": path})))
            } else {
                models("sglang", json!("m"))
            }
        }),
        server(|route, _| (route == "/info").then(|| ok(json!({"model_id": "org/model"})))),
    ] {
        assert_eq!(counted(&Gauge::spawn(&mut with_hub(&upstream, &hub(), "auto"))), 3);
        assert_eq!(upstream.requests_with("/tokenize"), 0);
    }
}

#[test]
fn auto_falls_back_on_the_tokenize_route_and_asks_only_when_usage_is_missing() {
    let words = |text: &Value| {
        vec![json!({"start": 0, "stop": 1}); text.as_str().unwrap_or_default().split_whitespace().count()]
    };
    for (owner, field) in [("vllm", "prompt"), ("llamacpp", "content"), ("tgi", "inputs")] {
        let upstream = server(move |route, body| match route {
            "/v1/models" => models(owner, json!("/not/mounted")),
            "/tokenize" if owner == "tgi" => {
                Some(ok(json!([vec![json!({"start": 0, "stop": 0})], words(&body[field])].concat())))
            }
            "/tokenize" => Some(ok(json!({"tokens": words(&body[field])}))),
            _ => None,
        });
        let gauge = Gauge::spawn(with_hub(&upstream, &hub(), "auto").env("STREAMGAUGE_TOKENIZER_KEY", "k"));
        assert_eq!(counted(&gauge), 3, "{owner}");
        gauge.connect().send(post(CHAT, r#"{"model":"m","stream_options":{"include_usage":true}}"#)).message();
        assert_eq!(gauge.record()["output_tokens"], 4);
        assert_eq!(upstream.requests_with("the river"), 1);
        assert_eq!(upstream.requests_with("Bearer k"), upstream.requests_with("HTTP/1.1") - 2);
    }
}

#[test]
fn auto_waits_for_a_late_ollama_and_builds_its_vocabulary() {
    let up = Arc::new(AtomicBool::new(false));
    let is_up = up.clone();
    let upstream = server(move |route, body| match route {
        _ if !is_up.load(Relaxed) => Some(status("503 Loading")),
        "/v1/models" => models("library", Value::Null),
        "/api/show" if body == json!({"model": "m", "verbose": true}) => {
            let (tokens, merges) = tokens_and_merges('Ġ');
            let info = json!({"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "qwen2", "tokenizer.ggml.tokens": tokens, "tokenizer.ggml.merges": merges});
            Some(ok(json!({"model_info": info})))
        }
        _ => None,
    });
    let gauge = Gauge::spawn(&mut with_hub(&upstream, &hub(), "auto"));
    eventually("a first try", || upstream.requests_with("/v1/models") > 0);
    up.store(true, Relaxed);
    gauge.logged("counting tokens with Ollama's vocabulary");
    assert_eq!(counted(&gauge), 3);
}

#[test]
fn auto_says_so_when_the_server_offers_nothing_and_asks_again() {
    let up = Arc::new(AtomicBool::new(false));
    let is_up = up.clone();
    let upstream = server(move |_, _| {
        Some(if is_up.load(Relaxed) { ok(json!({"tokens": [1, 2, 3]})) } else { status("500 Oops") })
    });
    let gauge = Gauge::spawn(&mut with_hub(&upstream, &hub(), "auto"));
    assert_eq!(counted(&gauge), Value::Null);
    gauge.logged("can't get a tokenizer for \"m\"");
    up.store(true, Relaxed);
    gauge.logged("counting tokens");
    assert_eq!(counted(&gauge), 3);
}
