use std::fs;

use crate::support::*;

/// Runs with an upstream unless `flags` has one, and expects exit status 64.
#[track_caller]
fn refusal(flags: &[&str]) -> String {
    let message = command().env("STREAMGAUGE_UPSTREAM", Upstream::new().url()).args(flags).run().failure(64);
    assert!(message.contains(flags[0]) && !message.contains("listening"), "{flags:?}: {message}");
    message
}

#[test]
fn a_bad_setting_exits_64_and_names_the_flag_and_the_fix() {
    let folder = tempfile::tempdir().unwrap();
    let (empty, config) = (folder.path().to_str().unwrap(), folder.path().join("config.json"));
    fs::write(&config, "{\"vocab_size\": 1}").unwrap();
    let config = config.to_str().unwrap();
    for (flags, fix) in [
        (&["--upstream", "localhost:8000"][..], "http://"),
        (&["--upstream", "ftp://host"], "http://"),
        (&["--upstream", "http://host:99999"], "65535"),
        (&["--upstream", "http://host/?a=b"], "remove"),
        (&["--upstream", "http://127.0.0.1:8800", "--listen", "127.0.0.1:8800"], "itself"),
        (&["--listen", "8800"], "HOST:PORT"),
        (&["--request-timeout", "30"], "30s"),
        (&["--stall-after", "0s"], "above zero"),
        (&["--route", "/a=chatt"], "chat, completions"),
        (&["--route", "stream"], "/stream=delta"),
        (&["--buckets", "ttft=2,1"], "larger"),
        (&["--buckets", "ttft=1s"], "plain number"),
        (&["--buckets", "latency=1"], "ttft_seconds"),
        (&["--slo", "tpot=1s"], "itl=50ms"),
        (&["--host-header", "mine"], "keep, upstream"),
        (&["--threads", "0"], "1..=256"),
        (&["--tokenizer", "/no/such/tokenizer.json"], "a folder with one"),
        (&["--tokenizer", empty], "a folder with one"),
        (&["--tokenizer", config], "not a Hugging Face tokenizer.json"),
        (&["--request-log", "/no/such/folder/log"], "writable folder"),
        (&["--upstream-ca", config, "--upstream", "https://127.0.0.1:1"], "PEM"),
        (&["--upstraem", "x"], "--upstream"),
    ] {
        assert!(refusal(flags).contains(fix), "{flags:?}");
    }
    assert!(command().run().failure(64).contains("--upstream is missing"));
}

#[test]
fn a_password_in_the_url_is_refused_and_not_repeated() {
    assert!(!refusal(&["--upstream", "http://user:SECRET@host"]).contains("SECRET"));
}

#[test]
fn a_port_in_use_is_named() {
    let taken = Upstream::new();
    let address = &taken.url()[7..];
    for flag in ["--listen", "--admin-listen"] {
        assert!(refusal(&[flag, address]).contains(&format!("{address} is already in use")));
    }
}

#[test]
fn a_variable_may_hold_several_values() {
    let upstream = Upstream::new();
    let variables = [
        ("STREAMGAUGE_UPSTREAM", &*upstream.url()),
        ("STREAMGAUGE_ROUTE", "/a=chat; /b=completions\n"),
        ("STREAMGAUGE_ACCEPT_MISSING_DONE", "1"),
    ];
    let gauge = Gauge::spawn(command().envs(variables));
    let answer =
        reply("200 OK", "text/event-stream", "data: {\"choices\":[{\"text\":\"a\",\"finish_reason\":\"stop\"}]}\n\n");
    let record = Rig { gauge, upstream }.exchange(&post("/b?x=1", "{}"), &answer);
    assert_eq!([&record["api"], &record["outcome"]], ["completions", "completed"]);
}

#[test]
fn completions_know_the_flags_and_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = command().args(["completions", shell]).run().success();
        assert!(script.contains("admin-listen") && script.contains("report"), "{shell}");
    }
}

#[test]
fn a_record_names_its_instance_and_scope_and_a_pool_has_no_interruptions() {
    let keys = |rig: &Rig| {
        let record = rig.chat("m", &(content("a") + &usage(1) + DONE));
        serde_json::json!(
            ["instance", "source", "scope", "interrupted_ms", "interrupted_others_ms"].map(|key| &record[key])
        )
    };
    let sidecar = Rig::new(&[]);
    let port = sidecar.gauge.listen.rsplit(':').next().unwrap();
    let instance = format!("{}:{port}", streamgauge::support::net::host_name());
    assert_eq!(keys(&sidecar), serde_json::json!([instance, "proxy", "engine", 0.0, 0.0]));
    let front = Rig::new(&["--instance", "gpu-3", "--scope", "pool"]);
    assert_eq!(keys(&front), serde_json::json!(["gpu-3", "proxy", "pool", null, null]));
}

#[test]
fn an_upstream_that_is_not_named_as_loopback_is_a_pool() {
    // This address leads to the local host too.
    let upstream = Upstream::new();
    let gauge = Gauge::start(&upstream.url().replace("127.0.0.1", "0.0.0.0"), &[]);
    assert_eq!(Rig { gauge, upstream }.chat("m", DONE)["scope"], "pool");
}
