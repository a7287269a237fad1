use std::net::TcpStream;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn open_streams_finish_while_readiness_fails_and_metrics_answer() {
    let mut rig = Rig::new(&["--drain-delay", "0s"]);
    let mut idle = rig.gauge.connect();
    let (mut client, mut server) = rig.stream();
    assert_eq!(rig.gauge.admin_status("/readyz"), "200");
    rig.gauge.signal(Signal::TERM);
    eventually("a closed listener", || TcpStream::connect(&rig.gauge.listen).is_err());
    assert_eq!(idle.rest().0, b"");
    assert_eq!([rig.gauge.admin_status("/readyz"), rig.gauge.admin_status("/healthz")], ["503", "200"]);
    rig.gauge.expect("requests_in_flight", &[], 1);

    server.chunk(DONE).chunk("");
    assert_eq!(client.chunks(), (DONE.into(), Some("\r\n".into())));
    assert_eq!(rig.gauge.exit_code(), Some(0));
    assert_eq!(rig.gauge.record()["outcome"], "completed");
}

#[test]
fn late_requests_are_served_and_told_to_reconnect_until_a_second_signal() {
    let mut rig = Rig::new(&["--drain-delay", "5m"]);
    rig.gauge.signal(Signal::TERM);
    rig.gauge.logged("draining");
    eventually("failing readiness", || rig.gauge.admin_status("/readyz") == "503");
    let (mut client, mut server) = rig.send(&chat_request("m"));
    server.send(SSE_HEAD).chunk(DONE).chunk("");
    let (head, body) = client.message();
    assert!(head.contains("connection: close") && body == DONE.as_bytes(), "{head}");
    rig.gauge.signal(Signal::TERM);
    assert_eq!(rig.gauge.exit_code(), Some(1));
}

#[test]
fn at_the_deadline_every_open_request_is_a_timeout() {
    let mut rig = Rig::new(&["--drain-timeout", "100ms"]);
    let (mut waiting, _silent) = rig.send(&chat_request("m"));
    let (mut reading, _slow) = rig.stream();
    let (_not_reading, mut fast) = rig.stream();
    fast.fill(&format!(":{}\n", "x".repeat(60_000)));
    rig.gauge.signal(Signal::TERM);
    assert!(waiting.head().starts_with("HTTP/1.1 504"));
    assert_eq!(reading.chunks(), (vec![], None));
    assert_eq!(rig.gauge.exit_code(), Some(0));
    assert_eq!([(); 3].map(|()| rig.gauge.record()["outcome"].clone()), ["timeout"; 3]);
}

#[test]
fn a_head_that_never_ends_does_not_hold_the_drain() {
    let mut rig = Rig::new(&["--drain-delay", "0s", "--drain-timeout", "1h"]);
    let mut stuck = rig.gauge.connect();
    stuck.send("GET /a HTTP/1.1\r\nHo");
    rig.chat("m", DONE);
    rig.gauge.signal(Signal::TERM);
    assert_eq!(rig.gauge.exit_code(), Some(0));
}

#[test]
fn a_tunnel_holds_the_drain() {
    let mut rig = Rig::new(&["--drain-delay", "0s"]);
    let (mut client, mut server) =
        rig.send("GET /ws HTTP/1.1\r\nHost: front\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n");
    server.send("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n");
    client.head();
    rig.gauge.signal(Signal::TERM);
    eventually("a closed listener", || TcpStream::connect(&rig.gauge.listen).is_err());
    rig.gauge.scrape();
    server.send("late");
    assert_eq!(client.exactly(4), b"late");
    drop((client, server));
    assert_eq!(rig.gauge.exit_code(), Some(0));
}

#[test]
fn the_drain_hook_waits_for_open_requests_and_leaves_the_proxy_serving() {
    let rig = Rig::new(&["--drain-delay", "0s"]);
    let mut idle = rig.gauge.connect();
    let (mut client, mut server) = rig.stream();
    let mut hook = Peer::connect(&rig.gauge.admin);
    hook.send("GET /drain HTTP/1.1\r\nHost: a\r\n\r\n");
    assert_eq!(idle.rest().0, b"");
    assert_eq!(rig.gauge.admin_status("/readyz"), "200");
    hook.0.get_ref().set_nonblocking(true).unwrap();
    assert!(hook.0.get_ref().peek(&mut [0]).is_err(), "the hook answered too early");
    hook.0.get_ref().set_nonblocking(false).unwrap();

    server.chunk(DONE).chunk("");
    assert!(client.chunks().1.is_some());
    assert_eq!(hook.message().1, b"no request is open\n");
    let mut client = rig.gauge.connect();
    client.send("bad\r\n\r\n");
    assert!(client.head().starts_with("HTTP/1.1 400"));
}

#[test]
fn requests_that_the_hook_gave_up_on_are_timeouts_when_the_server_stops() {
    let rig = Rig::new(&["--drain-delay", "0s", "--drain-timeout", "50ms"]);
    let (_waiting, silent) = rig.send(&chat_request("m"));
    let (mut client, mut server) = rig.stream();
    assert!(rig.gauge.admin_get("/drain", "*/*").1.ends_with(b"still open\n"));
    server.chunk(content("more"));
    assert!(client.next_chunk().is_some());
    drop((silent, server));
    rig.gauge.expect("requests_total", &["timeout"], 2);
}

#[test]
#[cfg(target_os = "linux")]
fn requests_that_wait_in_the_kernel_when_the_listener_closes_are_served() {
    let rig = Rig::new(&["--drain-delay", "0s"]);
    let pause = rig.gauge.pause();
    let mut clients = [(); 20].map(|()| rig.gauge.connect());
    for client in &mut clients {
        client.send(post("/a", ""));
    }
    rig.gauge.signal(Signal::TERM);
    drop(pause);
    for _ in &clients {
        let mut server = rig.upstream.accept();
        server.message();
        server.send("HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n");
    }
    for client in &mut clients {
        assert!(client.head().starts_with("HTTP/1.1 204"));
    }
}
