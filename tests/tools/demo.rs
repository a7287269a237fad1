//! `streamgauge demo` as a user runs it, and the live page's feed.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::{Request, Response};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use streamgauge::support::client::Client;
use streamgauge::support::tls::Trust;

/// Only a broken test waits this long.
const TIMEOUT: Duration = Duration::from_secs(90);

fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_streamgauge"));
    command.env_clear().args(["demo", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]);
    command
}

struct Demo {
    child: Child,
    stderr: Receiver<String>,
}

impl Demo {
    fn start(flags: &[&str]) -> Self {
        let mut child = command().args(flags).stderr(Stdio::piped()).spawn().unwrap();
        let (lines, (sender, stderr)) = (BufReader::new(child.stderr.take().unwrap()).lines(), mpsc::channel());
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, stderr }
    }

    fn line_with(&self, text: &str) -> String {
        let deadline = Instant::now() + TIMEOUT;
        let mut lines = std::iter::from_fn(|| self.stderr.recv_timeout(deadline - Instant::now()).ok());
        lines.find(|line| line.contains(text)).unwrap_or_else(|| panic!("no line with {text:?}"))
    }

    fn admin_url(&self) -> String {
        let line = self.line_with("metrics on ");
        line.split_once("metrics on ").unwrap().1.split_once("/metrics").unwrap().0.into()
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

async fn get(url: &str) -> Response<String> {
    let request = Request::get(url).body(Bytes::new()).unwrap();
    let response = Client::new(Trust::Nobody).unwrap().fetch(request, usize::MAX, TIMEOUT).await.unwrap();
    response.map(|body| String::from_utf8(body.into()).unwrap())
}

async fn feed_with(admin: &str, pointers: &[&str]) -> Value {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let feed: Value = serde_json::from_str(get(&format!("{admin}/page.json")).await.body()).unwrap();
        if pointers.iter().all(|pointer| feed.pointer(pointer).is_some_and(|value| !value.is_null())) {
            return feed;
        }
        assert!(Instant::now() < deadline, "one of {pointers:?} is still missing from {feed}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test]
async fn it_shows_percentiles_a_stall_an_error_and_a_cancellation() {
    let demo = Demo::start(&["--stall-after", "500ms"]);
    let admin = demo.admin_url();
    let feed = feed_with(&admin, &["/open/longest_stalls/0"]).await;
    assert!(feed["open"]["longest_stalls"][0]["silence_ms"].as_f64().unwrap() >= 500.0);

    let figures = ["ttft_ms", "itl_ms", "e2el_ms", "tokens_per_second", "system_tokens_per_second"];
    let outcomes = ["outcomes/completed", "outcomes/stream_error", "outcomes/cancelled"];
    let pointers: Vec<_> = figures.iter().chain(&outcomes).map(|key| format!("/summary/{key}")).collect();
    let feed = feed_with(&admin, &Vec::from_iter(pointers.iter().map(String::as_str))).await;
    let records = feed["latest"].as_array().unwrap();
    assert!(records.iter().all(|record| record["trace_id"].is_string()));
    assert!(records.iter().any(|record| record["server"]["ttft_ms"].is_number()));
    assert_eq!(feed["summary"]["uncounted"], 0);
    // Both the prompts and the replies are about a river.
    assert!(!feed.to_string().contains("river"));

    let metrics = get(&format!("{admin}/metrics")).await;
    assert!(metrics.body().lines().any(|line| line.starts_with("streamgauge_slo_requests_total{")));
    assert!(demo.line_with("TTFT").contains("per user"));
}

#[tokio::test]
async fn it_names_team_batch_as_the_noisy_neighbour() {
    let demo = Demo::start(&[]);
    let admin = demo.admin_url();
    assert!(demo.line_with("prompts from team batch held up").contains("team chat lost"));
    let feed = feed_with(&admin, &["/groups/labels/team/1"]).await;
    let records = feed["kept"]["added"].as_array().unwrap();
    let batch: Vec<_> = records.iter().filter(|record| record["labels"]["team"] == "batch").collect();
    assert!(records.iter().any(|victim| batch.iter().any(|culprit| victim["interrupted_by"] == culprit["id"])));
}

#[tokio::test]
async fn the_feed_sends_a_kept_record_only_once() {
    let demo = Demo::start(&[]);
    let admin = demo.admin_url();
    let first = feed_with(&admin, &["/kept/added/0"]).await;
    let next = get(&format!("{admin}/page.json?after={}", first["kept"]["last"])).await;
    let next: Value = serde_json::from_str(next.body()).unwrap();
    let id = &first["kept"]["added"][0]["id"];
    assert!(next["kept"]["ids"].as_array().unwrap().contains(id));
    assert!(next["kept"]["added"].as_array().unwrap().iter().all(|record| record["id"] != *id));
    assert_eq!(get(&format!("{admin}/page.json?after=soon")).await.status(), 400);
}

#[tokio::test]
async fn the_page_and_its_files_are_served_under_a_policy() {
    let demo = Demo::start(&[]);
    let admin = demo.admin_url();
    for (path, content_type) in [
        ("/", "text/html"),
        ("/page.css", "text/css"),
        ("/page.js", "text/javascript"),
        ("/page/dom.js", "text/javascript"),
    ] {
        let response = get(&format!("{admin}{path}")).await;
        let header = |name: &str| response.headers()[name].to_str().unwrap();
        assert!(header("content-type").starts_with(content_type), "{path}");
        assert!(header("content-security-policy").starts_with("default-src 'none';"), "{path}");
    }
}

#[test]
fn a_signal_stops_it_with_status_0() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut demo = Demo::start(&[]);
        demo.line_with("TTFT");
        kill_process(Pid::from_child(&demo.child), signal).unwrap();
        assert_eq!(demo.child.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn it_refuses_to_send_its_traffic_to_another_server() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let output = command().args(["--upstream", &url]).output().unwrap();
    assert_eq!(output.status.code(), Some(64));
    assert!(String::from_utf8_lossy(&output.stderr).contains("remove --upstream"));
}
