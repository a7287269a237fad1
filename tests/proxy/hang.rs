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
