//! What a head says must still be true, and spelled the same, on the other side.

use std::io::Write;

use flate2::write::GzEncoder;

use crate::support::*;

#[test]
fn header_names_keep_their_case_both_ways() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send("GET /a HTTP/1.1\r\nHost: front\r\nX-API-key: 1\r\nx-api-KEY: 2\r\n\r\n");
    let mut server = rig.upstream.accept();
    let head = server.head();
    assert!(head.contains("\r\nX-API-key: 1\r\nx-api-KEY: 2\r\n"), "{head}");
    server.send("HTTP/1.1 200 OK\r\nETag: a\r\nx-Request-ID: b\r\nContent-Length: 0\r\n\r\n");
    let head = client.head();
    assert!(head.contains("\r\nETag: a\r\n") && head.contains("\r\nx-Request-ID: b\r\n"), "{head}");
}

/// Answers the next request in the transfer coding `gzip, chunked`, and returns the gzip.
fn answer_in_gzip(rig: &Rig) -> Vec<u8> {
    let mut encoder = GzEncoder::new(vec![], flate2::Compression::fast());
    encoder.write_all(DONE.as_bytes()).unwrap();
    let gzip = encoder.finish().unwrap();
    let head = SSE_HEAD.replace("chunked", "gzip, chunked\r\nConnection: close");
    let mut server = rig.upstream.accept();
    server.message();
    server.send([format!("{head}{:x}\r\n", gzip.len()).as_bytes(), &gzip, b"\r\n0\r\n\r\n"].concat());
    gzip
}

#[test]
fn another_transfer_coding_reaches_an_http_1_1_client_with_its_label() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(chat_request("m"));
    let gzip = answer_in_gzip(&rig);
    let head = client.head();
    assert!(has_header(&head, "transfer-encoding: gzip, chunked"), "{head}");
    assert_eq!(client.chunks(), (gzip, Some("\r\n".into())));
    assert_eq!(rig.gauge.record()["cause"], "transfer_encoding");
}

#[test]
fn another_transfer_coding_is_a_502_where_it_can_have_no_label() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(chat_request("m").replace("HTTP/1.1", "HTTP/1.0"));
    answer_in_gzip(&rig);
    assert_eq!(&client.head()[9..12], "502");
    assert_eq!(rig.gauge.record()["outcome"], "upstream_error");

    let mut call = Http2Client::connect(&rig.gauge.listen).chat();
    answer_in_gzip(&rig);
    assert_eq!(call.reply().0.status, 502);
    assert_eq!(rig.gauge.record()["outcome"], "upstream_error");
}
