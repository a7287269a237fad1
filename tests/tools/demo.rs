//! `streamgauge demo` as a user runs it, and the live page's feed.

use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Gauge, Run, Upstream, program, within};

/// The demo's traffic takes its time to show everything.
const WHOLE_SHOW: Duration = Duration::from_secs(90);

fn command() -> Command {
    let mut command = program();
    command.args(["demo", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]);
    command
}

fn start(flags: &[&str]) -> Gauge {
    Gauge::spawn(command().args(flags))
}

#[track_caller]
fn line_with(demo: &Gauge, text: &str) -> String {
    within(WHOLE_SHOW, text, || demo.log().contains(text));
    demo.log().lines().find(|line| line.contains(text)).unwrap().into()
}

fn read_feed(demo: &Gauge, query: &str) -> Value {
    serde_json::from_slice(&demo.admin_get(&format!("/page.json{query}"), "*/*").1).unwrap()
}

#[track_caller]
fn feed_with(demo: &Gauge, pointers: &[&str]) -> Value {
    let mut feed = Value::Null;
    within(WHOLE_SHOW, &format!("a feed with all of {pointers:?}"), || {
        feed = read_feed(demo, "");
        pointers.iter().all(|pointer| feed.pointer(pointer).is_some_and(|value| !value.is_null()))
    });
    feed
}

#[test]
fn it_shows_percentiles_a_stall_an_error_and_a_cancellation() {
    let demo = start(&["--stall-after", "500ms"]);
    let feed = feed_with(&demo, &["/open/longest_stalls/0"]);
    assert!(feed["open"]["longest_stalls"][0]["silence_ms"].as_f64().unwrap() >= 500.0);

    let figures = ["ttft_ms", "itl_ms", "e2el_ms", "tokens_per_second", "system_tokens_per_second"];
    let outcomes = ["outcomes/completed", "outcomes/stream_error", "outcomes/cancelled"];
    let pointers: Vec<_> = figures.iter().chain(&outcomes).map(|key| format!("/summary/{key}")).collect();
    let feed = feed_with(&demo, &Vec::from_iter(pointers.iter().map(String::as_str)));
    let records = feed["latest"].as_array().unwrap();
    assert!(records.iter().all(|record| record["trace_id"].is_string()));
    assert!(records.iter().any(|record| record["server"]["ttft_ms"].is_number()));
    assert_eq!(feed["summary"]["uncounted"], 0);
    // Both the prompts and the replies are about a river.
    assert!(!feed.to_string().contains("river"));

    assert!(demo.scrape().lines().any(|line| line.starts_with("streamgauge_slo_requests_total{")));
    assert!(line_with(&demo, "TTFT").contains("per user"));
}

#[test]
fn it_names_team_batch_as_the_noisy_neighbour() {
    let demo = start(&[]);
    line_with(&demo, "team batch");
    let feed = feed_with(&demo, &["/findings/list/0"]);
    let records = feed["kept"]["added"].as_array().unwrap();
    let batch: Vec<_> = records.iter().filter(|record| record["labels"]["team"] == "batch").collect();
    assert!(records.iter().any(|victim| batch.iter().any(|culprit| victim["interrupted_by"] == culprit["id"])));
}

#[test]
fn team_agents_breaks_its_cache_and_team_coders_does_not() {
    let demo = start(&[]);
    let total = |name: &str, team: &str| demo.metric(&format!("{name}_total"), &[&format!("team=\"{team}\"")]);
    within(WHOLE_SHOW, "four turns of each", || {
        ["agents", "coders"].iter().all(|team| total("requests", team) >= Some(4.0))
    });
    let shares = |team| {
        [("reusable_prompt_bytes", "prompt_bytes"), ("cached_input_tokens", "input_tokens")]
            .map(|(part, whole)| total(part, team).unwrap() / total(whole, team).unwrap())
    };
    assert!(shares("agents").iter().all(|&share| share < 0.05), "{:?}", shares("agents"));
    assert!(shares("coders").iter().all(|&share| share > 0.5), "{:?}", shares("coders"));
    let scrape = demo.scrape();
    let misses: Vec<_> = scrape.lines().filter(|line| line.starts_with("streamgauge_cache_misses_total")).collect();
    assert!(matches!(misses[..], [line] if line.contains(r#"team="agents",reason="prompt_changed""#)), "{misses:?}");
}

#[test]
fn the_feed_sends_a_kept_record_only_once() {
    let demo = start(&[]);
    let first = feed_with(&demo, &["/kept/added/0"]);
    let next = read_feed(&demo, &format!("?after={}", first["kept"]["last"]));
    let id = &first["kept"]["added"][0]["id"];
    assert!(next["kept"]["ids"].as_array().unwrap().contains(id));
    assert!(next["kept"]["added"].as_array().unwrap().iter().all(|record| record["id"] != *id));
    assert_eq!(demo.admin_status("/page.json?after=soon"), "400");
}

#[test]
fn the_page_and_its_files_are_served_under_a_policy() {
    let demo = start(&[]);
    for (path, content_type) in [
        ("/", "text/html"),
        ("/page.css", "text/css"),
        ("/page.js", "text/javascript"),
        ("/page/dom.js", "text/javascript"),
    ] {
        let head = demo.admin_get(path, "*/*").0.to_lowercase();
        assert!(head.contains(&format!("\r\ncontent-type: {content_type}")), "{path}");
        assert!(head.contains("\r\ncontent-security-policy: default-src 'none';"), "{path}");
    }
}

#[test]
fn a_signal_stops_it_with_status_0() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut demo = start(&[]);
        line_with(&demo, "TTFT");
        demo.signal(signal);
        assert_eq!(demo.exit_code(), Some(0));
    }
}

#[test]
fn it_refuses_to_send_its_traffic_to_another_server() {
    let server = Upstream::new();
    assert!(command().args(["--upstream", &server.url()]).run().failure(64).contains("remove --upstream"));
}
