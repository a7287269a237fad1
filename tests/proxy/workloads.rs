//! Vectors and uploads pass without being held, and a missing done signal is explained.
#![cfg(target_os = "linux")]

use std::thread;

use crate::support::*;

/// Sends `start`, 20 MiB of `filler` and `end`, and checks that the proxy did not grow by as much.
fn pass(rig: &Rig, from: &mut Peer, to: &mut Peer, [start, filler, end]: [&str; 3]) {
    let before = rig.gauge.memory_kib("VmHWM");
    let filler = filler.repeat((1 << 20) / filler.len());
    thread::scope(|scope| {
        scope.spawn(|| (0..20).fold(from.chunk(start), |from, _| from.chunk(&filler)).chunk(end).chunk(""));
        assert!(to.message().1 == [start, &filler.repeat(20), end].concat().as_bytes());
    });
    let growth = rig.gauge.memory_kib("VmHWM") - before;
    assert!(growth < 10 << 10, "grew by {growth} KiB");
}

#[test]
fn usage_is_found_after_any_number_of_vectors() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&post("/v1/embeddings", "{}"));
    server.send(SSE_HEAD.replace("text/event-stream", "application/json"));
    let vector = r#"{"embedding":[0.012345678901234567,-0.012345678901234567]},"#;
    pass(&rig, &mut server, &mut client, [r#"{"data":["#, vector, r#"{}],"usage":{"prompt_tokens":9}}"#]);
    let record = rig.gauge.record();
    assert_eq!((record["outcome"].as_str(), record["input_tokens"].as_u64()), (Some("completed"), Some(9)));
}

#[test]
fn the_model_is_found_after_a_file_of_any_size() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send("POST /v1/audio/transcriptions HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n");
    let mut server = rig.upstream.accept();
    let part = |name| format!("--x\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
    pass(&rig, &mut client, &mut server, [&part("file"), "wave", &format!("\r\n{}last\r\n--x--\r\n", part("model"))]);
    server.send(reply("200 OK", "application/json", r#"{"text":"a"}"#));
    assert_eq!(rig.gauge.record()["model"], "last");
}

#[test]
fn the_flag_for_a_missing_done_signal_is_named_once() {
    let rig = Rig::new(&[]);
    for _ in 0..2 {
        rig.chat("m", "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\n");
    }
    assert_eq!(rig.gauge.stop().1.matches("--accept-missing-done").count(), 1);
}
