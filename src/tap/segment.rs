//! Finds the TCP segment in a packet.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Instant, SystemTime};

use etherparse::{EtherType, LaxNetSlice, LaxSlicedPacket, TransportSlice};

/// When a packet passed.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub at: Instant,
    pub wall_clock: SystemTime,
}

/// What comes before a packet's IP header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Ip,
    Ethernet,
    /// The loopback of macOS and the BSDs, which puts the address family first.
    BsdLoopback,
    /// The two headers of `tcpdump -i any`.
    LinuxCooked,
    LinuxCooked2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Client,
    Server,
}

/// An IPv4 address is mapped into IPv6.
type Address = [u8; 16];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ConnectionKey {
    client: (Address, u16),
    server: (Address, u16),
}

impl ConnectionKey {
    pub fn server_port(&self) -> u16 {
        self.server.1
    }

    pub fn server_address(&self) -> IpAddr {
        Ipv6Addr::from(self.server.0).to_canonical()
    }
}

pub(super) struct Segment<'a> {
    pub key: ConnectionKey,
    pub from: Side,
    pub sequence: u32,
    pub acknowledges: Option<u32>,
    pub is_window_closed: bool,
    pub syn: bool,
    pub fin: bool,
    pub rst: bool,
    /// The capture kept only the start of its payload.
    pub is_cut_short: bool,
    pub payload: &'a [u8],
}

impl<'a> Segment<'a> {
    /// `None` unless it is TCP to or from a server's port. Checksums are ignored, since the network card fills them in later.
    pub fn parse(link: Link, packet: &'a [u8], is_server_port: impl Fn(u16) -> bool) -> Option<Self> {
        let packet = slice(link, packet)?;
        let Some(TransportSlice::Tcp(tcp)) = packet.transport else { return None };
        let (source, destination, is_cut_short) = match packet.net? {
            LaxNetSlice::Ipv4(ip) => {
                (widen(ip.header().source()), widen(ip.header().destination()), ip.payload().incomplete)
            }
            LaxNetSlice::Ipv6(ip) => (ip.header().source(), ip.header().destination(), ip.payload().incomplete),
            _ => return None,
        };
        let (source, destination) = ((source, tcp.source_port()), (destination, tcp.destination_port()));
        let (from, key) = if is_server_port(destination.1) {
            (Side::Client, ConnectionKey { client: source, server: destination })
        } else if is_server_port(source.1) {
            (Side::Server, ConnectionKey { client: destination, server: source })
        } else {
            return None;
        };
        Some(Self {
            key,
            from,
            sequence: tcp.sequence_number(),
            acknowledges: tcp.ack().then(|| tcp.acknowledgment_number()),
            is_window_closed: tcp.window_size() == 0,
            syn: tcp.syn(),
            // The stream did not end where a packet that was cut short does.
            fin: tcp.fin() && !is_cut_short,
            rst: tcp.rst(),
            is_cut_short,
            payload: tcp.payload(),
        })
    }
}

/// The lax parser takes a packet that was cut short, and one too large for IP's length, which is then 0.
fn slice(link: Link, packet: &[u8]) -> Option<LaxSlicedPacket<'_>> {
    let cooked = |type_at: usize, header: usize| {
        let ether_type = u16::from_be_bytes(*packet.get(type_at..)?.first_chunk()?);
        Some(LaxSlicedPacket::from_ether_type(EtherType(ether_type), packet.get(header..)?))
    };
    match link {
        Link::Ip => LaxSlicedPacket::from_ip(packet).ok(),
        Link::Ethernet => LaxSlicedPacket::from_ethernet(packet).ok(),
        Link::BsdLoopback => LaxSlicedPacket::from_ip(packet.get(4..)?).ok(),
        Link::LinuxCooked => cooked(14, 16),
        Link::LinuxCooked2 => cooked(0, 20),
    }
}

fn widen(address: [u8; 4]) -> Address {
    Ipv4Addr::from(address).to_ipv6_mapped().octets()
}
