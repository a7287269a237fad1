//! Tells whether a connection to some address would come back to our own listener.
//!
//! A loop that runs through NAT or another proxy can't be seen from here.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

pub fn leads_to_listener(target: SocketAddr, listener: SocketAddr) -> bool {
    if target.port() != listener.port() {
        return false;
    }
    // A connection to "any address" goes to loopback.
    let target = match target.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        target => target,
    };
    match listener.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => target.is_ipv4() && is_of_this_machine(target),
        // A listener on `::` takes IPv4 too.
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => is_of_this_machine(target),
        listener => target == listener,
    }
}

/// Connecting a UDP socket sends nothing, but has the kernel pick the source address. That is the destination
/// itself only if the destination is local.
fn is_of_this_machine(address: IpAddr) -> bool {
    let source = || {
        let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect((address, 1))?;
        socket.local_addr()
    };
    address.is_loopback() || source().is_ok_and(|source| source.ip() == address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_the_listener_covers_is_a_loop() {
        for (target, listener, is_loop) in [
            ("127.0.0.1:80", "127.0.0.1:80", true),
            ("[::ffff:127.0.0.1]:80", "127.0.0.1:80", true),
            ("0.0.0.0:80", "127.0.0.1:80", true),
            ("127.0.0.2:80", "0.0.0.0:80", true),
            ("127.0.0.1:80", "[::]:80", true),
            ("127.0.0.1:81", "127.0.0.1:80", false),
            ("127.0.0.10:80", "127.0.0.1:80", false),
            ("[::1]:80", "0.0.0.0:80", false),
        ] {
            let found = leads_to_listener(target.parse().unwrap(), listener.parse().unwrap());
            assert_eq!(found, is_loop, "{target} {listener}");
        }
    }
}
