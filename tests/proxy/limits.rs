//! Past a limit on traffic we refuse clearly. Past a limit on measuring, traffic goes on.

use serde_json::json;

use crate::support::*;

#[test]
fn nonsense_from_one_client_disturbs_no_other_stream() {
    let rig = Rig::new(&[]);
    let (mut client, mut server) = rig.stream();
    for (nonsense, status) in [
        ("\x16\x03\x01 not http\r\n\r\n".to_owned(), "400"),
        ("POST /a HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n".into(), "400"),
        ("POST /a HTTP/1.1\r\nTransfer-Encoding: chunked, odd\r\n\r\n".into(), "400"),
        (format!("GET /a HTTP/1.1\r\n{}\r\n", "X: y\r\n".repeat(300)), "431"),
    ] {
        assert_eq!(&rig.gauge.connect().send(nonsense).head()[9..12], status);
    }
    for (status, count) in [("400", 3), ("431", 1)] {
        rig.gauge.expect("passthrough_requests_total", &[status], count);
    }
    assert!(!rig.upstream.has_caller());
    server.chunk(DONE).chunk("");
    assert_eq!(client.chunks(), (DONE.into(), Some("\r\n".into())));
}

#[test]
fn a_length_beside_chunks_is_not_passed_on() {
    let rig = Rig::new(&[]);
    let mut client = rig.gauge.connect();
    client.send(
        "POST /a HTTP/1.1\r\nHost: front\r\nContent-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
    );
    let (head, body) = rig.upstream.accept().message();
    assert_eq!((head.to_lowercase().contains("content-length"), body), (false, b"a".into()));
}

#[test]
fn connections_past_the_limit_are_refused_until_one_closes() {
    let rig = Rig::new(&["--max-connections", "1"]);
    let open = rig.stream();
    assert!(rig.gauge.connect().send(post("/a", &"x".repeat(8 << 20))).head().starts_with("HTTP/1.1 503"));
    rig.gauge.expect("passthrough_requests_total", &["503"], 1);
    drop(open);
    eventually("a free place", || rig.gauge.connect().send("bad\r\n\r\n").head().starts_with("HTTP/1.1 400"));
}

#[test]
fn a_request_hidden_in_ambiguous_framing_never_reaches_the_upstream() {
    const HIDDEN: &str = "GET /hidden HTTP/1.1\r\nHost: front\r\n\r\n";
    let rig = Rig::new(&[]);
    for headers in [
        "Content-Length: 0\r\nContent-Length: 44",
        "Content-Length: 0, 44",
        "Content-Length: +44",
        "Content-Length : 44",
        "Content-Length: 18446744073709551660",
        "X: y\r\n Content-Length: 44",
        "X: y\rContent-Length: 44",
        "Transfer-Encoding : chunked",
        "Transfer-Encoding: xchunked",
        "Transfer-Encoding:\x0bchunked",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: identity",
        "Transfer-Encoding: chunked, chunked",
        "Transfer-Encoding: identity\r\nTransfer-Encoding: chunked",
        "Content-Length: 5\r\nTransfer-Encoding: gzip, chunked",
    ] {
        let mut client = rig.gauge.connect();
        client.send(format!("POST /a HTTP/1.1\r\nHost: front\r\n{headers}\r\n\r\n0\r\n\r\n{HIDDEN}"));
        let answer = client.message().0;
        assert!(["400", "431", "501"].contains(&&answer[9..12]), "{headers:?}: {answer}");
        assert_eq!(client.rest().0, b"", "{headers:?}");
    }
    let old = "POST /a HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n";
    assert_eq!(&rig.gauge.connect().send(old).head()[9..12], "400");
    assert!(!rig.upstream.has_caller());

    // A client can't have the length taken for a hop-by-hop header, which would make its body a request.
    let mut client = rig.gauge.connect();
    client.send(post("/a", HIDDEN).replacen("Host:", "Connection: content-length\r\nHost:", 1));
    assert_eq!(rig.upstream.accept().message().1, HIDDEN.as_bytes());

    // Nor does a bad chunk let what follows it through.
    let mut client = rig.gauge.connect();
    client.send("POST /a HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n");
    let mut server = rig.upstream.accept();
    server.head();
    client.send(format!("0x0\r\n\r\n{HIDDEN}"));
    assert_eq!((&client.head()[9..12], server.rest().0), ("400", vec![]));
}

#[test]
fn a_head_of_60_kib_passes_and_one_of_150_is_refused() {
    let header = |kib: usize| format!("X: {}\r\n\r\n", "y".repeat(kib << 10));
    let rig = Rig::new(&[]);
    for (kib, status) in [(60, "204"), (150, "502")] {
        let (mut client, mut server) = rig.send(&format!("GET /a HTTP/1.1\r\n{}", header(60)));
        server.send(format!("HTTP/1.1 204 No Content\r\nConnection: close\r\n{}", header(kib)));
        assert_eq!(&client.head()[9..12], status);
    }
    assert_eq!(&rig.gauge.connect().send(format!("GET /a HTTP/1.1\r\n{}", header(150))).head()[9..12], "431");
}

#[test]
fn a_client_that_is_idle_or_never_ends_its_head_is_closed_but_a_silent_stream_is_not() {
    let rig = Rig::new(&["--idle-timeout", "2s"]);
    let (mut streaming, mut server) = rig.stream();
    let (mut idle, mut other) = rig.send("GET /a HTTP/1.1\r\n\r\n");
    other.send("HTTP/1.1 204 No Content\r\n\r\n");
    idle.head();
    let mut clients = vec![idle];
    for start in ["", "P", "POST /a HTTP/1.1\r\nX: "] {
        clients.push(rig.gauge.connect());
        clients.last_mut().unwrap().send(start);
    }
    clients.iter_mut().for_each(|client| assert_eq!(client.rest().0, b""));
    server.chunk(DONE).chunk("");
    assert_eq!(streaming.chunks().0, DONE.as_bytes());
}

#[test]
fn past_a_limit_on_measuring_the_bytes_pass_and_the_loss_is_counted() {
    let deep = format!("data: {}\n\n", "[".repeat(129));
    let many = format!("data: {}\n\n", json!({"choices": [{"index": 1024, "delta": {"content": "a"}}]}));
    let bomb = zstd::encode_all(&vec![b':'; 16 << 20][..], 1).unwrap();
    let rig = Rig::new(&[]);
    for (reason, encoding, body) in [
        ("json_too_deep", "identity", deep.as_bytes()),
        ("too_many_choices", "identity", many.as_bytes()),
        ("decompression_limit", "zstd", &bomb),
    ] {
        let (mut client, mut server) = rig.send(&chat_request("m"));
        let headers = format!("\r\nConnection: close\r\nContent-Encoding: {encoding}\r\n\r\n");
        server.send(SSE_HEAD.replace("\r\n\r\n", &headers)).chunk(body).chunk("");
        assert!(client.message().1 == body);
        rig.gauge.record();
        rig.gauge.expect("dropped_total", &[reason], 1);
    }
    let deep_request = post(CHAT, &"[".repeat(100_000));
    assert_eq!(rig.exchange(&deep_request, &reply("200 OK", "text/event-stream", DONE))["outcome"], "empty");
    rig.gauge.expect("dropped_total", &[], 4);
}

#[test]
fn endless_model_names_add_neither_series_nor_length() {
    let rig = Rig::new(&["--max-models", "3"]);
    let ask = |number: usize| rig.chat(&format!("{number}{}", "m".repeat(5000)), DONE);
    (0..4).for_each(|number| assert_eq!(ask(number)["model"].as_str().unwrap().len(), 256));
    rig.gauge.expect("requests_total", &[], 4);
    let series = rig.gauge.scrape().lines().count();
    (4..14).for_each(|number| _ = ask(number));
    rig.gauge.expect("requests_total", &["model=\"other\""], 11);
    assert_eq!(rig.gauge.scrape().lines().count(), series);
}

#[test]
fn an_error_that_repeats_does_not_flood_the_log() {
    let rig = Rig::new(&[]);
    for _ in 0..60 {
        rig.pass(&chat_request("m"), "not HTTP\r\n\r\n");
    }
    // One line in ten seconds, however slow this machine is.
    assert!((1..6).contains(&rig.gauge.stop().1.matches("no answer from the upstream").count()));
}
