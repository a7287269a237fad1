//! `--silence-timeout`.

use crate::support::*;

const FLAGS: [&str; 2] = ["--silence-timeout", "500ms"];

/// Returns once a stream that begins now has been timed out, which proves that the timeout has passed.
fn outlast(rig: &Rig) {
    let (mut client, _server) = rig.send(&chat_request("clock"));
    assert!(client.head().starts_with("HTTP/1.1 504"));
    let record = rig.gauge.record();
    assert_eq!([&record["model"], &record["outcome"], &record["cause"]], ["clock", "timeout", "silence_timeout"]);
}

#[test]
fn a_stream_that_only_pings_is_broken_off() {
    let rig = Rig::new(&FLAGS);
    let (mut client, mut server) = rig.stream();
    eventually("the upstream's connection closes", || {
        std::io::Write::write_all(server.0.get_mut(), b"3\r\n:\n\n\r\n").is_err()
    });
    assert_eq!(client.chunks().1, None);
    assert_eq!(rig.gauge.record()["cause"], "silence_timeout");
}

#[test]
fn an_unstreamed_request_may_take_longer() {
    let rig = Rig::new(&FLAGS);
    let (mut client, mut server) = rig.send(&post(CHAT, "{}"));
    outlast(&rig);
    server.send(reply("200 OK", "application/json", r#"{"choices":[]}"#));
    assert!(client.head().starts_with("HTTP/1.1 200"));
}

#[test]
fn a_slow_upload_is_not_the_servers_silence() {
    let rig = Rig::new(&FLAGS);
    let request = post(CHAT, r#"{"stream":true,"model":"m"}"#);
    let (start, rest) = request.split_at(request.len() - 3);
    let mut client = rig.gauge.connect();
    client.send(start);
    let mut server = rig.upstream.accept();
    outlast(&rig);
    client.send(rest);
    server.message();
    server.send(reply("200 OK", "text/event-stream", DONE));
    let record = rig.gauge.record();
    assert_eq!((record["outcome"].as_str(), record["request_bytes"].as_u64()), (Some("empty"), Some(27)));
}

#[test]
fn a_slow_reader_is_not_the_servers_silence() {
    let rig = Rig::new(&["--silence-timeout", "2s"]);
    let (client, mut server) = rig.stream();
    server.fill(&content(&"a".repeat(4000)));
    outlast(&rig);
    client.reset();
    assert_eq!(rig.gauge.record()["outcome"], "cancelled");
}
