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
