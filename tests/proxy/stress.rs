//! Faults that need a network of their own, or a lot of memory. `tests/stress/run` provides for them.
#![cfg(target_os = "linux")]

use std::net::TcpListener;
use std::process::Command;
use std::thread;
use std::time::Duration;

use serde_json::json;
use streamgauge::tools::sim::{Scenario, api_names, example_request};

use crate::support::*;

/// The file that stands for `/etc/hosts`. Without it we are not in namespaces of our own, and change nothing.
fn hosts() -> String {
    std::env::var("STRESS_HOSTS").expect("run this with tests/stress/run")
}

fn ip(arguments: &str) {
    hosts();
    assert!(Command::new("ip").args(arguments.split(' ')).status().unwrap().success(), "ip {arguments}");
}

#[test]
#[ignore = "needs tests/stress/run"]
fn an_upstream_that_moves_is_found_again() {
    let first = Upstream::on(TcpListener::bind("127.0.0.2:0").unwrap());
    let port = first.0.local_addr().unwrap().port();
    std::fs::write(hosts(), "127.0.0.2 server.test\n").unwrap();
    let mut rig = Rig { gauge: Gauge::start(&format!("http://server.test:{port}"), &[]), upstream: first };
    assert_eq!(rig.chat("m", DONE)["outcome"], "empty");

    rig.upstream = Upstream::on(TcpListener::bind(("127.0.0.3", port)).unwrap());
    assert!(rig.gauge.connect().send(chat_request("m")).head().contains("502"));
    assert_eq!(rig.gauge.record()["outcome"], "upstream_error");
    std::fs::write(hosts(), "127.0.0.3 server.test\n").unwrap();
    assert_eq!(rig.chat("m", DONE)["outcome"], "empty");
}

#[test]
#[ignore = "needs tests/stress/run"]
fn a_name_that_comes_to_mean_ourselves_is_a_502() {
    let upstream = Upstream::on(TcpListener::bind("127.0.0.2:0").unwrap());
    let port = upstream.0.local_addr().unwrap().port();
    std::fs::write(hosts(), "127.0.0.2 server.test\n").unwrap();
    let gauge = Gauge::start(&format!("http://server.test:{port}"), &["--listen", &format!("127.0.0.1:{port}")]);
    let rig = Rig { gauge, upstream };
    assert_eq!(rig.chat("m", DONE)["outcome"], "empty");

    std::fs::write(hosts(), "127.0.0.1 server.test\n").unwrap();
    assert!(rig.gauge.connect().send(chat_request("m")).head().contains("502"));
    assert_eq!(rig.gauge.record()["cause"], "loop");
    rig.gauge.expect("requests_total", &[], 2);
}

#[test]
#[ignore = "needs tests/stress/run"]
fn the_default_limit_on_connections_is_reached_before_the_memory_cap() {
    hosts();
    // The proxy reads its cap as it starts, so it must be in the group by then.
    let script = r#"echo $$ >"$0/cgroup.procs" && exec "$@""#;
    let upstream = Upstream::new();
    let mut command = command_for("/bin/sh");
    command.args(["-c", script, &std::env::var("STRESS_CGROUP").unwrap(), env!("CARGO_BIN_EXE_streamgauge")]);
    let gauge = Gauge::spawn(command.args(["--upstream", &upstream.url()]));
    thread::spawn(move || {
        upstream.0.set_nonblocking(false).unwrap();
        let mut held = vec![];
        for stream in upstream.0.incoming() {
            let mut server = Peer::new(stream.unwrap());
            server.message();
            server.send(SSE_HEAD).chunk(content("first"));
            held.push(server);
        }
    });

    let mut held = vec![];
    loop {
        let mut client = gauge.connect();
        let head = client.send(chat_request("m")).head();
        if !head.starts_with("HTTP/1.1 200") {
            assert!(head.starts_with("HTTP/1.1 503"), "after {} streams: {head}", held.len());
            break;
        }
        held.push(client);
    }
    println!("refused after {} streams, at {} MiB", held.len(), gauge.memory_kib("VmHWM") >> 10);
    assert!(held.len() >= 1000);
    assert_eq!(gauge.record()["cause"], "overloaded");
}

#[test]
#[ignore = "needs tests/stress/run"]
fn a_peer_that_vanishes_without_closing_is_found() {
    ip("address add 192.0.2.1/32 dev lo");
    let upstream = Upstream::on(TcpListener::bind("192.0.2.1:0").unwrap());
    let losing_its_server = Rig { gauge: Gauge::start(&upstream.url(), &[]), upstream };
    let losing_its_client = Rig::new(&["--listen", "192.0.2.1:0"]);
    let ((mut client, _vanished), (_also_vanished, mut server)) =
        (losing_its_server.stream(), losing_its_client.stream());
    // Lets the last acknowledgements through, since keep-alive is for connections that owe none.
    thread::sleep(Duration::from_secs(1));
    ip("address delete 192.0.2.1/32 dev lo");

    [&client, &server].iter().for_each(|peer| peer.0.get_ref().set_read_timeout(Some(4 * PATIENCE)).unwrap());
    assert_eq!((client.chunks(), server.rest().0), ((vec![], None), vec![]));
    assert_eq!(losing_its_server.gauge.record()["outcome"], "upstream_error");
    assert_eq!(losing_its_client.gauge.record()["outcome"], "cancelled");
}

#[test]
#[ignore = "needs tests/stress/run"]
fn many_limits_at_once_fit_in_256_mib() {
    let tokenizer = vocabularies::folder(&vocabularies::byte_level());
    let flags = ["--route", "/stream=delta", "--max-connections", "1200", "--tokenizer"];
    let rig = Rig::new(&[&flags[..], &[tokenizer.path().to_str().unwrap()]].concat());
    let peak = |after: &str| println!("{:>4} MiB after {after}", rig.gauge.memory_kib("VmHWM") >> 10);

    for (api, model) in api_names().into_iter().flat_map(|api| (0..101).map(move |model| (api, model))) {
        let (method, target, example) = example_request(api, true);
        let script = Scenario::ALL[0].script(method, &target, example.as_bytes()).unwrap();
        let body = script.body();
        let prompt = json!({"model": format!("{model:0>256}"), "stream": true}).to_string();
        let answer = reply("200 OK", script.content_type, str::from_utf8(&body).unwrap());
        rig.pass(&post(&target, &prompt).replacen("POST", method, 1), &answer);
    }
    println!("a scrape has {} MiB", rig.gauge.scrape().len() >> 20);
    let protobuf = rig.gauge.admin_get("/metrics", PROTOBUF).1;
    println!("or {} MiB as protobuf", protobuf.len() >> 20);
    peak("the longest model names, on every API");

    let mut held = Vec::new();
    for _ in 0..500 {
        held.push(rig.gauge.connect());
        held.last_mut().unwrap().send(format!("GET /a HTTP/1.1\r\nX: {}", "y".repeat(60 << 10)));
    }
    peak("500 heads of 60 KiB that never end");

    let unread = (0..500).map(|_| rig.stream()).collect::<Vec<_>>();
    let event = format!(":{}\n", "x".repeat(4000));
    let unread = thread::scope(|scope| {
        let fill = |(client, mut server): (Peer, Peer)| scope.spawn(|| (server.fill(&event), client, server));
        unread
            .into_iter()
            .map(fill)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|filling| filling.join().unwrap())
            .collect::<Vec<_>>()
    });
    peak("500 streams that nobody reads");

    let bomb = zstd::encode_all(&vec![b':'; 64 << 20][..], 19).unwrap();
    let flood = content(&"x1".repeat(500_000)).repeat(40).into_bytes();
    for (encoding, body) in [("zstd", &bomb); 20].into_iter().chain([("identity", &flood)]) {
        let (mut client, mut server) = rig.send(&chat_request("m"));
        let head =
            SSE_HEAD.replace("\r\n\r\n", &format!("\r\nConnection: close\r\nContent-Encoding: {encoding}\r\n\r\n"));
        thread::scope(|scope| {
            scope.spawn(|| _ = server.send(head).chunk(body).chunk(""));
            assert!(client.message().1 == *body);
        });
    }
    assert_eq!(rig.gauge.metric("dropped_total", &["decompression_limit"]), Some(20.0));
    peak("20 decompression bombs, a flooded tokenizer and another scrape");

    assert!(rig.gauge.memory_kib("VmHWM") < 256 << 10);
    drop((held, unread));
    rig.gauge.expect("requests_in_flight", &[], 0);
}
