//! What passes through us stays private, and what we do repeat stays text.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use streamgauge::tools::sim::{Scenario, api_names, example_request};

use crate::support::*;

const MARK: &str = "s3cr3t";

/// All that the admin port shows.
fn published(gauge: &Gauge) -> String {
    let formats = ["text/plain", "application/openmetrics-text", PROTOBUF].map(|format| ("/metrics", format));
    let pages = formats.into_iter().chain([("/", "*/*"), ("/page.json", "*/*")]);
    pages.map(|(path, format)| String::from_utf8_lossy(&gauge.admin_get(path, format).1).into_owned()).collect()
}

fn marked_request(api: &str, stream: bool) -> String {
    let (method, target, body) = example_request(api, stream);
    let joint = if target.contains('?') { '&' } else { '?' };
    let url = format!("http://user:{MARK}@front{target}{joint}key={MARK}");
    let headers = ["Authorization", "X-Api-Key", "Cookie", "Referer", "traceparent", "tracestate"];
    let headers = headers.map(|name| format!("{name}: {MARK}\r\n")).concat() + "Connection: close\r\n";
    post(&url, &body.replace("hello", MARK)).replacen("POST", method, 1).replacen("Host:", &(headers + "Host:"), 1)
}

#[test]
fn nothing_marked_in_any_api_or_failure_reaches_a_log_metric_record_or_page() {
    let (upstream, tokenizer) = (Upstream::new(), vocabularies::folder(&vocabularies::byte_level()));
    let mut command = command();
    command
        .env("STREAMGAUGE_LOG_LEVEL", "debug")
        .env("RUST_LOG", "trace")
        .env("RUST_BACKTRACE", "full")
        .env("HF_TOKEN", MARK);
    command.args(["--upstream", &upstream.url(), "--route", "/stream=delta", "--tokenizer-key", MARK]);
    let rig = Rig { gauge: Gauge::spawn(command.arg("--tokenizer").arg(tokenizer.path())), upstream };

    let (mut shown, mut marked_replies) = (String::new(), 0);
    for (api, stream) in api_names().into_iter().flat_map(|api| [(api, true), (api, false)]) {
        let (method, target, prompt) = example_request(api, stream);
        let mut answers = Scenario::ALL
            .map(|scenario| {
                let script = scenario.script(method, &target, prompt.as_bytes()).unwrap();
                let body = script.body();
                let texts = ["Hello", "simulated failure", "not json"];
                let body = texts.iter().fold(String::from_utf8(body).unwrap(), |body, text| body.replace(text, MARK));
                marked_replies += usize::from(body.contains(MARK));
                reply(&format!("{} {MARK}\r\nSet-Cookie: {MARK}", script.status), script.content_type, &body)
            })
            .to_vec();
        answers.extend([
            reply("200 OK", "application/json", &json!({MARK: MARK}).to_string()),
            reply("200 OK", &format!("multipart/mixed; name={MARK}"), MARK),
            reply("200 OK\r\nContent-Encoding: gzip", "text/event-stream", &MARK.repeat(9)),
            format!("{SSE_HEAD}{MARK}\r\n"),
            format!("{MARK}\r\n\r\n"),
            String::new(),
        ]);
        for answer in answers {
            let (mut client, mut server) = rig.send(&marked_request(api, stream));
            server.send(answer);
            drop(server);
            client.rest();
        }
        // The page shows open requests, and only the latest of the others.
        let _open = rig.send(&marked_request(api, stream));
        shown += &String::from_utf8(rig.gauge.admin_get("/page.json", "*/*").1).unwrap();
    }
    shown += &published(&rig.gauge);
    let (records, log) = rig.gauge.stop();
    shown += &(records.join("\n") + &log);

    assert!(marked_replies > 100);
    for outcome in ["completed", "incomplete", "stream_error", "malformed", "upstream_error", "cancelled", "unmeasured"]
    {
        assert!(shown.contains(&format!("\"outcome\":\"{outcome}\"")), "{outcome}");
    }
    assert_eq!(shown.lines().find(|line| line.contains(MARK)), None);
}

/// Plays a conversation with a changed prompt, a retry and a skipped turn. Returns its records and all that was shown.
fn play_a_marked_conversation() -> (Vec<Value>, String) {
    let (upstream, collector) = (Upstream::new(), Collector::new([]));
    let mut command = command();
    command.args(["--upstream", &upstream.url(), "--log-level", "debug", "--instance", "one"]);
    let rig = Rig { gauge: Gauge::spawn(command.args(["--otlp-endpoint", &collector.url])), upstream };
    let answer = reply("200 OK", "text/event-stream", &[content(MARK), usage(1), DONE.into()].concat());
    let play = |(time, turn)| rig.exchange(&chat_turn(&format!("{time} {MARK}"), MARK, turn), &answer);
    let records = [("noon", 0), ("noon", 1), ("dusk", 2), ("dusk", 2), ("dusk", 5)].map(play);
    rig.gauge.expect("requests_total", &[], 5);

    let scrape = rig.gauge.scrape();
    let mut shown: String = scrape.split_inclusive('\n').filter(|line| !line.starts_with("process_")).collect();
    shown += &String::from_utf8(rig.gauge.admin_get("/page.json", "*/*").1).unwrap();
    shown += &(json!(records).to_string() + &rig.gauge.stop().1);
    let spans = collector.spans();
    assert_eq!(spans.len(), records.len());
    shown.extend(spans.iter().map(|span| format!("{} {:?}", span.name, span.attributes)));
    assert!(collector.exports("").iter().all(|export| !String::from_utf8_lossy(&export.message).contains(MARK)));
    (records.into(), shown)
}

#[test]
fn following_a_conversation_shows_no_word_and_no_hash_of_it() {
    let runs = [play_a_marked_conversation(), play_a_marked_conversation()];
    let mut all_ids = BTreeSet::new();
    for (records, shown) in &runs {
        let misses = Value::from_iter(records.iter().map(|record| record["cache_miss"].clone()));
        assert_eq!(misses, json!([null, null, "prompt_changed", null, "served_elsewhere"]));
        assert_eq!(shown.lines().find(|line| line.contains(MARK)), None);

        // A hash would show as a long number, in decimal or in hex. The only such numbers are the requests' ids.
        let words = shown.split(|character: char| !character.is_ascii_alphanumeric() && character != '.');
        let words = words.map(|word| word.trim_end_matches('.').trim_start_matches("0x"));
        let long_numbers = words.filter(|word| word.len() >= 14 && word.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let ids: BTreeSet<_> = records.iter().map(|record| record["id"].as_str().unwrap()).collect();
        assert_eq!(long_numbers.collect::<BTreeSet<_>>(), ids);
        all_ids.extend(ids);
    }
    // Nor is an id a hash, since the same prompt never gets the same one, in one process or in two.
    assert_eq!(all_ids.len(), 10);
}

#[test]
fn a_deadline_and_the_servers_tokenizer_reveal_nothing_either() {
    let server = Mock::new(|path, _| match path {
        "/v1/models" => reply("200 OK", "application/json", r#"{"data":[{"id":"m","owned_by":"llamacpp"}]}"#),
        CHAT => reply("200 OK", "text/event-stream", &format!("{}{DONE}", content(MARK))),
        _ => reply("500 Oops", "application/json", &json!({"error": MARK}).to_string()),
    });
    let counting = Gauge::start(&server.url, &["--tokenizer", "auto", "--tokenizer-key", MARK]);
    counting.connect().send(chat_request("m")).message();
    let silent = Upstream::new();
    let waiting = Gauge::start(&silent.url(), &["--request-timeout", "100ms"]);
    let answer = waiting.connect().send(marked_request("chat", true)).message();
    assert!(answer.0.contains("504") && !String::from_utf8(answer.1).unwrap().contains(MARK));
    assert!(server.requests_with(MARK) > 0);
    for gauge in [counting, waiting] {
        let shown = gauge.record().to_string() + &published(&gauge) + &gauge.stop().1;
        assert_eq!(shown.lines().find(|line| line.contains(MARK)), None);
    }
}

#[test]
fn no_command_repeats_a_password_or_a_key_in_a_url() {
    let server = Mock::new(|_, _| reply("401 No", "text/plain", "no"));
    let with_password = server.url.replace("//", &format!("//user:{MARK}@"));
    for url in [with_password, format!("{}/metrics?key={MARK}", server.url), format!("htp://user:{MARK}@a b")] {
        for arguments in [&["--upstream", &url][..], &["probe", &url], &["compare", "--proxy", &url, "--server", &url]]
        {
            let Finished { code, stdout, stderr } = command().args(arguments).run();
            let said = stdout + &stderr;
            assert!(code != 0 && !said.contains(MARK), "{arguments:?}: {said}");
        }
    }
}

#[test]
fn a_model_name_stays_text_everywhere() {
    let name = "a\"\\\n\r\0<script>\u{1b}[2J\u{9b}$(x)";
    let is_inert = |text: &str| text.chars().all(|character| character == '\n' || !character.is_control());
    let folder = tempfile::tempdir().unwrap();
    let [log, page] = ["log", "page.html"].map(|name| folder.path().join(name));
    let rig = Rig::new(&["--request-log", log.to_str().unwrap()]);
    let (mut client, mut server) = rig.send(&chat_request(name));
    server.send(reply("200 OK", "text/event-stream", &format!("{}{DONE}", content("a"))));
    client.message();
    rig.gauge.expect("requests_total", &["model=\"a\\\"\\\\\\n\u{fffd}\u{fffd}<script>\u{fffd}[2J\u{fffd}$(x)\""], 1);
    let feed = String::from_utf8(rig.gauge.admin_get("/page.json", "*/*").1).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&feed).unwrap()["latest"][0]["model"], name);
    assert!(is_inert(&rig.gauge.scrape()) && is_inert(&rig.gauge.stop().1));

    let line = std::fs::read_to_string(&log).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["model"], name);
    assert!(is_inert(&line));
    let report = command().arg("report").arg(&log).arg("--html").arg(&page).run().success();
    assert!(report.contains("<script>") && is_inert(&report), "{report}");
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script>"));
}

#[test]
fn labels_reveal_only_the_values_that_were_named() {
    let labels = "key=api-key;team=header:X-Team;app=baggage:app;user=body:metadata.user;whole=body:metadata";
    let rig = Rig::new(&["--label", labels, "--log-level", "debug"]);
    let body = json!({"messages": [{"user": MARK}], "metadata": {"note": MARK, "user": "ann"}}).to_string();
    let headers = format!("X-Team: search\r\nBaggage: a=1\r\nBaggage: session={MARK},app=web;p={MARK}\r\n");
    let mut shown = String::new();
    for (query, key) in [("", format!("Authorization: Bearer {MARK}\r\n")), (&format!("?key={MARK}"), String::new())] {
        let request = post(&format!("{CHAT}{query}"), &body).replacen("Host:", &format!("{headers}{key}Host:"), 1);
        let record = rig.exchange(&request, &reply("200 OK", "text/event-stream", DONE));
        let expected =
            json!({"key": "4e738ca5563c", "team": "search", "app": "web", "user": "ann", "whole": "unknown"});
        assert_eq!(record["labels"], expected);
        shown += &record.to_string();
    }
    shown += &(published(&rig.gauge) + &rig.gauge.stop().1);
    assert_eq!(shown.lines().find(|line| line.contains(MARK)), None);

    let refused = command().args(["--upstream", &rig.upstream.url(), "--label", "who=header:Authorization"]).run();
    assert!(refused.failure(64).contains("use the source api-key"));
}

#[test]
fn a_key_in_a_mistyped_path_is_not_repeated() {
    let rig = Rig::new(&["--log-level", "debug"]);
    let long_key = MARK.repeat(6);
    for path in [
        format!("/v1beta/models/g:generateContent&key={MARK}"),
        format!("/v1beta/models/g:generateContent%3Fkey%3D{MARK}"),
        format!("/v1beta/models/g&key={MARK}:generateContent"),
        format!("/openai/deployments/d%3Fapi-key%3D{MARK}/chat/completions"),
        format!("/v1/chat/completions;key={MARK}"),
        format!("/v1/chat/completions/key={MARK}"),
        format!("/v1/chat/completions%20Bearer%20{MARK}"),
        format!("/v1/{long_key}/chat/completions"),
    ] {
        rig.pass(&post(&path, "{}"), &reply("200 OK", "text/event-stream", DONE));
    }
    rig.gauge.logged("POST /v1/…/chat/completions");
    let page = published(&rig.gauge);
    let (records, log) = rig.gauge.stop();
    assert!(log.contains("POST /v1beta/models/g:generateContent…"), "{log}");
    for text in [page, records.concat(), log] {
        assert!(!text.contains(MARK), "{text}");
    }
}
