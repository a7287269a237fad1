//! A request that meets a closing connection can't be sent again, so a connection that may be closing is not reused.

use crate::support::*;

/// Whether the request after one that got `answer` comes on the same connection, which the server keeps open.
fn is_reused(rig: &Rig, answer: &str) -> bool {
    let (mut client, mut first) = rig.send(&post("/first", ""));
    first.send(answer);
    let (head, _) = client.message();
    assert!(!has_header(&head, "connection: close"), "the client's connection is not the upstream's: {head}");
    client.send(post("/second", ""));

    let is_reused = std::io::BufRead::fill_buf(&mut first.0).is_ok_and(|unread| !unread.is_empty());
    let mut second = if is_reused { first } else { rig.upstream.accept() };
    assert!(second.message().0.starts_with("POST /second"));
    second.send(reply("200 OK", "text/plain", "ok"));
    assert_eq!(client.message().1, b"ok");
    is_reused
}

fn answer(status: u16, headers: &str) -> String {
    format!("HTTP/1.1 {status} Status\r\n{headers}Content-Length: 2\r\n\r\nno")
}

#[test]
fn a_status_after_which_servers_close_ends_reuse() {
    let rig = Rig::new(&[]);
    for status in [400, 408, 411, 413, 414, 431, 500, 502, 503, 599] {
        assert!(!is_reused(&rig, &answer(status, "")), "{status}");
    }
    for status in [200, 302, 401, 404, 422, 429] {
        assert!(is_reused(&rig, &answer(status, "")), "{status}");
    }
}

#[test]
fn a_short_keep_alive_ends_reuse() {
    let rig = Rig::new(&[]);
    for (value, expected) in [
        ("timeout=0", false),
        ("timeout=2", false),
        ("max=9, Timeout=1", false),
        ("timeout=5, max=100", true),
        ("soon", true),
    ] {
        assert_eq!(is_reused(&rig, &answer(200, &format!("Keep-Alive: {value}\r\n"))), expected, "{value}");
    }
}

#[test]
fn a_reply_with_both_a_length_and_chunks_ends_reuse() {
    let both = "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n";
    assert!(!is_reused(&Rig::new(&[]), both));
}

#[test]
fn a_flag_turns_reuse_off() {
    assert!(!is_reused(&Rig::new(&["--no-upstream-reuse"]), &answer(200, "")));
}

const OFFER: &str = "Connection: upgrade\r\nUpgrade: example\r\nHost:";

#[test]
fn an_upgrade_offer_with_a_body_is_dropped_and_the_body_passes() {
    let rig = Rig::new(&[]);
    let chunked = "POST /a HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n";
    for request in [&post("/a", "body"), chunked] {
        let mut client = rig.gauge.connect();
        client.send(request.replace("Host:", OFFER));
        let (head, body) = rig.upstream.accept().message();
        assert!(!head.to_lowercase().contains("upgrade") && body == b"body", "{head}");
    }
}

#[test]
fn a_declined_upgrade_ends_reuse() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.send(&post("/first", "").replace("Host:", OFFER));
    server.send(answer(200, ""));
    client.message();
    client.send(post("/second", ""));
    assert_eq!(server.rest().0, b"");
    assert!(rig.upstream.accept().head().starts_with("POST /second"));
}
