//! The machine runs short of something, and traffic goes on.
#![cfg(target_os = "linux")]

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::OFlags;
use rustix::process::{Resource, getrlimit};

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
        let is_asleep = |task: fs::DirEntry| fs::read_to_string(task.path().join("stat")).unwrap().contains(") S ");
        naps = if fs::read_dir(rig.gauge.proc_path("task")).unwrap().flatten().all(is_asleep) { naps + 1 } else { 0 };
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

#[test]
fn both_of_a_streams_sockets_are_watched_by_keep_alive() {
    const KEEP_ALIVE_TIMER: &str = "02:";
    let rig = Rig::new(&[]);
    let (client, server) = rig.stream();
    for peer in [client.0.get_ref(), server.0.get_ref()] {
        let [ours, theirs] = [peer.peer_addr(), peer.local_addr()].map(|end| format!(":{:04X}", end.unwrap().port()));
        eventually("a keep-alive timer", || {
            fs::read_to_string(rig.gauge.proc_path("net/tcp")).unwrap().lines().any(|line| {
                let fields: Vec<&str> = line.split_whitespace().collect();
                fields[1].ends_with(&ours) && fields[2].ends_with(&theirs) && fields[5].starts_with(KEEP_ALIVE_TIMER)
            })
        });
    }
}
