//! What has passed on the ports, for telling a user why figures are missing.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    pub packets: u64,
    /// Those that the kernel had no room for.
    pub dropped_packets: u64,
    pub requests: u64,
    pub tls: bool,
    pub http2: bool,
    pub cut_short: bool,
    /// More than one host answered on one port.
    pub several_servers: bool,
}

impl Seen {
    /// `start` is what a client sent where a request could begin.
    pub(super) fn note_protocol(&mut self, start: &[u8]) {
        // A record of a handshake, or one of data.
        self.tls |= matches!(start, [0x16, 3, 0..=3, ..] | [0x17, 3, 3, ..]);
        self.http2 |= start.starts_with(b"PRI * HTTP/2");
    }
}
