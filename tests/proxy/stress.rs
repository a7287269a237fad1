//! Faults that need a network of their own, or a lot of memory. `tests/system/run stress` provides for them.
#![cfg(target_os = "linux")]

use std::net::TcpListener;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use streamgauge::tools::sim::{Scenario, api_names, example_request};

use crate::support::*;

/// The file that stands for `/etc/hosts`. Without it we are not in namespaces of our own, and change nothing.
fn hosts() -> String {
    std::env::var("STRESS_HOSTS").expect("run this with tests/system/run stress")
}

/// Later tests share the file, and some of them look up `localhost`.
fn point_server_test_at(address: &str) {
    std::fs::write(hosts(), format!("127.0.0.1 localhost\n{address} server.test\n")).unwrap();
}

fn ip(arguments: &str) {
    hosts();
    assert!(Command::new("ip").args(arguments.split(' ')).status().unwrap().success(), "ip {arguments}");
}

#[test]
#[ignore = "needs tests/system/run stress"]
fn an_upstream_that_moves_is_found_again() {
    let first = Upstream::on(TcpListener::bind("127.0.0.2:0").unwrap());
    let port = first.0.local_addr().unwrap().port();
    point_server_test_at("127.0.0.2");
    let mut rig = Rig { gauge: Gauge::start(&format!("http://server.test:{port}"), &[]), upstream: first };
    assert_eq!(rig.chat("m", DONE)["outcome"], "empty");

    rig.upstream = Upstream::on(TcpListener::bind(("127.0.0.3", port)).unwrap());
    assert!(rig.gauge.connect().send(chat_request("m")).head().contains("502"));
    assert_eq!(rig.gauge.record()["outcome"], "upstream_error");
    point_server_test_at("127.0.0.3");
    assert_eq!(rig.chat("m", DONE)["outcome"], "empty");
}

#[test]
#[ignore = "needs tests/system/run stress"]
fn a_name_that_comes_to_mean_ourselves_is_a_502() {
    let upstream = Upstream::on(TcpListener::bind("127.0.0.2:0").unwrap());
    let port = upstream.0.local_addr().unwrap().port();
    point_server_test_at("127.0.0.2");
    let gauge = Gauge::start(&format!("http://server.test:{port}"), &["--listen", &format!("127.0.0.1:{port}")]);
    let rig = Rig { gauge, upstream };
    assert_eq!(rig.chat("m", DONE)["outcome"], "empty");

    point_server_test_at("127.0.0.1");
    assert!(rig.gauge.connect().send(chat_request("m")).head().contains("502"));
    assert_eq!(rig.gauge.record()["cause"], "loop");
    rig.gauge.expect("requests_total", &[], 2);
}

/// The proxy reads its memory cap as it starts, so it must be in the group by then.
fn start_under_the_cap(upstream: &str, flags: &[&str]) -> Gauge {
    hosts();
    let script = r#"echo $$ >"$0/cgroup.procs" && exec "$@""#;
    let mut command = command_for("/bin/sh");
    command.args(["-c", script, &std::env::var("STRESS_CGROUP").unwrap(), BINARY]);
    Gauge::spawn(command.args(["--upstream", upstream]).args(flags))
}

/// The default of `--max-connections` under the cap.
const ADMITTED: u64 = 2048;

#[track_caller]
fn assert_survived(gauge: &Gauge, what: &str) {
    let peak = gauge.memory_kib("VmHWM");
    println!("{ADMITTED} {what}: {} MiB, or {} KiB each", peak >> 10, peak / ADMITTED);
    assert!(peak < 256 << 10);
    gauge.expect("requests_in_flight", &[], ADMITTED);
}

/// Waits until the proxy has stopped taking more.
fn settle(gauge: &Gauge) {
    let mut earlier = 0;
    while std::mem::replace(&mut earlier, gauge.memory_kib("VmHWM")) != earlier {
        thread::sleep(Duration::from_secs(2));
    }
}

#[test]
#[ignore = "needs tests/system/run stress"]
fn as_many_http2_uploads_as_are_admitted_fit_the_memory_cap() {
    for flags in [&[][..], &["--upstream-http2"]] {
        let (frozen, stalled) = (Upstream::new(), Http2Upstream::with_stream_limit(10_000));
        // The kernel must not take the uploads for it.
        socket2::SockRef::from(&frozen.0).set_recv_buffer_size(1).unwrap();
        let gauge = start_under_the_cap(&if flags.is_empty() { frozen.url() } else { stalled.url.clone() }, flags);
        let client = Http2Client::connect(&gauge.listen);
        let upload = || {
            let mut call = client.open(hyper::Request::post(format!("http://front{CHAT}")));
            call.upload.try_send_all(&[b' '; 500_000], Default::default());
            call
        };
        let _calls: Vec<_> = (0..2 * ADMITTED).map(|_| upload()).collect();
        settle(&gauge);
        assert_survived(&gauge, &format!("uploads with {flags:?}"));
    }
}

#[test]
#[ignore = "needs tests/system/run stress"]
fn as_many_unread_http2_streams_as_are_admitted_fit_the_memory_cap() {
    let upstream = Http2Upstream::with_stream_limit(10_000);
    let gauge = start_under_the_cap(&upstream.url, &["--upstream-http2", "--client-timeout", "10m"]);
    // A connection for each stream costs most.
    let open = |_| (Http2Client::connect(&gauge.listen).chat(), upstream.accept().stream());
    let mut streams: Vec<_> = (0..ADMITTED).map(open).collect();
    let event = content(&"a".repeat(500));
    for _ in 0..500 {
        streams.iter_mut().for_each(|(_, reply)| _ = reply.send(&event));
    }
    settle(&gauge);
    assert_survived(&gauge, "unread streams");
}

#[test]
#[ignore = "needs tests/system/run stress"]
fn a_client_that_connects_for_each_request_never_runs_us_out_of_ports() {
    // Linux reuses a closed connection's port early, but only on loopback. This makes loopback like any other link.
    hosts();
    std::fs::write("/proc/sys/net/ipv4/tcp_tw_reuse", "0").unwrap();
    let upstream = Upstream::new();
    let gauge = Gauge::start(&upstream.url(), &[]);
    upstream.0.set_nonblocking(false).unwrap();
    socket2::SockRef::from(&upstream.0).set_read_timeout(Some(PATIENCE)).unwrap();
    let (start, mut requests) = (Instant::now(), 0);
    // There are some 28,000 ports, and a plain close holds one for a minute.
    while requests < 150_000 || start.elapsed() < Duration::from_secs(70) {
        let mut client = gauge.connect();
        client.send(post("/a", "body"));
        let mut server = Peer::new(upstream.0.accept().expect("a connection from the proxy").0);
        server.message();
        server.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok");
        assert_eq!(client.message().1, b"ok");
        client.reset();
        server.rest();
        requests += 1;
    }
    println!("{requests} connections in {:.0?}", start.elapsed());
}

#[test]
#[ignore = "needs tests/system/run stress"]
fn the_default_limit_on_connections_is_reached_before_the_memory_cap() {
    let upstream = Upstream::new();
    let gauge = start_under_the_cap(&upstream.url(), &[]);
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
#[ignore = "needs tests/system/run stress"]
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
#[ignore = "needs tests/system/run stress"]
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
