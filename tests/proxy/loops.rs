//! An upstream that is the proxy itself. `stress.rs` has the name that only later comes to mean us.

use std::net::TcpListener;

use crate::support::*;

#[test]
fn our_own_address_under_any_name_is_refused_at_the_start() {
    for (listen, upstream) in [
        ("127.0.0.1", "localhost"),
        ("127.0.0.1", "LOCALHOST"),
        ("127.0.0.1", "[::ffff:127.0.0.1]"),
        ("127.0.0.1", "0.0.0.0"),
        ("0.0.0.0", "127.0.0.1"),
        ("0.0.0.0", "localhost"),
    ] {
        let port = Upstream::new().0.local_addr().unwrap().port();
        let mut command = command();
        command.args(["--listen", &format!("{listen}:{port}"), "--upstream", &format!("http://{upstream}:{port}")]);
        let message = Process::spawn(&mut command).finish().failure(64);
        assert!(message.contains("itself"), "{upstream} from {listen}: {message}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_same_port_on_another_loopback_address_is_no_loop() {
    // These addresses are this test's alone, so the port is free on both.
    let upstream = Upstream::on(TcpListener::bind("127.0.12.2:0").unwrap());
    let listen = format!("127.0.12.1:{}", upstream.0.local_addr().unwrap().port());
    let rig = Rig { gauge: Gauge::start(&upstream.url(), &["--listen", &listen]), upstream };
    assert_eq!(rig.chat("m", DONE)["outcome"], "empty");
}
