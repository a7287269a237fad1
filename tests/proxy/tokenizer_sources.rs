//! Tokenizers from a stand-in for the Hugging Face Hub, and from asking stand-ins for each server.

use std::fs;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use rustix::process::Signal;
use serde_json::{Value, json};
use streamgauge::tools::sim;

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
fn server(routes: impl Fn(&str, Value) -> Option<String> + Send + Sync + 'static) -> Mock {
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
    let storage = Mock::new(|path, _| if path == "/file" { ok(byte_level()) } else { redirect("file") });
    let blob = format!("{}/blob?signed", storage.url);
    let hub = Mock::new(move |path, _| if path == "/moved" { redirect(&blob) } else { redirect("/moved") });
    let (upstream, home) = (server(|_, _| None), tempfile::tempdir().unwrap());
    let mut command = with_hub(&upstream, &hub, "org/model");
    command.env("HF_TOKEN", "hf_SECRET").env("HF_HOME", home.path());
    assert_eq!(counted(&Gauge::spawn(&mut command)), 3);
    assert_eq!(counted(&Gauge::spawn(command.env("HF_HUB_OFFLINE", "1"))), 3);
    assert_eq!(
        [hub.requests_with("Bearer hf_SECRET"), storage.requests_with("GET"), storage.requests_with("SECRET")],
        [3, 2, 0]
    );
}

fn write(file: &Path, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
}

fn failures(gauge: &Gauge) -> u64 {
    let scrape = gauge.scrape();
    let value = scrape.lines().find_map(|line| line.strip_prefix("streamgauge_tokenizer_load_failures_total "));
    value.unwrap().parse().unwrap()
}

#[test]
fn the_local_cache_comes_first_and_gives_only_the_revision_that_is_meant() {
    let good = byte_level().to_string();
    // This one takes any text for one token.
    let other = json!({"model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}}).to_string();
    for (source, reference, snapshots, downloads) in [
        ("org/model", Some("main"), vec![("abc", &good), ("def", &other)], 0),
        ("org/model@refs/pr/1", Some("refs/pr/1"), vec![("abc", &good), ("def", &other)], 0),
        ("org/model@def", Some("main"), vec![("abc", &other), ("def", &good)], 0),
        ("org/model", None, vec![("def", &good)], 0),
        ("org/model", None, vec![("abc", &other), ("def", &other)], 1),
        ("org/model@v2", Some("main"), vec![("abc", &other)], 1),
    ] {
        let (upstream, hub, home) =
            (server(|_, _| None), Mock::new(|_, _| ok(byte_level())), tempfile::tempdir().unwrap());
        let repository = home.path().join("hub/models--org--model");
        if let Some(reference) = reference {
            write(&repository.join("refs").join(reference), "abc");
        }
        for (commit, tokenizer) in snapshots {
            write(&repository.join("snapshots").join(commit).join("tokenizer.json"), tokenizer);
        }
        assert_eq!(
            counted(&Gauge::spawn(with_hub(&upstream, &hub, source).env("HF_HOME", home.path()))),
            3,
            "{source}"
        );
        assert_eq!(hub.requests_with("GET"), downloads, "{source}");
    }
}

#[test]
fn each_revision_is_downloaded_and_kept_apart() {
    let (upstream, hub, home) = (server(|_, _| None), Mock::new(|_, _| ok(byte_level())), tempfile::tempdir().unwrap());
    for source in ["org/model", "org/model@refs/pr/1", "org/model@refs/pr/1"] {
        assert_eq!(counted(&Gauge::spawn(with_hub(&upstream, &hub, source).env("HF_HOME", home.path()))), 3);
    }
    assert_eq!([hub.requests_with("GET"), hub.requests_with("/resolve/refs%2Fpr%2F1/tokenizer.json")], [2, 1]);
}

#[test]
fn a_hub_that_refuses_is_warned_of_counted_and_asked_again() {
    for (refusal, fix) in [
        (status("401 Unauthorized"), "HF_TOKEN"),
        (status("403 Forbidden"), "HF_TOKEN"),
        (status("404 Not Found"), "--tokenizer auto"),
        (status("503 Busy"), "HF_ENDPOINT"),
        (reply("200 OK", "text/html", "<html>Sign in</html>"), "a web page"),
    ] {
        let up = Arc::new(AtomicBool::new(false));
        let is_up = up.clone();
        let hub = Mock::new(move |_, _| if is_up.load(Relaxed) { ok(byte_level()) } else { refusal.clone() });
        let gauge = Gauge::spawn(&mut with_hub(&server(|_, _| None), &hub, "org/model"));
        gauge.logged(fix);
        assert!(failures(&gauge) > 0);
        gauge.connect().send(post(CHAT, r#"{"model":"m","stream_options":{"include_usage":true}}"#)).message();
        let record = gauge.record();
        assert_eq!([&record["output_tokens"], &record["tokenizer_tokens"]], [&json!(4), &Value::Null]);
        up.store(true, Relaxed);
        gauge.logged("counting tokens");
        assert_eq!(counted(&gauge), 3);
    }
}

#[test]
fn a_hub_that_hangs_holds_up_no_port_record_or_other_tokenizer() {
    let (upstream, silent_hub, local) = (server(|_, _| None), Upstream::new(), folder(&byte_level()));
    let mut command = command();
    command.args(["--upstream", &upstream.url, "--tokenizer-optional", "--tokenizer", "org/model", "--tokenizer"]);
    command.arg(format!("local={}", local.path().display()));
    let gauge = Gauge::spawn(command.env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", silent_hub.url()));
    gauge.connect().send(chat_request("local")).message();
    assert_eq!(gauge.record()["tokenizer_tokens"], 3);
    assert_eq!(counted(&gauge), Value::Null);
    gauge.logged("still getting the tokenizer \"org/model\"");
}

#[test]
fn an_optional_file_and_a_shared_cache_may_be_filled_later() {
    let (upstream, volume) = (server(|_, _| None), tempfile::tempdir().unwrap());
    let json = byte_level().to_string();
    let late = format!("={}/run=1", volume.path().display());
    for (source, file, cause) in [
        (late.as_str(), "run=1/tokenizer.json", "can't read"),
        ("org/model", "hub/models--org--model/snapshots/abc/tokenizer.json", "not in the Hugging Face cache"),
    ] {
        let flags = ["--upstream", &upstream.url, "--tokenizer-optional", "--tokenizer", source];
        let gauge = Gauge::spawn(command().args(flags).env("HF_HOME", volume.path()));
        gauge.logged(cause);
        write(&volume.path().join(file), &json[..json.len() / 2]);
        gauge.logged("not a Hugging Face tokenizer.json");
        assert_eq!(counted(&gauge), Value::Null);
        write(&volume.path().join(file), &json);
        gauge.logged("counting tokens");
        assert_eq!(counted(&gauge), 3);
    }
}

#[test]
fn a_path_may_hold_an_equals_sign() {
    let (upstream, volume) = (server(|_, _| None), tempfile::tempdir().unwrap());
    let file = volume.path().join("lr=0.1/tokenizer.json");
    write(&file, &byte_level().to_string());
    for source in [file.display().to_string(), format!("m={}", file.display())] {
        assert_eq!(counted(&Gauge::start(&upstream.url, &["--tokenizer", &source])), 3);
    }
}

#[test]
fn a_signal_ends_a_start_that_waits_for_a_file() {
    let mut command = command();
    command.args(["--upstream", "http://127.0.0.1:1", "--tokenizer", "/dev/stdin"]);
    let mut child = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    // This is more than a pipe holds, so the write returns only once the file is being read.
    io::Write::write_all(child.stdin.as_mut().unwrap(), &vec![b' '; 1 << 20]).unwrap();
    let _still_open = child.stdin.take();
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn only_the_hub_is_reached_through_a_proxy() {
    let (upstream, hub) = (server(|route, _| (route == "/info").then(|| ok(json!({"model_id": "org/model"})))), hub());
    let proxy = Mock::new(|_, _| ok(byte_level()));
    let mut command = with_hub(&upstream, &hub, "auto");
    command.env("ALL_PROXY", proxy.url.replace("//", "//a:b@"));
    assert_eq!(counted(&Gauge::spawn(&mut command)), 3);
    assert_eq!(
        [proxy.requests_with(&format!("GET {}/org/model/", hub.url)), proxy.requests_with("Basic YTpi")],
        [1, 1]
    );
    assert_eq!(counted(&Gauge::spawn(command.env("NO_PROXY", "127.0.0.0/8"))), 3);
    assert_eq!([proxy.requests_with("HTTP/1.1"), hub.requests_with("GET /org/model/")], [1, 1]);
}

#[test]
fn a_socks_proxy_is_refused_and_not_bypassed() {
    let (upstream, hub, proxy) = (server(|_, _| None), hub(), hub());
    let mut command = with_hub(&upstream, &hub, "org/model");
    Gauge::spawn(command.env("ALL_PROXY", proxy.url.replace("http", "socks5"))).logged("a SOCKS proxy can't be used");
    assert_eq!(hub.requests_with("GET"), 0);
}

#[test]
fn an_https_hub_is_reached_through_a_tunnel() {
    let (upstream, hub) = (server(|_, _| None), hub());
    let front = Terminator::new(&hub.url, "hub.invalid", "http/1.1");
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = with_hub(&upstream, &hub, "org/model");
    command.env("HF_ENDPOINT", "https://hub.invalid").env("SSL_CERT_FILE", front.certificate_path());
    command.env("https_proxy", format!("http://a:b@{}", proxy.local_addr().unwrap())).env("HF_TOKEN", "hf_SECRET");
    let gauge = Gauge::spawn(&mut command);

    let client = proxy.accept().unwrap().0;
    let mut peer = Peer::new(client.try_clone().unwrap());
    let head = peer.message().0;
    assert!(head.starts_with("CONNECT hub.invalid:443 ") && head.contains("Basic YTpi") && !head.contains("SECRET"));
    peer.send("HTTP/1.1 200 OK\r\n\r\n");
    let server = TcpStream::connect(front.url.trim_start_matches("https://")).unwrap();
    for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
        thread::spawn(move || io::copy(&mut from, &mut to));
    }
    gauge.logged("counting tokens");
    assert_eq!([hub.requests_with("Bearer hf_SECRET"), hub.requests_with("Basic")], [1, 0]);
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
        assert_eq!(upstream.requests_with("the river"), 0);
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
fn auto_says_why_the_server_has_to_count_when_the_hub_refuses() {
    let upstream = server(|route, _| match route {
        "/v1/models" => models("vllm", json!("org/no-such-file")),
        _ => Some(ok(json!({"tokens": [1, 2, 3]}))),
    });
    let gauge = Gauge::spawn(&mut with_hub(&upstream, &hub(), "auto"));
    assert_eq!(counted(&gauge), 3);
    gauge.logged("answered 404");
    assert_eq!(failures(&gauge), 1);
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

/// A proxy with no `--tokenizer`.
fn by_default(upstream: &Mock) -> Command {
    let mut command = command();
    command.args(["--upstream", &upstream.url]).env_remove("STREAMGAUGE_TOKENIZER").env_remove("HF_HUB_OFFLINE");
    command
}

fn output_tokens(gauge: &Gauge, model: &str) -> Value {
    gauge.connect().send(chat_request(model)).message();
    gauge.record()["output_tokens"].clone()
}

/// How many requests were the proxy's own.
fn questions(upstream: &Mock) -> usize {
    upstream.requests_with("HTTP/1.1") - upstream.requests_with(CHAT)
}

/// vLLM's answer at `/tokenize`, with a token for each word.
fn tokenized(body: &Value) -> Option<String> {
    Some(ok(json!({"tokens": vec![1; body["prompt"].as_str()?.split_whitespace().count()]})))
}

#[test]
fn by_default_nothing_is_asked_until_a_complete_reply_lacks_a_count_and_that_one_is_counted() {
    let upstream = server(|route, body| match route {
        "/v1/models" => models("vllm", json!("org/model")),
        "/tokenize" => tokenized(&body),
        "/cut/chat/completions" => Some(reply("200 OK", "text/event-stream", &content("Hello"))),
        _ => None,
    });
    let hub = hub();
    let gauge = Gauge::spawn(by_default(&upstream).env("HF_ENDPOINT", &hub.url));
    let with_usage = post(CHAT, r#"{"model":"m","stream":true,"stream_options":{"include_usage":true}}"#);
    for _ in 0..30 {
        gauge.connect().send(&with_usage).message();
        assert_eq!(gauge.record()["output_tokens"], 4);
    }
    gauge.connect().send(post("/cut/chat/completions", r#"{"model":"m","stream":true}"#)).message();
    assert_eq!(gauge.record()["outcome"], "incomplete");
    assert_eq!(upstream.take_requests().len(), 31);

    assert_eq!(output_tokens(&gauge, "m"), 3);
    let asked = questions(&upstream);
    gauge.connect().send(&with_usage).message();
    assert_eq!(gauge.record()["token_source"], "usage");
    assert_eq!([questions(&upstream), hub.requests_with("GET"), failures(&gauge) as usize], [asked, 0, 0]);
}

#[test]
fn by_default_the_named_folder_counts_unless_the_server_counts_otherwise() {
    let mounted = folder(&byte_level());
    for (has_route, way) in [(false, "the tokenizer of"), (true, "the server's /tokenize")] {
        let path = json!(mounted.path());
        let upstream = server(move |route, body| match route {
            "/v1/models" => models("vllm", path.clone()),
            "/tokenize" if has_route => tokenized(&body),
            _ => None,
        });
        let gauge = Gauge::spawn(&mut by_default(&upstream));
        assert_eq!(output_tokens(&gauge, "m"), 3);
        gauge.logged(&format!("counting tokens with {way}"));
    }
}

#[test]
fn by_default_a_key_that_guards_only_the_list_of_models_is_not_needed() {
    let upstream = server(|route, body| if route == "/tokenize" { tokenized(&body) } else { Some(status("401 No")) });
    assert_eq!(output_tokens(&Gauge::spawn(&mut by_default(&upstream)), "m"), 3);
}

#[test]
fn by_default_a_server_that_can_not_count_is_left_alone_whatever_the_models_name() {
    let (elsewhere, mounted) = (Mock::new(|_, _| ok(json!({"tokens": [1]}))), folder(&byte_level()));
    let page = reply("200 OK", "text/html", "<html>");
    for answer in [status("404 No"), status("401 No"), status("501 No"), page, redirect(&elsewhere.url)] {
        let upstream = server(move |_, _| Some(answer.clone()));
        let gauge = Gauge::spawn(&mut by_default(&upstream));
        assert_eq!(output_tokens(&gauge, mounted.path().to_str().unwrap()), Value::Null);
        gauge.logged("won't ask again");
        let for_one_model = questions(&upstream);
        assert_eq!(output_tokens(&gauge, mounted.path().to_str().unwrap()), Value::Null);
        assert_eq!(questions(&upstream), for_one_model);

        for number in 0..10 {
            assert_eq!(output_tokens(&gauge, &format!("m{number}")), Value::Null);
        }
        gauge.logged("or any other model");
        assert_eq!([questions(&upstream), upstream.requests_with("the river")], [3 * for_one_model, 0]);
        assert_eq!(gauge.metric("output_tokens_total", &[]), None);
    }
    assert_eq!(elsewhere.requests_with("HTTP/1.1"), 0);
}

#[test]
fn by_default_a_server_that_fails_for_a_while_is_asked_again() {
    let up = Arc::new(AtomicBool::new(false));
    let is_up = up.clone();
    let upstream = server(move |_, body| if is_up.load(Relaxed) { tokenized(&body) } else { Some(status("503 Busy")) });
    let gauge = Gauge::spawn(&mut by_default(&upstream));
    for _ in 0..2 {
        let failed = failures(&gauge);
        eventually("a pause", || output_tokens(&gauge, "m").is_null() && failures(&gauge) > failed);
        up.store(true, Relaxed);
        eventually("a count", || output_tokens(&gauge, "m") == 3);
        up.store(false, Relaxed);
    }
}

#[test]
fn by_default_no_model_is_swapped_in_for_a_count() {
    let swapping =
        server(|route, body| if route == "/v1/models" { models("llama-swap", Value::Null) } else { tokenized(&body) });
    assert_eq!(output_tokens(&Gauge::spawn(&mut by_default(&swapping)), "m"), Value::Null);
    assert_eq!(swapping.requests_with("/tokenize"), 0);

    let router = server(|route, body| match route {
        "/v1/models" => Some(ok(json!({"data": [{"id": "m", "owned_by": "llamacpp", "status": {"value": "loaded"}}]}))),
        _ => tokenized(&body),
    });
    assert_eq!(output_tokens(&Gauge::spawn(&mut by_default(&router)), "m"), 3);
    assert_eq!(router.requests_with("/tokenize"), router.requests_with("/tokenize?autoload=false"));
}

#[test]
fn by_default_no_model_is_named_to_a_server_that_may_swap_them() {
    for (answer, calls) in [("503 Busy", 0), ("401 No", 2), ("404 No", 2)] {
        let upstream = server(move |route, body| match route {
            "/v1/models" => Some(status(answer)),
            "/tokenize" if body["model"].is_null() => tokenized(&body),
            _ => None,
        });
        let tokens = output_tokens(&Gauge::spawn(&mut by_default(&upstream)), "m");
        assert_eq!((upstream.requests_with("/tokenize"), tokens.is_number()), (calls, calls > 0), "{answer}");
    }
}

#[test]
fn by_default_each_model_of_a_gateway_is_tried() {
    let upstream = server(|route, body| match route {
        "/v1/models" => Some(ok(json!({"data": (["a", "b", "c", "local"].map(|id| json!({"id": id})))}))),
        "/tokenize" if body["model"] == "local" => tokenized(&body),
        _ => None,
    });
    let gauge = Gauge::spawn(&mut by_default(&upstream));
    assert!(["a", "b", "c"].iter().all(|model| output_tokens(&gauge, model).is_null()));
    gauge.logged("won't tokenize for this model");
    assert_eq!(output_tokens(&gauge, "local"), 3);
}

#[test]
fn by_default_the_simulated_server_counts_its_own_replies() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let url = runtime.block_on(async { sim::spawn(sim::SimSettings::default()).unwrap() });
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    let gauge = Gauge::start(&url, &["--tokenizer", "server"]);
    gauge.connect().send(post(CHAT, r#"{"model":"sim","stream":true,"max_tokens":5}"#)).message();
    let record = gauge.record();
    assert_eq!([&record["output_tokens"], &record["token_source"]], [&json!(5), &json!("tokenizer")]);
}

#[test]
fn by_default_each_design_of_ollamas_is_built_and_many_models_share_one() {
    let (byte_tokens, merges) = tokens_and_merges('Ġ');
    let pieces = tokens_and_merges('▁').0;
    let scores: Vec<_> = (0..pieces.len()).map(|id| -(id as f64)).collect();
    for info in [
        json!({"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "new", "tokenizer.ggml.tokens": byte_tokens, "tokenizer.ggml.merges": merges}),
        json!({"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": pieces, "tokenizer.ggml.scores": scores}),
    ] {
        let upstream = server(move |route, _| (route == "/api/show").then(|| ok(json!({"model_info": info}))));
        let gauge = Gauge::spawn(&mut by_default(&upstream));
        for number in 0..12 {
            assert_eq!(output_tokens(&gauge, &format!("m{number}")), 3);
        }
    }
}

#[test]
fn by_default_an_answer_that_is_larger_than_any_vocabulary_is_not_read_to_its_end() {
    let rig = Rig::new(&["--tokenizer", "server"]);
    rig.pass(&chat_request("m"), &reply("200 OK", "text/event-stream", &(content("Hello") + DONE)));
    loop {
        let mut asked = rig.upstream.accept();
        if asked.message().0.starts_with("POST /api/show ") {
            asked.send("HTTP/1.1 200 OK\r\n\r\n");
            assert!(io::copy(&mut io::repeat(b' '), asked.0.get_mut()).is_err());
            break;
        }
        asked.send(status("404 Not Found"));
    }
    rig.gauge.logged("won't ask again: the upstream's answer at /api/show is over");
}

#[test]
fn by_default_a_record_that_waits_for_the_server_is_written_at_the_exit() {
    let rig = Rig::new(&["--tokenizer", "server"]);
    rig.pass(&chat_request("m"), &reply("200 OK", "text/event-stream", &(content("Hello") + DONE)));
    let mut unanswered = rig.upstream.accept();
    assert!(unanswered.message().0.starts_with("GET /v1/models "));
    assert_eq!(rig.gauge.stop().0.len(), 1);
}

#[test]
fn a_setting_for_one_model_leaves_the_default_to_the_others() {
    let upstream = server(|_, body| tokenized(&body));
    let gauge = Gauge::spawn(by_default(&upstream).args(["--tokenizer", "private=none"]));
    assert_eq!((output_tokens(&gauge, "private"), questions(&upstream)), (Value::Null, 0));
    assert_eq!(output_tokens(&gauge, "m"), 3);
}

#[test]
fn the_counter_rises_during_a_reply_that_the_server_will_tokenize() {
    let rig = Rig::new(&["--tokenizer", "server"]);
    let answer = |response: &dyn Fn(&Value) -> Option<String>| {
        let mut asked = rig.upstream.accept();
        let body = serde_json::from_slice(&asked.message().1).unwrap_or_default();
        asked.send(response(&body).unwrap());
    };
    rig.pass(&chat_request("m"), &reply("200 OK", "text/event-stream", &(content("Hello") + DONE)));
    answer(&|_| models("llamacpp", Value::Null));
    answer(&tokenized);
    answer(&tokenized);
    rig.gauge.expect("output_tokens_total", &[], 1);

    let (_client, mut server) = rig.send(&chat_request("m"));
    server.send(SSE_HEAD).chunk(content(&" river".repeat(40)));
    rig.gauge.expect("output_tokens_total", &[], 41);
    server.chunk(content(" runs")).chunk(DONE).chunk("");
    drop(server);
    answer(&tokenized);
    rig.gauge.expect("output_tokens_total", &[], 42);
}
