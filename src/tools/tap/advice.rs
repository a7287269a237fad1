//! Says once each why there may be nothing to show, or less than there should be.

use crate::tap::Seen;

pub struct Advice {
    ports: String,
    is_file: bool,
    said: Seen,
    has_said_none: bool,
}

impl Advice {
    pub fn new(ports: String, is_file: bool) -> Self {
        Self { ports, is_file, said: Seen::default(), has_said_none: false }
    }

    pub fn give(&mut self, seen: Seen, has_waited: bool) {
        let (said, ports) = (std::mem::replace(&mut self.said, seen), &self.ports);
        if seen.tls && !said.tls {
            tracing::warn!("a client speaks TLS, which the tap can't read; measuring that needs the proxy");
        }
        if seen.http2 && !said.http2 {
            tracing::warn!("a client speaks HTTP/2, which the tap can't read; measuring that needs the proxy");
        }
        if seen.cut_short && !said.cut_short {
            tracing::warn!(
                "some packets were captured only in part; leave out tcpdump's -s, so that it keeps them whole"
            );
        }
        if seen.dropped_packets > 0 && said.dropped_packets == 0 {
            tracing::warn!(
                "the tap fell behind, and the kernel dropped packets that were meant for it; give it more CPU"
            );
        }
        if seen.several_servers && !said.several_servers {
            tracing::warn!(
                "several hosts answer on port {ports}, so concurrency and interruptions are unknown; keep one server's \
                 packets with `tcpdump -r FILE -w NEW host ADDRESS`"
            );
        }
        let is_explained = seen.tls || seen.http2 || seen.cut_short;
        if !has_waited || seen.requests > 0 || is_explained || std::mem::replace(&mut self.has_said_none, true) {
            return;
        }
        match (seen.packets, self.is_file) {
            (0, false) => tracing::warn!(
                "no traffic has passed port {ports}; check that the server listens on that port, that it is on this host \
                 and in this network namespace (a container has its own), and that clients are calling it"
            ),
            (0, true) => tracing::warn!("no traffic has passed port {ports} in this file; give the server's port"),
            (_, false) => tracing::warn!(
                "packets have passed port {ports}, but no HTTP/1 request has begun; check that the server listens on that \
                 port, and that its clients use neither TLS nor HTTP/2"
            ),
            (_, true) => tracing::warn!(
                "packets have passed port {ports}, but no HTTP/1 request begins in this file; check that it is the server's \
                 port, and that both directions were captured"
            ),
        }
    }
}
