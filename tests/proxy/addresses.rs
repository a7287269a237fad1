//! IPv4, IPv6 and both, on either side of the proxy.

use std::net::TcpListener;

use crate::support::*;

/// The loopback addresses that this machine has.
fn loopbacks() -> impl Iterator<Item = &'static str> {
    ["127.0.0.1", "[::1]"].into_iter().filter(|host| TcpListener::bind(format!("{host}:0")).is_ok())
}

fn port_of(address: &str) -> &str {
    address.rsplit(':').next().unwrap()
}

#[test]
fn a_port_alone_listens_on_every_kind_of_address() {
    let upstream = Mock::new(|_, _| reply("200 OK", "text/plain", "ok"));
    let gauge = Gauge::start(&upstream.url, &["--listen", ":0", "--admin-listen", ":0"]);
    for host in loopbacks() {
        for address in [&gauge.listen, &gauge.admin] {
            let mut client = Peer::connect(&format!("{host}:{}", port_of(address)));
            assert!(client.send("GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n").head().starts_with("HTTP/1.1 200"));
        }
    }
}

#[test]
fn localhost_reaches_an_engine_on_either_loopback_address() {
    for host in loopbacks() {
        for listen in ["127.0.0.1:0", "0.0.0.0:0"] {
            let upstream = Upstream::on(TcpListener::bind(format!("{host}:0")).unwrap());
            let url = format!("http://localhost:{}", port_of(&upstream.url()));
            let rig = Rig { gauge: Gauge::start(&url, &["--listen", listen]), upstream };
            assert_eq!(rig.chat("m", DONE)["outcome"], "empty", "{host} from {listen}");
            if (host, listen) == ("[::1]", "0.0.0.0:0") {
                rig.gauge.logged("sees every client as ::1");
            }
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_engine_sees_the_trusted_address_only_if_every_client_is_local() {
    for (listen, source) in [("127.0.0.1:0", "127.0.0.1"), ("0.0.0.0:0", "127.0.0.6")] {
        let rig = Rig::new(&["--listen", listen]);
        let (_client, server) = rig.send(&chat_request("m"));
        assert_eq!(server.0.get_ref().peer_addr().unwrap().ip().to_string(), source);
    }
}
