//! Large things pass whole without being held. The bound is loose; the benchmark has the figures.
#![cfg(target_os = "linux")]

use std::thread;

use crate::support::frames::{self, Framed};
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

#[test]
fn conversations_hold_neither_their_text_nor_a_hash_of_each_message() {
    let rig = Rig::new(&[]);
    let send = |conversation: usize| {
        let message = |n: usize| {
            format!(r#"{{"role":"{}","content":"message {n} of {conversation}"}}"#, ["user", "assistant"][n % 2])
        };
        let body = format!(r#"{{"messages":[{}]}}"#, Vec::from_iter((0..=2000).map(message)).join(","));
        let record = rig.exchange(&post(CHAT, &body), &reply("200 OK", "text/event-stream", DONE));
        assert_eq!(record["conversation"], record["id"]);
    };
    send(0);
    let before = rig.gauge.memory_kib("VmHWM");
    // These come to 15 MB, in 300,000 messages.
    (1..=150).for_each(send);
    let growth = rig.gauge.memory_kib("VmHWM").saturating_sub(before);
    assert!(growth < 4 << 10, "grew by {growth} KiB");
}

/// The most that the default of `--max-connections` allows one stream to hold.
const ALLOWED: usize = 128 << 10;

#[test]
fn an_http2_upload_that_the_server_does_not_take_is_held_back_within_what_is_allowed() {
    // This upstream never finishes its handshake.
    let rig = Rig::new(&["--upstream-http2"]);
    let mut client = rig.gauge.connect();
    client.send(frames::preface());
    let mut client = Framed(client);
    let settings = client.until(frames::SETTINGS).payload;
    let window = settings.chunks(6).find(|setting| setting[..2] == [0, 4]).unwrap();
    let window = u32::from_be_bytes(window[2..].try_into().unwrap()) as usize;
    assert!(window <= ALLOWED / 2, "{window}");

    client.0.send(frames::headers_frame(1, &[(":method", "POST"), (":scheme", "http"), (":path", CHAT)]));
    let body = format!("{{\"model\":\"m\",{}", " ".repeat(60_000));
    body.as_bytes().chunks(16 << 10).for_each(|data| _ = client.0.send(frames::frame(frames::DATA, 0, 1, data)));
    // The model shows once the proxy has read ahead, and that must not have opened the window again.
    rig.gauge.expect("requests_in_flight", &[], 1);
    eventually("the model", || String::from_utf8_lossy(&rig.gauge.admin_get("/page.json", "*/*").1).contains("\"m\""));
    client.0.send(frames::frame(frames::PING, 0, 0, &[0; 8]));
    while let Some(frame) = client.read().filter(|frame| frame.kind != frames::PING) {
        assert!(frame.kind != frames::WINDOW_UPDATE || frame.stream == 0, "{frame:?}");
    }
}

#[test]
fn the_small_frames_of_an_unread_http2_stream_keep_no_other_streams_data_alive() {
    let rig = Rig::new(&["--upstream-http2"]);
    let mut stalled = Framed::client(rig.gauge.connect());
    let no_window = frames::frame(frames::SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0]);
    stalled.0.send(no_window).send(frames::chat_frames(1));
    let mut server = Framed::server(rig.upstream.accept());
    let (unread, _) = server.request();
    let mut busy = rig.gauge.connect();
    busy.send(post("/busy", "{}"));
    let (read, _) = server.request();
    server.begin_reply(unread).begin_reply(read);
    busy.head();

    let before = rig.gauge.memory_kib("VmHWM");
    let step = [frames::frame(frames::DATA, 0, unread, b":\n"), frames::frame(frames::DATA, 0, read, &[b' '; 8000])];
    for _ in 0..2000 {
        server.0.send(step.concat());
        assert_eq!(busy.next_chunk().unwrap().len(), 8000);
    }
    // The other stream's data comes to 16 MB.
    let growth = rig.gauge.memory_kib("VmHWM").saturating_sub(before);
    assert!(growth < 4 << 10, "grew by {growth} KiB");
}
