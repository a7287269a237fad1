//! The machine runs short of something, and traffic goes on.
#![cfg(target_os = "linux")]

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::OFlags;
use rustix::process::{Resource, getrlimit};
use socket2::{SockFilter, SockRef};

use crate::support::*;

#[test]
fn the_soft_limit_on_descriptors_is_raised() {
    let mut lowered = command_for("/bin/sh");
    lowered.args(["-c", r#"ulimit -Sn 100 && exec "$0" --upstream http://127.0.0.1:1"#]).arg(BINARY);
    let gauge = Gauge::spawn(&mut lowered);
    assert_eq!(gauge.limit(Resource::Nofile, None), getrlimit(Resource::Nofile).maximum);
}

#[test]
fn without_descriptors_open_streams_go_on_and_new_clients_wait_their_turn() {
    let rig = Rig::new(&[]);
    let (mut streaming, mut server) = rig.stream();
    let (mut kept_alive, mut once) = rig.send("GET /a HTTP/1.1\r\n\r\n");
    once.send("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n");
    kept_alive.head();

    rig.gauge.limit(Resource::Nofile, Some(3));
    let mut waiting = rig.gauge.connect();
    waiting.send(chat_request("m"));
    rig.gauge.logged("can't accept connections");
    let (head, body) = kept_alive.send(chat_request("m")).message();
    assert!(head.contains("502") && String::from_utf8(body).unwrap().contains("Too many open files"));
    server.chunk(DONE).chunk("");
    assert_eq!(streaming.chunks().0, DONE.as_bytes());
    drop(server);

    // A thread that spins is never found asleep, let alone twenty times running.
    let mut naps = 0;
    eventually("a sleeping proxy", || {
        naps = if rig.gauge.is_asleep() { naps + 1 } else { 0 };
        naps == 20
    });

    rig.gauge.limit(Resource::Nofile, None);
    let mut server = rig.upstream.accept();
    server.message();
    server.send(reply("200 OK", "text/event-stream", DONE));
    assert_eq!(waiting.message().1, DONE.as_bytes());
    rig.gauge.expect("requests_total", &[], 3);
}

#[test]
fn a_blocked_stderr_holds_up_neither_traffic_nor_the_exit() {
    let mut rig = Rig::new(&[]);
    let neglected = rig.gauge.neglect_stderr();
    let mut options = OpenOptions::new();
    let mut stderr =
        options.write(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(rig.gauge.proc_path("fd/2")).unwrap();
    for round in 0..5 {
        while stderr.write(b"\n").is_ok() {}
        // Each of these is worth a warning.
        rig.exchange(&chat_request("m"), &reply("200 OK", &format!("odd/{round}"), ""));
    }
    assert_eq!(rig.chat("m", DONE)["outcome"], "empty");
    rig.gauge.expect("requests_total", &[], 6);
    rig.gauge.signal(rustix::process::Signal::INT);
    eventually("an exit", || fs::read_to_string(rig.gauge.proc_path("stat")).unwrap().contains(") Z "));
    drop(neglected);
    assert_eq!(rig.gauge.exit_code(), Some(0));
}

#[test]
fn a_flooded_tokenizer_drops_the_count_and_not_the_reply() {
    let tokenizer = vocabularies::folder(&vocabularies::byte_level());
    let rig = Rig::new(&["--tokenizer", tokenizer.path().to_str().unwrap()]);
    // With no words to remember, counting is hundreds of times slower than forwarding.
    let flood = content(&"x1".repeat(50_000)).repeat(250) + DONE;
    let (mut client, mut server) = rig.send(&chat_request("m"));
    let answer = reply("200 OK", "text/event-stream", &flood);
    std::thread::spawn(move || _ = server.send(answer));
    assert!(client.message().1 == flood.as_bytes());
    let record = rig.gauge.record();
    assert_eq!((record["outcome"].as_str(), record["output_tokens"].as_u64()), (Some("completed"), None));
    rig.gauge.expect("dropped_total", &["tokenizer_queue_full"], 1);
    eventually("counts to resume", || rig.chat("m", &(content("Hello") + DONE))["output_tokens"] == 1);
}

#[test]
fn a_tokenizers_backlog_holds_up_no_record_that_has_usage_and_loses_none_at_the_exit() {
    let tokenizer = vocabularies::folder(&vocabularies::byte_level());
    let rig = Rig::new(&["--tokenizer", tokenizer.path().to_str().unwrap()]);
    let (mut client, mut server) = rig.send(&chat_request("long"));
    let answer = reply("200 OK", "text/event-stream", &(content(&"x1".repeat(10_000)).repeat(600) + DONE));
    std::thread::spawn(move || _ = server.send(answer));
    client.message();
    rig.pass(&chat_request("short"), &reply("200 OK", "text/event-stream", &(content("a") + DONE)));
    assert_eq!(rig.chat("counted", &(content("a") + &usage(1) + DONE))["model"], "counted");
    assert_eq!(rig.gauge.stop().0.len(), 2);
}

/// From now on no packet reaches `peer`, so it answers none, as if its host had lost power.
fn vanish(peer: &Peer) {
    let socket = peer.0.get_ref();
    // With bytes still to be acknowledged, the peer would go on sending them.
    let port = socket.peer_addr().unwrap().port();
    eventually("acknowledgements", || tcp::queues_toward(port).is_some_and(|queues| queues.unacknowledged == 0));
    const RETURN: u16 = 0x06;
    SockRef::from(socket).attach_filter(&[SockFilter::new(RETURN, 0, 0, 0)]).unwrap();
}

/// This takes the minute that TCP keep-alive needs.
#[test]
fn a_server_or_client_that_stops_answering_is_noticed() {
    let (losing_its_server, losing_its_client) = (Rig::new(&[]), Rig::new(&[]));
    let (mut client, vanished_server) = losing_its_server.stream();
    let (vanished_client, mut server) = losing_its_client.stream();
    vanish(&vanished_server);
    vanish(&vanished_client);

    [&client, &server].iter().for_each(|peer| peer.0.get_ref().set_read_timeout(Some(4 * PATIENCE)).unwrap());
    assert_eq!((client.chunks(), server.rest().0), ((vec![], None), vec![]));
    assert_eq!(losing_its_server.gauge.record()["outcome"], "upstream_error");
    assert_eq!(losing_its_client.gauge.record()["outcome"], "cancelled");
}
