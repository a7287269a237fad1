//! Large things pass whole without being held. The bound is loose; the benchmark has the figures.
#![cfg(target_os = "linux")]

use std::thread;

use crate::support::*;

const MIB: usize = 1 << 20;

/// Sends `start`, `mebibytes` of `filler` and `end` from `from` to `to`, and checks what arrives.
fn pass(rig: &Rig, from: &mut Peer, to: &mut Peer, [start, filler, end]: [&str; 3], mebibytes: usize) {
    let before = rig.gauge.memory_kib("VmHWM");
    let filler = filler.repeat(MIB / filler.len());
    thread::scope(|scope| {
        scope.spawn(|| (0..mebibytes).fold(from.chunk(start), |from, _| from.chunk(&filler)).chunk(end).chunk(""));
        assert!(to.message().1 == [start, &filler.repeat(mebibytes), end].concat().as_bytes());
    });
    let growth = rig.gauge.memory_kib("VmHWM").saturating_sub(before);
    assert!(growth < 10 << 10, "grew by {growth} KiB");
}

#[test]
fn a_huge_request_gives_its_model() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(format!("POST {CHAT} HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n"));
    let mut server = rig.upstream.accept();
    pass(&rig, &mut client, &mut server, ["{\"image\":\"", "QUJD", "\",\"model\":\"last\"}"], 30);
    server.send(reply("200 OK", "text/event-stream", DONE));
    assert_eq!(rig.gauge.record()["model"], "last");
}

#[test]
fn a_huge_whole_reply_gives_its_outcome_and_usage() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&post(CHAT, "{}"));
    server.send(SSE_HEAD.replace("text/event-stream", "application/json"));
    let start = r#"{"choices":[{"message":{"content":"a"},"logprobs":{"content":["#;
    let entry = r#"{"token":"a long token, which keeps this test quick","logprob":-0.25},"#;
    pass(&rig, &mut server, &mut client, [start, entry, r#"{}]}}],"usage":{"completion_tokens":9}}"#], 50);
    let record = rig.gauge.record();
    assert_eq!((record["outcome"].as_str(), record["output_tokens"].as_u64()), (Some("completed"), Some(9)));
}

#[test]
fn a_huge_event_is_counted_and_the_next_is_read() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&chat_request("m"));
    server.send(SSE_HEAD);
    let end = format!("\"}}}}]}}\n\n{}{DONE}", usage(9));
    pass(&rig, &mut server, &mut client, [r#"data: {"choices":[{"delta":{"content":""#, "text", &end], 30);
    assert_eq!(rig.gauge.record()["output_tokens"], 9);
    rig.gauge.expect("dropped_total", &["event_too_large"], 1);
}
