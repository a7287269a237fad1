//! `/upstreamz`, and what else tells of a hung engine.

use crate::support::*;

fn status(rig: &Rig) -> String {
    rig.gauge.admin_status("/upstreamz")
}

#[test]
fn a_hang_shows_in_the_probe_the_gauge_and_the_log_until_output_comes() {
    let rig = Rig::new(&["--hang-after", "1s"]);
    assert!(status(&rig).contains("200"));
    assert!(rig.gauge.scrape().contains("\nstreamgauge_upstream_hung 0"));

    let (_client, mut server) = rig.stream();
    rig.gauge.logged("the upstream is hung");
    assert!(status(&rig).contains("503"));
    assert!(rig.gauge.scrape().contains("\nstreamgauge_upstream_hung 1"));
    assert!(rig.gauge.admin_status("/readyz").contains("200"));

    server.chunk(content("a") + DONE);
    rig.gauge.logged("no longer counts as hung");
    assert!(status(&rig).contains("200"));
    assert!(rig.gauge.scrape().contains("\nstreamgauge_upstream_hung 0"));
}

#[test]
fn a_hang_shows_though_each_client_gives_up_early() {
    let rig = Rig::new(&["--hang-after", "1s", "--silence-timeout", "200ms"]);
    eventually("the probe fails", || {
        let (mut client, _server) = rig.send(&chat_request("m"));
        assert!(client.head().starts_with("HTTP/1.1 504"));
        status(&rig).contains("503")
    });
    eventually("the replica gets another try", || status(&rig).contains("200"));
}

#[test]
fn a_stuck_model_shows_in_its_gauge_and_the_log_and_leaves_the_probe_alone() {
    let rig = Rig::new(&["--hang-after", "2s"]);
    let (_client, mut healthy) = rig.stream();
    let _waiting = rig.send(&chat_request("wedged"));
    eventually("the gauge rises", || {
        healthy.chunk(content("a"));
        rig.gauge.scrape().contains("\nstreamgauge_upstream_stuck 1")
    });
    eventually("the log names the model", || {
        healthy.chunk(content("a"));
        rig.gauge.log().contains(r#"stuck: requests for "wedged""#)
    });
    assert!(status(&rig).contains("200"));
}

#[test]
fn a_hang_shows_though_the_engine_takes_none_of_a_large_prompt() {
    let rig = Rig::new(&["--hang-after", "1s"]);
    let mut client = std::net::TcpStream::connect(&rig.gauge.listen).unwrap();
    std::thread::spawn(move || {
        use std::io::Write;
        let head = "POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\ncontent-length: 999999999\r\n\r\n{\"prompt\":\"";
        client.write_all(head.as_bytes()).unwrap();
        while client.write_all(&[b'x'; 1 << 16]).is_ok() {}
    });
    eventually("the probe fails", || status(&rig).contains("503"));
}
