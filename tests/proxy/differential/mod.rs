//! After an odd request, a marked one must get its own reply, on the same connection and on a new one.
//!
//! `cargo test` sends the requests to a server that has the known faults of real parsers, and `tests/system/run real` to
//! real servers. `ODD_REQUESTS` and `ODD_SEED` make a larger or a different run.

mod odd;
mod sloppy;

use std::io::{BufRead, Write};
use std::thread::sleep;
use std::time::Duration;

use hyper::{HeaderMap, Request};
use serde_json::json;

use self::odd::OddRequest;
use crate::support::*;

/// A proxy, and what its upstream serves.
struct Target<'a> {
    address: &'a str,
    /// The reply to a POST here repeats the request's mark.
    echo_path: &'a str,
    /// Odd requests go to these, and to that.
    other_paths: &'a [&'a str],
}

#[test]
fn no_known_fault_of_a_parser_shifts_a_reply() {
    let gauge = Gauge::start(&sloppy::start(), &[]);
    run(&Target { address: &gauge.listen, echo_path: "/echo", other_paths: &["/other"] }, 400);
}

#[test]
fn a_fault_that_we_do_not_know_reaches_no_other_client() {
    let gauge = Gauge::start(&sloppy::start(), &[]);
    let target = Target { address: &gauge.listen, echo_path: "/echo", other_paths: &[] };
    let mut confused = gauge.connect();
    confused.send(post(sloppy::IGNORES_BODIES, &target.marked_request("hidden"))).message();
    target.ask_http1(&mut gauge.connect(), "other", "an unknown fault");
    // The server is indeed out of step, for the client that made it so.
    let (_, body) = confused.send(target.marked_request("own")).message();
    assert_eq!(body, marked_body("hidden").as_bytes());
}

#[test]
#[ignore = "needs tests/system/run real"]
fn with_a_real_server() {
    let [address, paths] =
        ["ODD_PROXY", "ODD_PATHS"].map(|name| std::env::var(name).expect("use tests/system/run real"));
    let paths: Vec<&str> = paths.split(' ').collect();
    run(&Target { address: &address, echo_path: paths[0], other_paths: &paths[1..] }, 2000);
}

fn run(target: &Target, usual_requests: u64) {
    let requests = setting("ODD_REQUESTS", usual_requests);
    let mut random = fastrand::Rng::with_seed(setting("ODD_SEED", 0));
    let paths = [&[target.echo_path, "/missing"], target.other_paths].concat();
    let bodies = [target.marked_request("hidden"), marked_body("odd"), "0\r\n\r\n".into(), "GET /".into()];
    let mut followed = 0;
    for number in 0..requests {
        let odd = OddRequest::new(&mut random, &paths, &bodies);
        let (mark, after) = (format!("same-{number}"), format!("request {number}, {odd:?}"));
        if odd.is_http2 {
            let client = Http2Client::connect(target.address);
            odd.send_http2(&client);
            target.ask_http2(&client, &mark, &after);
            followed += 1;
        } else {
            let mut client = Peer::connect(target.address);
            if odd.send_http1(&mut client) {
                target.ask_http1(&mut client, &mark, &after);
                followed += 1;
            }
        }
        target.ask_http1(&mut Peer::connect(target.address), &format!("new-{number}"), &after);
    }
    println!("{requests} odd requests, {followed} of them followed on the same connection");
    assert!(followed > requests / 2, "too few connections stayed open to prove anything");
}

fn marked_body(mark: &str) -> String {
    json!({"model": mark, "messages": [{"role": "user", "content": mark}]}).to_string()
}

#[track_caller]
fn assert_marked(body: &[u8], mark: &str, after: &str) {
    let body = String::from_utf8_lossy(body);
    assert!(body.contains(mark), "after {after}, the request marked {mark} got {body:?}");
}

impl Target<'_> {
    /// Ollama answers only to its own names.
    fn marked_request(&self, mark: &str) -> String {
        post(self.echo_path, &marked_body(mark)).replacen("front", "localhost", 1)
    }

    fn ask_http1(&self, client: &mut Peer, mark: &str, after: &str) {
        client.send(self.marked_request(mark));
        assert!(client.0.fill_buf().is_ok(), "after {after}, the request marked {mark} got nothing");
        assert_marked(&client.message().1, mark, after);
    }

    fn ask_http2(&self, client: &Http2Client, mark: &str, after: &str) {
        let body = marked_body(mark);
        let request = Request::post(format!("http://localhost{}", self.echo_path));
        let mut call = client.open(request.header("content-length", body.len()));
        call.upload.send(body).end();
        assert_marked(&call.reply().1.rest().0, mark, after);
    }
}

impl OddRequest {
    /// Returns whether the connection stays open.
    fn send_http1(&self, client: &mut Peer) -> bool {
        client.send(self.http1_head());
        self.pause();
        // The answer may have come already, and have closed the connection.
        let _ = client.0.get_mut().write_all(self.http1_body().as_bytes());
        let mut head = client.head();
        if head.starts_with("HTTP/1.1 100") {
            head = client.head();
        }
        if has_header(&head, "connection: close") {
            return false;
        }
        if self.method != "HEAD" {
            client.body(&head);
        }
        true
    }

    fn send_http2(&self, client: &Http2Client) {
        let mut request = Request::builder().method(self.method).uri(format!("http://localhost{}", self.path));
        for (name, value) in odd::for_http2(&self.fields) {
            request = request.header(name, value.as_bytes());
        }
        if !self.is_chunked {
            request = request.header("content-length", self.body.len());
        }
        let mut call = client.open(request);
        self.pause();
        let trailers = odd::for_http2(&self.trailers).map(|(name, value)| (name, value.parse().unwrap()));
        call.upload.try_send_all(self.body.as_bytes(), HeaderMap::from_iter(trailers));
        call.reply().1.rest();
    }

    /// Some parsers go wrong only if the body comes in a later read than the head.
    fn pause(&self) {
        if self.has_late_body {
            sleep(Duration::from_millis(3));
        }
    }
}
